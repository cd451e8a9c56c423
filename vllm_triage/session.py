"""Diagnose a log piece by piece, as it arrives."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from vllm_triage import dropped, limits
from vllm_triage.diagnose.analysis import Analysis
from vllm_triage.library.loader import Library, load_library
from vllm_triage.model import Report
from vllm_triage.read.reader import LineReader
from vllm_triage.read.search import Skipping
from vllm_triage.read.source import Log, feed_whole
from vllm_triage.repair.numbering import renumbered
from vllm_triage.repair.replicas import with_short_labels

if TYPE_CHECKING:
    from vllm_triage.machine.inspector import Inspector

DAMAGED_NOTE = "The archive is damaged; only the part before the damage was read."


class Session:
    """With `live`, a snapshot has every complete line, so neither wrapping nor order is repaired.

    `is_found` is for a file that nobody chose, so that a few lines of it must name vLLM to count.
    """

    def __init__(
        self,
        source: str = "-",
        *,
        library: Library | None = None,
        live: bool = False,
        skipping: Skipping = "auto",
        explain: bool = False,
        is_found: bool = False,
    ) -> None:
        # A file's name need not be valid Unicode, but a report must be.
        source = source.encode(errors="replace").decode()
        self._analysis = Analysis(
            source,
            library or load_library(),
            live=live,
            explain=explain,
            takes_snippets=not (live or is_found),
        )
        self._reader = LineReader(self._analysis.parser, skipping)

    @property
    def skipped_lines(self) -> int:
        return self._reader.skipped_lines

    @property
    def next_line(self) -> int:
        """The number of the line that the next byte belongs to."""
        return self._reader.next_line

    def launched(self, argv: Sequence[str], environ: Mapping[str, str]) -> None:
        """Give the real command, which a log shows only in part."""
        self._analysis.launched(argv, environ)

    def feed(self, data: bytes) -> None:
        """Take uncompressed bytes, cut anywhere."""
        self._reader.feed(data)

    def read(self, log: Log) -> None:
        """Take a whole file or stream. Of a damaged archive, take what can be unpacked."""
        if not feed_whole(log, self.feed):
            self.note(DAMAGED_NOTE)

    def note(self, text: str) -> None:
        self._analysis.notes.append(text)

    def snapshot(self) -> Report:
        """The verdict so far. More can be fed afterwards."""
        analysis = self._analysis.so_far()
        return _as_the_user_sees(analysis.report(), [self], [analysis])

    def finish(
        self,
        exit_code: int | None = None,
        merge: Sequence["Session"] = (),
        inspector: "Inspector | None" = None,
    ) -> Report:
        """The final verdict. `merge` holds the other streams or nodes of the same launch."""
        self._analysis.inspector = inspector
        for session in (self, *merge):
            session._close()
        others = [other._analysis for other in merge]
        if merge:
            report = self._analysis.merged_report(others, exit_code)
        else:
            report = self._analysis.report(exit_code)
        return _as_the_user_sees(report, [self, *merge], [self._analysis, *others])

    def _close(self) -> None:
        self._reader.finish()
        self._analysis.parser.finish()
        if count := self._reader.dropped_bytes:
            self.note(dropped.LINE_MIDDLES.format(count, limits.LINE_BYTES // limits.MIB))


def _as_the_user_sees(
    report: Report, sessions: Sequence[Session], analyses: Sequence[Analysis]
) -> Report:
    parsers = {analysis.source: analysis.parser for analysis in analyses}
    report = renumbered(report, {name: p.orderer.numbering for name, p in parsers.items()})
    replicas = {label for p in parsers.values() for label in p.labels.replicas}
    full_labels = {
        label: full for p in parsers.values() for label, full in p.labels.in_full.items()
    }
    report = with_short_labels(report, replicas, full_labels)
    report.log_heads.texts = [bytes(session._reader.log_head) for session in sessions]
    return report

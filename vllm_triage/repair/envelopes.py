"""Peel off what Docker, Kubernetes, Slurm and others put around each line.

Envelopes stack in any order. A new one is a row of `ENVELOPES`, whose example the tests try.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from vllm_triage import limits
from vllm_triage.read.header import LEVEL, UVICORN_INFO, line_start
from vllm_triage.repair.json_records import ExportedLine, parse_record
from vllm_triage.repair.labels import Labels
from vllm_triage.repair.margins import Indentation, Margins, before_anchor, may_teach
from vllm_triage.repair.markup import without_line_end
from vllm_triage.repair.quoting import quoted_cell
from vllm_triage.repair.replicas import byline_of, replica_of
from vllm_triage.repair.stern import Stern
from vllm_triage.repair.times import ISO_TIME, JOURNAL_TIME

# A "container" is a launch of its own. So is a "replica", a "unit" or a set of Loki's "labels",
# but those are on every line of their kind of log, and worth showing only if there are several.
GroupRole = Literal[
    "time", "part", "container", "replica", "unit", "labels", "task", "quote", "writer"
]


class Envelope(NamedTuple):
    pattern: str
    # What it puts before a line.
    example: str
    # What each of the pattern's groups names.
    groups: tuple[GroupRole, ...] = ()
    orchestrator: str | None = None


_CONTAINER = rf"(?!(?:{LEVEL}) )[A-Za-z][\w.-]{{0,99}}(?:@[\w.-]{{1,99}})?"
_GREP_FILE = r"(?:[\w./-]{1,200}\.(?:log|txt|out|err)[:-])?"
_LABEL = r'(\w{1,100})="((?:[^"\\]|\\.){0,500})"'
_LABELS = r'\{(?:\w{1,100}="(?:[^"\\]|\\.){0,500}"(?:, )?){0,60}\}'
# The first that matches at the start of a line counts.
ENVELOPES = {
    "cri": Envelope(
        rf"({ISO_TIME}) std(?:out|err) ([FP])(?: |$)",
        "2026-03-02T10:00:00.123456789Z stderr F ",
        ("time", "part"), "kubernetes",
    ),
    "journald": Envelope(
        rf"({JOURNAL_TIME}) ([\w.-]{{1,64}} (?:[\w./@-]{{1,64}}\[|kernel(?=:)))"
        r"(?:(\d{1,10})\])?:(?: |$)",
        "Mar 02 10:00:00 gpu-1 vllm[4242]: ",
        ("time", "unit", "writer"), "systemd",
    ),
    # logcli trims each line, so all the spaces are its own.
    "logcli": Envelope(
        rf"({ISO_TIME}) ({_LABELS})(?: +|$)",
        '2026-03-02T10:00:00Z {pod="llm-0"} ',
        ("time", "labels"),
    ),
    # CloudWatch counts in milliseconds, and a stream's name has no colon.
    "aws_logs_tail": Envelope(
        r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}000\+00:00)"
        r" ((?=\S{0,512}[/_\d-])[\w/][^\s:*]{0,511})(?: |$)",
        "2026-03-02T10:00:00.123000+00:00 ecs/vllm/llm-0 ",
        ("time", "replica"),
    ),
    "grafana_txt": Envelope(
        r"(\d{13}|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d{3})?)\t"
        rf"(?:{ISO_TIME}(?:\t|$))?",
        "1772445600123\t2026-03-02T10:00:00.123Z\t",
        ("time",),
    ),
    # Rows of CloudWatch's CSV, pasted without its header
    "csv_row": Envelope(r'(\d{13}),("?)', "1772445600123,", ("time", "quote")),
    # `docker logs -t`, `kubectl logs --timestamps`, and CI runners
    "timestamp": Envelope(rf"({ISO_TIME})(?:[ \t]|$)", "2026-03-02T10:00:00.123Z ", ("time",)),
    "ci_timestamp": Envelope(rf"\[({ISO_TIME})\](?:[ \t]|$)", "[2026-03-02T10:00:00Z] ", ("time",)),
    "ci_step": Envelope(
        rf"[^\t]{{1,100}}\t[^\t]{{1,100}}\t\ufeff?{ISO_TIME}(?: |$)",
        "test\tStart server\t2026-03-02T10:00:00Z ",
    ),
    "kubectl_prefix": Envelope(
        r"\[(pod/[\w.-]+/[\w.-]+)\](?: |$)", "[pod/llm-0/server] ", ("container",), "kubernetes"
    ),
    # pm2 itself speaks of its apps, so its lines belong to no container.
    "pm2_daemon": Envelope(r"PM2 {1,60}\|(?: |$)", "PM2        | "),
    "compose": Envelope(
        rf"({_CONTAINER}) {{1,60}}\|(?: |$)", "vllm-1  | ", ("container",), "compose"
    ),
    "pm2": Envelope(r"(\d{1,4}\|[\w.-]{1,60}) {0,60}\|(?: |$)", "0|vllm     | ", ("replica",)),
    # The step's number is left out in the summary of an error. Seconds have four digits.
    "buildkit": Envelope(
        r"(?:#\d{1,4} \d{1,6}\.\d{1,3}|(?:\d\.\d{3}|\d\d\.\d\d|\d{3,5}\.\d)(?! [KMGT]i?B))(?: |$)",
        "#12 45.47 ",
    ),
    "slurm_label": Envelope(r" {0,3}(\d{1,4}):(?: (?! ?\d+ ?\|)|$)", " 0: ", ("task",)),
    "grep_number": Envelope(
        _GREP_FILE + r"\d{1,9}(?::|-(?!\d))(?!\d\d:\d\d\b(?!:))", "vllm.log:120:"
    ),
    # `cat -n` and `nl`
    "line_number": Envelope(r"(?=[ \d]{6}\t) {0,5}\d{1,6}\t", "    12\t"),
    "torchrun_tee": Envelope(r"\[default\d{1,4}\]:", "[default0]:"),
    "quote": Envelope(r">(?: |$)", "> "),
}  # fmt: skip
_OPEN_BAR = r"[^{]{0,500}(?:/s|/it)\] {0,200}(?=[({])"
_DEEPEST_STACK = 8


@dataclass(slots=True, eq=False, repr=False)
class Peeled:
    """A line without its envelopes, and what those said."""

    text: str
    container: str = ""
    host: str | None = None
    orchestrator: str | None = None
    # That of the outermost envelope with one, as it was written.
    time: object = None
    replica: str = ""
    # The pid that a journal gives.
    writer: int | None = None
    # Other words around the text, which may name its server.
    byline: str = ""
    # Whose line it is, by all of these.
    label: str | None = None
    ends_traceback: bool = False
    # LINE_START's match in the text, if it is vLLM's.
    start: re.Match[str] | None = None
    # A learned prefix comes off once, or it could take the start of the text with it.
    had_pod: bool = False
    had_margin: bool = False


@cache
def _any_envelope() -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{name}>{e.pattern})" for name, e in ENVELOPES.items()))


def envelope_of(line: str) -> str | None:
    """The name of the outermost."""
    found = _any_envelope().match(line)
    return found.lastgroup if found else None


def is_bare(start: re.Match[str]) -> bool:
    """Whether a line has no envelope, given LINE_START's match in it."""
    if end := start.end():
        return not start.string.startswith('{"', end)
    return start.string.startswith(UVICORN_INFO)


class Peeler:
    """Keeps the little state that envelopes need: split lines, and the prefixes it has learned."""

    def __init__(self) -> None:
        self.labels = Labels()
        self.lessons = 0
        self._partial = ""
        self._saw_json = False
        self._tasks: set[str] = set()
        # Rust numbers the causes of an error just as `srun` labels its tasks.
        self._lists_causes = False
        self._margins = Margins()
        self._indentation = Indentation()
        self._stern = Stern()
        self._knows_a_prefix = False

    @property
    def busy(self) -> bool:
        return bool(self._partial)

    @property
    def too_many_prefixes(self) -> bool:
        return self._margins.are_too_many

    @property
    def witnesses(self) -> list[tuple[bytes, ...]]:
        """JSON records have no `.py:` by which to find the last time stamp."""
        return [(b'"levelname"',)] if self._saw_json else []

    def adopt(self, other: "Peeler") -> None:
        """Take over the prefixes that another has learned by reading ahead."""
        self._margins.adopt(other._margins)
        self._stern.adopt(other._stern)
        self._knows_a_prefix = other._knows_a_prefix
        self.labels.adopt(other.labels)

    def peel(self, text: str) -> Peeled | None:
        """The line's content, which may be several lines, or None if it has none yet."""
        peeled, is_cause = Peeled(text), False
        for _ in range(_DEEPEST_STACK):
            text = peeled.text
            if is_cause := self._lists_causes and self._is_a_cause(text):
                break
            found = _any_envelope().match(text)
            if found and found.lastgroup and found.lastindex:
                is_partial = self._take(peeled, found, ENVELOPES[found.lastgroup], found.lastindex)
            elif '{"' in text and (record := _json_record(text)):
                is_partial = self._take_record(peeled, record)
            elif "›" in text and self._stern.is_notice(text):
                self._knows_a_prefix = True
                return None
            elif text.startswith("  ") and not self._knows_a_prefix and not may_teach(text):
                break
            elif is_bare(start := line_start(text)):
                peeled.start = start
                break
            elif self._take_learned(peeled):
                continue
            else:
                break
            if is_partial is not None:
                peeled.text, self._partial = self._partial + peeled.text, ""
                if is_partial and len(peeled.text) < limits.LINE_BYTES:
                    self._partial = peeled.text
                    return None
        if peeled.start is None:
            peeled.text = self._indentation.strip(without_line_end(peeled.text))
        self._lists_causes = is_cause or peeled.text.startswith("Caused by these errors")
        peeled.label = self.labels.of_line(
            peeled.container, peeled.replica, peeled.byline, peeled.text
        )
        return peeled

    def _is_a_cause(self, text: str) -> bool:
        found = re.match(r" +(\d{1,2}): ", text)
        return found is not None and found[1] not in self._tasks

    def _take(
        self, peeled: Peeled, found: re.Match[str], envelope: Envelope, group: int
    ) -> bool | None:
        """Remove one envelope. If its kind splits lines, say whether this one is unfinished."""
        peeled.text = peeled.text[found.end() :]
        peeled.orchestrator = peeled.orchestrator or envelope.orchestrator
        for role in envelope.groups:
            group += 1
            value = found[group]
            if role == "time":
                peeled.time = peeled.time or value
            elif role == "container":
                peeled.container = value
            elif role == "part":
                return value == "P"
            elif role == "quote":
                peeled.text = quoted_cell(peeled.text) if value else peeled.text
            elif role == "writer":
                peeled.writer = int(value) if value else None
            elif role == "task":
                self._take_task(peeled, value)
            elif role == "labels":
                labels = dict(re.findall(_LABEL, value))
                peeled.replica = peeled.replica or replica_of(labels)
                peeled.byline += byline_of(labels)
            elif not peeled.replica:
                peeled.replica = self.labels.of_unit(value) if role == "unit" else value
        return None

    def _take_task(self, peeled: Peeled, task: str) -> None:
        # `grep -n` on an indented line looks the same, but no task's number comes just once.
        if task in self._tasks or int(task) <= len(self._tasks):
            self._tasks.add(task)
            peeled.host = f"task {task}"
        elif peeled.text.startswith(" "):
            peeled.text = " " + peeled.text

    def _take_record(self, peeled: Peeled, record: ExportedLine) -> bool | None:
        self._saw_json |= record.has_level
        peeled.text, peeled.ends_traceback = record.text, record.is_whole
        peeled.time = peeled.time or record.time
        peeled.replica = peeled.replica or record.replica
        peeled.byline += record.byline
        peeled.orchestrator = peeled.orchestrator or record.orchestrator
        return record.is_partial if record.orchestrator == "docker" else None

    def _take_learned(self, peeled: Peeled) -> bool:
        """Remove or learn a prefix of no known format, and say whether to look again."""
        if self._knows_a_prefix and (self._take_stern(peeled) or self._take_margin(peeled)):
            return True
        found = before_anchor(peeled.text)
        if found and (
            (not peeled.had_pod and self._stern.see(found[0]))
            or self._margins.see(peeled.text, *found)
        ):
            self.lessons += 1
            self._knows_a_prefix = True
            return True
        return False

    def _take_stern(self, peeled: Peeled) -> bool:
        if peeled.had_pod or not (found := self._stern.strip(peeled.text)):
            return False
        (peeled.replica, peeled.text), peeled.had_pod = found, True
        peeled.orchestrator = peeled.orchestrator or "kubernetes"
        return True

    def _take_margin(self, peeled: Peeled) -> bool:
        if peeled.had_margin or not (margin := self._margins.margin_of(peeled.text)):
            return False
        peeled.byline += margin
        peeled.text = "\n".join(map(self._margins.strip, peeled.text.split("\n")))
        peeled.had_margin = True
        return True


def _json_record(text: str) -> ExportedLine | None:
    """A progress bar leaves its line open, and the next record lands there."""
    bar = None if text.startswith("{") else re.match(_OPEN_BAR, text)
    if bar is None:
        return _prefixed_record(text)
    record = _prefixed_record(text[bar.end() :])
    return record and record._replace(text=f"{bar[0]}\n{record.text}")


def _prefixed_record(text: str) -> ExportedLine | None:
    """vLLM puts its process prefix before JSON records too."""
    if text.startswith('{"'):
        return parse_record(text)
    start = line_start(text)
    if start[3] or not text.startswith('{"', start.end()):
        return None
    record = parse_record(text[start.end() :])
    if record is None or line_start(record.text)[1]:
        return record
    return record._replace(text="\n".join(start[0] + line for line in record.text.split("\n")))

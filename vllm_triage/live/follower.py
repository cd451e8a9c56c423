"""The loop behind `--follow`."""

import time
from collections.abc import Callable

from vllm_triage.live.progress import Progress
from vllm_triage.live.verdicts import Verdicts
from vllm_triage.model import Report, Run
from vllm_triage.render import wording
from vllm_triage.render.view.starts import listings
from vllm_triage.session import Session

_SNAPSHOT_SECONDS = 0.25
# A log of many runs makes snapshots dear; they may take this share of the time at most.
_SNAPSHOT_SHARE = 0.2


class Follower:
    """Feeds a session, and tells each phase, stall and verdict as its time comes."""

    def __init__(
        self,
        session: Session,
        on_report: Callable[[Report], None],
        on_notice: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._session = session
        self._on_report = on_report
        self._on_notice = on_notice
        self._clock = clock
        self._verdicts = Verdicts()
        self._progress = Progress(clock())
        self._snapshot = session.snapshot()
        self._stale = False
        self._next_look = clock()
        self._numbers: dict[tuple[int, int], int] = {}
        self._newest_number = 0
        self._reported = False

    def step(self, data: bytes) -> None:
        """Call several times a second, with nothing if nothing arrived."""
        if data:
            self._session.feed(data)
            self._progress.heard(self._clock())
            self._stale = True
        now = self._clock()
        if now < self._next_look:
            return
        if self._stale:
            self._snapshot, self._stale = self._numbered(self._session.snapshot()), False
        self._next_look = now + max(_SNAPSHOT_SECONDS, (self._clock() - now) / _SNAPSHOT_SHARE)
        self._tell_verdicts(final=False)
        for text in self._progress.notices(self._snapshot, now):
            self._on_notice(text)

    def finish(self) -> Report:
        """Tell what is still untold, and give the report on the whole input."""
        whole = self._session.finish()
        self._snapshot = self._numbered(whole)
        self._tell_verdicts(final=True)
        if not self._reported:
            self._on_report(whole)
        for listing in listings(whole)[:1]:
            self._on_notice(listing.title)
        return whole

    def _numbered(self, snapshot: Report) -> Report:
        """Number the runs as they began, for good: a snapshot orders containers by outcome."""
        known, self._numbers = self._numbers, {}
        runs: list[Run] = []
        for run in sorted(snapshot.runs, key=lambda run: (run.first_line, run.container or "")):
            if run.outcome == "unrecognized":
                continue
            # Not by its container: a server gets a name only once a second one appears.
            key = (run.first_line, sum(other.first_line == run.first_line for other in runs))
            if key not in known:
                missed = 0 if run.container else run.number - self._newest_number - 1
                if missed > 0:
                    self._on_notice(f"{wording.counted(missed, 'start')} went by too fast to show")
                known[key] = self._newest_number = self._newest_number + max(missed, 0) + 1
            self._numbers[key] = known[key]
            runs.append(run.model_copy(update={"number": known[key]}))
        return snapshot.model_copy(update={"runs": runs})

    def _tell_verdicts(self, *, final: bool) -> None:
        for report in self._verdicts.due(self._snapshot, self._clock(), final=final):
            self._reported = True
            self._on_report(report)

"""Find the parts of one start, where its stdout and its stderr are not in one order."""

from collections.abc import Sequence
from itertools import takewhile

from vllm_triage.parse.origin import origin_of
from vllm_triage.parse.restarts import last_words
from vllm_triage.parse.types import ParsedRun
from vllm_triage.read.header import signed_seconds

_DAY = 86_400


def paired(streams: Sequence[Sequence[ParsedRun]]) -> list[list[ParsedRun]]:
    """The parts of each start, oldest first. Streams are matched from their ends."""
    left, starts = [list(stream) for stream in streams], []
    while left := [stream for stream in left if stream]:
        unannounced = [stream for stream in left if _dies_unannounced(stream[-1])]
        blank = [stream for stream in left if _is_blank(stream[-1])]
        parts = [stream.pop() for stream in ([*unannounced, *blank] if unannounced else left)]
        starts.append(sorted(parts, key=lambda part: not part.has_records))
    return starts[::-1]


def streams_in(runs: Sequence[ParsedRun]) -> list[Sequence[ParsedRun]]:
    """For `cat job.out job.err` of several starts, in either order: the runs of each file."""
    if len(runs) < 3 or len({run.container for run in runs}) > 1:
        return []
    above = list(takewhile(_is_only_stderr, runs))
    below = list(takewhile(_is_only_stderr, runs[::-1]))[::-1]
    stdout = runs[len(above) : len(runs) - len(below)]
    if bool(above) == bool(below) or not all(run.openings for run in stdout):
        return []
    # The last may not have shown where its stdout ends.
    pure = stdout[:-1] if below else stdout
    return [stdout, above or below] if pure and not any(run.has_stderr for run in pure) else []


def is_later_part_of(before: ParsedRun, last: Sequence[ParsedRun]) -> bool:
    """Buffering, `cat job.err job.out` or a paste can put a launch's errors before its start."""
    if len(last) > 1 or before.container != last[0].container or before.openings:
        return False
    if before.precedes_its_start:
        return True
    incidents, start = before.all_incidents(), last[0]
    if _dies_unannounced(before):
        return False
    # The top of the next logo is filed with the run before it, so `has_records` cannot tell.
    stamps = [*(each.stamp for each in incidents), *(line.stamp for line in last_words(before))]
    if stamp := next(filter(None, stamps), None):
        # A raw line bears the stamp of the record before it, which may be the start's first.
        is_later = (signed_seconds(start.first_stamp, stamp) or 0) > 0
        beyond = signed_seconds(start.last_stamp, stamp) or 0
        return is_later and (beyond <= 0 or (beyond < _DAY and start.first_death is None))
    is_unused = start.is_ready_as_script and not (start.last_bar_at or start.incidents.total)
    if is_unused and any(origin_of(incident).phase == "serving" for incident in incidents):
        # A script that has built its engine goes on to use it.
        return True
    # uvicorn says on stderr that it is up, so the two streams of one server agree on that.
    is_stdout = not (start.has_stderr or (start.ready and start.is_server and not before.ready))
    return is_stdout and (start.ready is None or bool(incidents or before.last_bar_at))


def _is_blank(run: ParsedRun) -> bool:
    return not (run.openings or run.ready or run.all_incidents())


def _is_only_stderr(run: ParsedRun) -> bool:
    is_logged = any(incident.level for incident in run.all_incidents())
    return not run.openings and (run.begins_stderr or not is_logged)


def _dies_unannounced(run: ParsedRun) -> bool:
    """Such a launch has written nothing on stdout."""
    origins = map(origin_of, () if run.openings or run.ready else run.all_incidents())
    return any(origin.ends_a_launch and origin.phase == "import" for origin in origins)

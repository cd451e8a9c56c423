"""What shows that vLLM is gone, where it logged no death and nothing tells its exit code."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from vllm_triage import facts
from vllm_triage.classify.record import Failure
from vllm_triage.parse.deaths import ENGINE_IS_DEAD
from vllm_triage.parse.obituaries import death_in
from vllm_triage.parse.types import Obituary, ParsedRun, Streak, ToldDeath
from vllm_triage.read.header import seconds_between

# The other processes of a run take this long to follow the first.
_WINDING_DOWN_SECONDS = 30
# More lines than this between a bar and the exit are a script's output, so its batch was over.
_LINES_OF_AN_EXIT = 8
_SEARCHED_CHARS = 2_000
# A scheduler's epilogue may follow a job's last line, and a launcher prints only a log's tail.
_LINES_OF_AN_EPILOGUE = 40
_LINES_OF_A_TAIL = 500
_FINDS_IT_GONE = (
    r"Connection refused|All connection attempts failed|Connect call failed"
    r"|Server disconnected|peer closed connection|Remote end closed connection"
    r"|Connection reset by peer|Response payload is not completed"
)
_NAMES_A_PORT = r"(?:port[= ]|(?:localhost|\d+\.\d+\.\d+\.\d+)(?::|', ))(\d{2,5})\b"


class Absence(NamedTuple):
    line: int
    text: str
    part: ParsedRun
    signal: str | None = None
    exit_code: int | None = None
    # Only the engine is gone, which was told to stop.
    was_stopped_alone: bool = False


def absence_of(
    parts: Sequence[ParsedRun],
    failures: Sequence[Failure],
    *,
    was_ready: bool,
    lacks_stop: bool,
    port: str,
) -> Absence | None:
    """The most telling sign that vLLM does not contradict. After a stop, only a launcher's."""
    if part := next((part for part in parts if part.launcher_gave_up), None):
        return Absence(part.lost_children.line, part.lost_children.text, part)
    if any(part.ctrl_c_line for part in parts):
        return None
    if any(part.stop for part in parts):
        failed_stops = (*_obituaries(parts, _tells_of_a_failed_stop), *_aborted_batches(parts))
        return next(iter(failed_stops), None)
    # Ray may drop an actor's last lines, and its driver's go on.
    lacks_stop &= not any(part.runs_under_ray for part in parts)
    exits = _exits(parts, was_ready=was_ready, lacks_stop=lacks_stop)
    told = _obituaries(parts, partial(_is_vllms_death, was_ready=was_ready))
    seen = (*_onlookers(failures, port), *_probes(parts, port), *exits, *told)
    return min(seen, key=lambda a: (not a.signal, not a.exit_code, a.line), default=None)


def _aborted_batches(parts: Sequence[ParsedRun]) -> Iterator[Absence]:
    """An aborted request counts as done, so a script that was not signalled ends its batch."""
    for part in parts:
        aborted = part.aborted
        if 0 < aborted.last_at < part.batch_done_at and not part.runs_under_ray:
            yield Absence(aborted.line, aborted.text, part, was_stopped_alone=True)


def _obituaries(
    parts: Sequence[ParsedRun], counts: Callable[[Obituary, ParsedRun], bool]
) -> Iterator[Absence]:
    for part in parts:
        for told in part.obituaries:
            if counts(told, part) and not _was_outlived(told, part):
                yield Absence(told.line, told.text, part, told.death.signal, told.death.exit_code)


def _tells_of_a_failed_stop(told: Obituary, part: ParsedRun) -> bool:
    """A server also shuts down once its engine has died. A kill may only cut a stop short."""
    is_servers = part.is_server and told.death.deceased == "vllm" and not told.introduces_log
    return (
        is_servers
        and told.death.is_bad
        and not (told.death.signal or facts.STOP_SIGNAL in part.facts)
    )


def _is_vllms_death(told: Obituary, part: ParsedRun, *, was_ready: bool) -> bool:
    """An unnamed program that merely failed may be a client, or the script after its work."""
    was_cut = not was_ready or part.batch_is_surely_cut
    if told.death.deceased == "vllm":
        return told.death.is_bad or was_cut or part.would_log_its_stop
    if part.last_line - told.line > _LINES_OF_AN_EPILOGUE:
        return False
    # After its batch, a script prints answers, in which an engine or a runner may well die.
    is_its_host = told.death.deceased == "server" and not part.batch_done_at
    return is_its_host or told.death.signal is not None or was_cut


def _was_outlived(told: Obituary, part: ParsedRun) -> bool:
    if told.introduces_log:
        is_whole_start = bool(part.openings and part.ready)
        return is_whole_start or part.last_line - told.line > _LINES_OF_A_TAIL
    if told.stamp is None and part.has_records:
        return True
    logged_on = seconds_between(told.stamp, part.last_stamp) or 0
    within = _WINDING_DOWN_SECONDS if told.death.deceased == "vllm" else 0
    return told.told_at < part.last_work_at or logged_on > within


def _exits(parts: Sequence[ParsedRun], *, was_ready: bool, lacks_stop: bool) -> Iterator[Absence]:
    for part in parts:
        closing = part.closing_lines
        is_last = _come_last(closing, part, within=_WINDING_DOWN_SECONDS)
        if is_last and _had_work_left(part, was_ready=was_ready, lacks_stop=lacks_stop):
            yield Absence(closing.line, closing.text, part)


def _come_last(lines: Streak, part: ParsedRun, *, within: int) -> bool:
    """No work follows them, and no record that is more than `within` seconds later."""
    logged_on = seconds_between(lines.last_stamp, part.last_stamp) or 0
    return lines.last_at > part.last_work_at and logged_on <= within


def _had_work_left(part: ParsedRun, *, was_ready: bool, lacks_stop: bool) -> bool:
    """Only where the log's level would have shown an orderly end."""
    if not was_ready:
        return "engine" in part.openings
    if facts.HEADLESS in part.facts:
        return lacks_stop
    if part.is_server:
        return part.would_log_its_stop
    is_next = part.closing_lines.line - part.last_bar_line <= _LINES_OF_AN_EXIT
    return is_next and part.batch_is_surely_cut


def _probes(parts: Sequence[ParsedRun], port: str) -> Iterator[Absence]:
    for part in parts:
        probes = part.failed_probes
        is_last = _come_last(probes, part, within=0)
        if is_last and part.is_server and part.served_at and _is_its_port(probes.text, port):
            yield Absence(probes.line, probes.text, part)


def _onlookers(failures: Sequence[Failure], port: str) -> Iterator[Absence]:
    for failure in failures:
        record, chain = failure.record, failure.chain
        is_onlooker = record.in_server and record.owner in ("client", "script", "unknown")
        if not is_onlooker or record.sequel not in ("silence", "died"):
            continue
        for index, subject in chain.subjects.items():
            text = subject.text[:_SEARCHED_CHARS]
            death = _vllms_death_in(text)
            if death or _finds_it_gone(text, failure, port):
                line = failure.incident.links[index].line
                signal = death.signal if death else None
                yield Absence(line, chain.text_of(index), failure.part, signal)
                break


def _vllms_death_in(text: str) -> ToldDeath | None:
    death = death_in(text)
    return death if death and death.is_bad and death.deceased == "vllm" else None


def _finds_it_gone(text: str, failure: Failure, port: str) -> bool:
    if failure.record.owner != "client":
        return False
    if any(words in text for words in ENGINE_IS_DEAD):
        return True
    # Before a first answer, the client may have come too early or knocked elsewhere.
    was_answered = failure.incident.served_at > 0
    return was_answered and _is_its_port(text, port) and bool(re.search(_FINDS_IT_GONE, text))


def _is_its_port(text: str, port: str) -> bool:
    return set(re.findall(_NAMES_A_PORT, text)) <= {port}

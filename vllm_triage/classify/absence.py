"""What shows that vLLM is gone, where it logged no death and nothing tells its exit code."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vllm_triage import facts
from vllm_triage.classify.record import Failure
from vllm_triage.knowledge.releases import Release
from vllm_triage.parse.deaths import ENGINE_IS_DEAD
from vllm_triage.parse.types import ParsedRun, Streak
from vllm_triage.read.header import seconds_between

_OLDEST_WITH_ENGINES_STOP = (0, 18, 0)
# The other processes of a run take this long to follow the first.
_WINDING_DOWN_SECONDS = 30
# More lines than this between a bar and the exit are a script's output, so its batch was over.
_LINES_OF_AN_EXIT = 8
_SEARCHED_CHARS = 2_000
_SAYS_IT_DIED = (
    r"(?i)\bvllm(?: [\w-]{1,20}){0,3} (?:has )?(?:crashed|died|(?:exited|terminated) "
    r"(?:unexpectedly|early|prematurely|with)(?![\w :=]{0,25}(?:\b0|-15|-2|130|143)\b))"
    r"|Command '.{0,200}\bvllm(?:\W{1,4}serve|\.entrypoints)\b.* returned non-zero exit status"
)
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


def lacks_engines_stop(parts: Sequence[ParsedRun], release: Release) -> bool:
    """Its engine logged its start here, and would have logged a stop. Ray may drop last lines."""
    if not release.known or release.number < _OLDEST_WITH_ENGINES_STOP:
        return False
    is_heard = any("engine" in part.openings for part in parts)
    return is_heard and not any(part.stop or part.runs_under_ray for part in parts)


def absence_of(
    parts: Sequence[ParsedRun],
    failures: Sequence[Failure],
    *,
    was_ready: bool,
    lacks_stop: bool,
    port: str,
) -> Absence | None:
    """The first sign that nothing of vLLM's contradicts. After a stop, only a launcher's counts."""
    if part := next((part for part in parts if part.launcher_gave_up), None):
        return Absence(part.lost_children.line, part.lost_children.text, part)
    if any(part.stop or part.ctrl_c_line for part in parts):
        return None
    exits = _exits(parts, was_ready=was_ready, lacks_stop=lacks_stop)
    seen = (*_onlookers(failures, port), *_probes(parts, port), *exits)
    return min(seen, key=lambda absence: absence.line, default=None)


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
        return bool(part.openings) and facts.UVICORN_HEARD in part.facts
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
        is_onlooker = record.in_server and record.owner in ("client", "script")
        if not is_onlooker or record.sequel not in ("silence", "died"):
            continue
        for index, subject in chain.subjects.items():
            if _tells_of_an_end(subject.text[:_SEARCHED_CHARS], failure, port):
                yield Absence(
                    failure.incident.links[index].line, chain.text_of(index), failure.part
                )
                break


def _tells_of_an_end(text: str, failure: Failure, port: str) -> bool:
    if re.search(_SAYS_IT_DIED, text):
        return True
    if failure.record.owner != "client":
        return False
    if any(words in text for words in ENGINE_IS_DEAD):
        return True
    # Before a first answer, the client may have come too early or knocked elsewhere.
    was_answered = failure.incident.served_at > 0
    return was_answered and _is_its_port(text, port) and bool(re.search(_FINDS_IT_GONE, text))


def _is_its_port(text: str, port: str) -> bool:
    return set(re.findall(_NAMES_A_PORT, text)) <= {port}

"""Whether a server shut itself down, as it does once its engine has died."""

from collections.abc import Sequence

from vllm_triage import facts
from vllm_triage.parse.roles import may_be_before_0_18
from vllm_triage.parse.types import ParsedRun
from vllm_triage.read.header import seconds_between

# vLLM looks for a dead engine every few seconds.
_WATCHDOG_SECONDS = 30


def shut_down_unasked(parts: Sequence[ParsedRun]) -> bool:
    """On a signal, the server or its engine logs its stop at level INFO."""
    stopped = [part for part in parts if part.stop]
    is_alone = all(map(_ends_with_uvicorn, stopped))
    uvicorns = {part.facts.get(facts.UVICORN_PID) for part in stopped}
    would_show = any(part.informing_server in uvicorns - {None} for part in parts)
    would_show |= any(map(_finished_as_only_a_dead_server_does, stopped))
    return (is_alone and would_show) or any(map(_shut_down_after_failing, parts))


def _ends_with_uvicorn(part: ParsedRun) -> bool:
    is_last = part.stop is not None and part.served_at < part.stop.reached_at
    return is_last and part.http_stopped_alone and part.ended and not part.ctrl_c_line


def _shut_down_after_failing(part: ParsedRun) -> bool:
    failed = part.failed_answers
    if not (part.has_records and part.http_stopped_first and part.stop and failed.count):
        return False
    return (seconds_between(failed.last_stamp, part.stop.stamp) or 0) <= _WATCHDOG_SECONDS


def _finished_as_only_a_dead_server_does(part: ParsedRun) -> bool:
    """Before 0.18, a signal always cancels uvicorn. stderr alone names no release."""
    known = part.facts
    is_vllms = facts.UVICORN_HEARD in known and facts.UVICORN_BINDS not in known
    names = (process.name for process in part.processes.values() if process.pid is not None)
    # The bar of the weights bears the name of the process that loads them.
    is_old = "weights" in part.phases and all(map(may_be_before_0_18, names))
    return facts.UVICORN_FINISHED in known and is_vllms and is_old and not part.openings

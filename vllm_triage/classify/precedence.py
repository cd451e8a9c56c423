"""Whether an engine was lost before any stop, where its loss might pass for part of one."""

from collections.abc import Sequence

from vllm_triage import facts
from vllm_triage.classify.record import Failure
from vllm_triage.knowledge.releases import Release
from vllm_triage.parse.types import ParsedRun

# From this release an engine logs its stop, and a server its signal only once the engine is down.
_LOGS_ENGINES_STOP = (0, 18, 0)
# From this one both log a signal at once, and begin such lines with the word below.
_LOGS_EACH_SIGNAL = (0, 23, 0)
_OF_A_SHUTDOWN = "[shutdown] "


def lacks_engines_stop(parts: Sequence[ParsedRun], release: Release) -> bool:
    """Its engine logged its start here, and would have logged a stop."""
    if not release.known or release.number < _LOGS_ENGINES_STOP:
        return False
    is_heard = any("engine" in part.openings for part in parts)
    return is_heard and not any(part.stop for part in parts)


def is_unannounced(notice: Failure, parts: Sequence[ParsedRun]) -> bool:
    """By its words, a stop would have been logged. But a script may kill its engine last."""
    incident = notice.incident
    ends_the_work = any(0 < part.batch_done_at < incident.logged_at for part in parts)
    is_stopped = incident.after_stop or any(p.stop for p in parts if p is not notice.part)
    return _OF_A_SHUTDOWN in notice.chain.text_of(0) and not (is_stopped or ends_the_work)


def engine_went_first(
    failures: Sequence[Failure], parts: Sequence[ParsedRun], release: Release
) -> bool:
    """A script stops its server as soon as requests fail, so the times alone cannot tell."""
    if release.known and _LOGS_ENGINES_STOP <= release.number < _LOGS_EACH_SIGNAL:
        # Only uvicorn tells of a signal at once, and it writes to stderr.
        return _requests_failed_first(failures, [part for part in parts if part.http_stop])
    if _requests_failed_first(failures, parts):
        return True
    is_heard = any("engine" in part.openings and not part.runs_under_ray for part in parts)
    was_signalled = any(facts.STOP_SIGNAL in part.facts for part in parts)
    return release.known and release.number >= _LOGS_EACH_SIGNAL and is_heard and not was_signalled


def _requests_failed_first(failures: Sequence[Failure], parts: Sequence[ParsedRun]) -> bool:
    """An excerpt that begins with such requests may begin below the signal."""
    signalled = [part for part in parts if part.signalled_stop]
    early = [f for f in failures if f.part in signalled and not f.incident.after_stop]
    shows_the_loss = any(failure.incident.form == "notice" for failure in early)
    if not (shows_the_loss or any(part.shows_start for part in parts)):
        return False
    lost_a_stream = any(f.record.voice == "echo" and f.chain.origin.in_request for f in early)
    return lost_a_stream or any(map(_failed_before_its_stop, signalled))


def reached_only_a_child(signal: Failure, failures: Sequence[Failure]) -> bool:
    """A program that was signalled too begins to stop before it can miss its child."""
    part = signal.part
    if signal.record.owner not in ("engine", "worker") or part.ctrl_c_line:
        return False
    notices = [f for f in failures if f.part is part and f.record.tells_of_death]
    if not part.answers_http:
        return any(notice.chain.origin.ends_front_end for notice in notices)
    ran_on = part.would_log_its_stop and (part.stop is None or _failed_before_its_stop(part))
    is_missed = not all(notice.incident.after_stop for notice in notices)
    return is_missed and (ran_on or facts.UVICORN_FINISHED in part.facts)


def _failed_before_its_stop(part: ParsedRun) -> bool:
    failed, stop = part.failed_answers, part.stop
    return stop is not None and failed.count > 0 and failed.line < stop.line

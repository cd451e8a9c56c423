"""What came after each failure: the run went on, died, was stopped, or fell silent."""

from collections.abc import Sequence

from vllm_triage.classify.finality import ended_rays_driver, is_surely_dead
from vllm_triage.classify.readiness import Readiness
from vllm_triage.classify.record import OF_THE_DEVICE, Failure
from vllm_triage.classify.resumption import start_went_on
from vllm_triage.classify.stops import Stops, is_of_unfinished_work
from vllm_triage.model import Sequel
from vllm_triage.parse.endings import ended_by, is_bad
from vllm_triage.parse.origin import file_of
from vllm_triage.parse.types import Ending, ParsedRun
from vllm_triage.read.header import seconds_between

# An error that the server outlived by longer than this did not kill it.
_LONGEST_DYING_SECONDS = 120
# No wait for a worker lasts longer.
_LONGEST_WAIT_SECONDS = 660
# vLLM looks for a dead engine every few seconds, and meanwhile opens streams with 200.
_UNNOTICED_SECONDS = 10
# Statistics cover 10 s each, so the second line after an error is the first without tokens.
_STANDSTILL_SECONDS = 25
# A worker's error is handed on at once, so it is among the next few that are reported.
_REPORTS_SEARCHED = 20


class Sequels:
    """Completes the records of a run's failures, which come in the order in which they happened."""

    def __init__(
        self, failures: Sequence[Failure], readiness: Readiness, stops: Stops, ending: Ending
    ) -> None:
        self._failures = failures
        self._readiness = readiness
        self._stops = stops
        self._ending = ending
        self._has_death = any(failure.record.tells_of_death for failure in failures)
        self._ended_badly = is_bad(ending, stop_was_asked=stops.was_asked)

    def complete(self) -> None:
        next_death: Failure | None = None
        reports: list[Failure] = []
        for failure in reversed(self._failures):
            record = failure.record
            if record.moment == "starting":
                sequel = self._of_a_start(failure, next_death)
            elif record.moment == "stopping":
                sequel = "died" if next_death or self._exited_with_error else "stopped"
            else:
                sequel = self._while_serving(failure, next_death, reports)
            failure.record = record._replace(sequel=sequel)
            next_death = failure if _announces_death(failure) else next_death
            if record.reach in ("call", "request") and record.owner != "worker":
                reports = [failure, *reports[:_REPORTS_SEARCHED]]

    @property
    def _exited_with_error(self) -> bool:
        return self._ended_badly and ended_by(self._ending) is None

    def _has_finished_batch(self, part: ParsedRun) -> bool:
        return self._stops.script_finished and part.batch_done_at > 0

    def _of_a_start(self, failure: Failure, next_death: Failure | None) -> Sequel:
        if start_went_on(failure, self._failures, self._readiness, has_death=self._has_death):
            return "went-on"
        record = failure.record
        died = record.is_final or record.tells_of_death or next_death or self._ended_badly
        return "died" if died else "silence"

    def _while_serving(
        self, failure: Failure, next_death: Failure | None, reports: Sequence[Failure]
    ) -> Sequel:
        record, incident, part = failure.record, failure.incident, failure.part
        if is_surely_dead(failure) or ended_rays_driver(failure):
            # An answer may have been on its way, and a progress bar may be a sibling's.
            return "died"
        if next_death:
            return "died" if _led_to(failure, next_death) else "went-on"
        if _worked_later(failure):
            return "went-on"
        if record.voice == "echo" and not record.is_vllms and part.alive_at > incident.logged_at:
            # Ray also reports the death of a worker that the job can do without.
            return "went-on"
        is_aside = not record.is_vllms and incident.form != "native"
        is_aside &= record.kind.name not in OF_THE_DEVICE
        is_aside |= record.reach == "clean-up"
        if is_aside and self._has_finished_batch(part) and not failure.ends_script:
            # vLLM's work was done. And what a script prints of it may read like an error.
            return "stopped"
        if record.is_final:
            return "died"
        if _seemed_alive(failure) or _was_handed_on(failure, reports):
            return "went-on"
        if self._ended_badly:
            return "died"
        ended_a_batch = self._stops.is_script and part.mid_batch and is_of_unfinished_work(failure)
        # What has died often hangs until it is stopped, so a stop excuses neither.
        may_hang = ended_a_batch or _broke_a_servers_engine(failure)
        may_hang |= record.ruins_device and record.in_server
        # A script's engine stops in good order also when the script has died.
        has_returned = self._ending.exit_code == 0 or (part.stop and incident.level)
        is_stopped = self._stops.was_asked or (self._stops.is_script and has_returned)
        if is_stopped and not may_hang:
            return "stopped"
        return "died" if part.stop else "silence"


def _announces_death(failure: Failure) -> bool:
    record = failure.record
    if record.moment == "stopping" or record.is_interruption or record.sequel == "went-on":
        return False
    is_own = record.is_vllms or record.owner == "unknown"
    return record.tells_of_death or (record.is_final and is_own and record.voice != "echo")


def _worked_later(failure: Failure) -> bool:
    record, incident, part = failure.record, failure.incident, failure.part
    if part.served_at < incident.logged_at or _brought_a_standstill(failure):
        return False
    # A stream is answered with 200 before any work, so after a crash that alone shows nothing.
    is_crash = _is_native_crash(failure) or _broke_a_servers_engine(failure)
    is_crash |= record.ruins_device and record.is_vllms and record.in_server
    return not is_crash or part.last_stamp != incident.stamp


def _was_handed_on(failure: Failure, reports: Sequence[Failure]) -> bool:
    """A worker lives on after an error with which a call or a request was then answered."""
    if failure.record.owner != "worker":
        return False
    texts = (subject.text for report in reports for subject in report.chain.subjects.values())
    return any(map(failure.chain.is_quoted_in, texts))


def _brought_a_standstill(failure: Failure) -> bool:
    incident, part = failure.incident, failure.part
    if not part.stands_still or part.standstill.last_at < incident.logged_at:
        return False
    delay = seconds_between(incident.stamp, part.standstill.last_stamp)
    return delay is not None and delay <= _STANDSTILL_SECONDS


def _broke_a_servers_engine(failure: Failure) -> bool:
    """As far as an error shows that has lost its heading, and its outer frames or all."""
    record, incident = failure.record, failure.incident
    is_cut = incident.form == "traceback" and incident.links[0].lacks_top
    is_cut |= incident.form == "lone" and file_of(incident.where) == "core.py"
    is_engines = record.in_server and record.owner in ("engine", "worker")
    return is_cut and is_engines and record.reach == "logged" and incident.level is not None


def _seemed_alive(failure: Failure) -> bool:
    record, incident, part = failure.record, failure.incident, failure.part
    if part.hung_at > incident.logged_at:
        return False
    is_models = record.in_server and record.reach == "logged" and failure.chain.origin.runs_model
    if is_models or _broke_a_servers_engine(failure):
        # Many releases pass health checks, and log statistics, with a dead engine.
        return False
    # Raw lines have no time stamp of their own, and an idle server's last one is old.
    later = seconds_between(incident.stamp, part.last_stamp) if incident.level else None
    return part.alive_at > incident.logged_at or (later or 0) > _LONGEST_DYING_SECONDS


def _is_native_crash(failure: Failure) -> bool:
    return failure.incident.form in ("native", "line") and failure.incident.ending is None


def _led_to(failure: Failure, death: Failure) -> bool:
    incident = failure.incident
    if _is_native_crash(failure):
        return True
    delay = seconds_between(incident.stamp, death.incident.stamp) if incident.level else None
    if failure.part is death.part and death.incident.served_at > incident.logged_at:
        # An answer may have been on its way as the engine failed.
        is_soon = delay is not None and delay <= _UNNOTICED_SECONDS and bool(death.incident.level)
        return failure.record.owner in ("engine", "worker") and is_soon
    is_awaited = failure.record.owner == "worker" and death.chain.is_deadline
    return delay is None or delay <= (
        _LONGEST_WAIT_SECONDS if is_awaited else _LONGEST_DYING_SECONDS
    )

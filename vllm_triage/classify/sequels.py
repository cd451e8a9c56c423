"""Place each failure in its run's life, and read what came after it."""

from collections.abc import Sequence

from vllm_triage.classify.readiness import Readiness
from vllm_triage.classify.record import OF_THE_DEVICE, Failure
from vllm_triage.model import Phase, Sequel
from vllm_triage.parse.endings import REQUESTED, ended_by, is_bad
from vllm_triage.parse.landmarks import calls_llm
from vllm_triage.parse.origin import file_of
from vllm_triage.parse.types import Ending, ParsedProcess, ParsedRun
from vllm_triage.read.header import seconds_between, seconds_of, signed_seconds

# A stop reaches every process at once, so a child's death can be logged just before it.
_STOP_RACE_SECONDS = 2
# An error that the server outlived by longer than this did not kill it.
_LONGEST_DYING_SECONDS = 120
# No shutdown lasts this long, and no wait for a worker lasts longer.
_LONGEST_WAIT_SECONDS = 660
# vLLM looks for a dead engine every few seconds, and meanwhile opens streams with 200.
_UNNOTICED_SECONDS = 10
# A stop closes sockets and takes objects away, but it causes none of these.
_NEVER_OF_A_STOP = (*OF_THE_DEVICE, "host-memory", "import", "refusal")
_OF_A_STOP = ("interruption", "peer-lost", "collective", "errno")


class Sequels:
    """Completes the records of a run's failures, which come in the order in which they happened."""

    def __init__(
        self,
        failures: Sequence[Failure],
        parts: Sequence[ParsedRun],
        readiness: Readiness,
        ending: Ending,
        *,
        lacks_engines_stop: bool,
    ) -> None:
        self._failures = failures
        self._parts = parts
        self._readiness = readiness
        self._ending = ending
        self._is_script = not any(part.answers_http for part in parts)
        self._was_cut_off = lacks_engines_stop and not any(p.batch_done_at for p in parts)
        self._ended_in_a_call = any(map(_ends_a_call, failures))
        self._has_death = any(failure.record.tells_of_death for failure in failures)
        self._stops = [failure for failure in failures if self._is_stop(failure)]
        self.stop_was_asked = bool(
            self._stops or ended_by(ending) in REQUESTED or any(p.signalled_stop for p in parts)
        )
        self._ended_badly = is_bad(ending, stop_was_asked=self.stop_was_asked)

    def complete(self) -> None:
        stopped = False
        for failure in self._failures:
            stopped |= failure in self._stops
            if failure.record.moment == "serving" and self._is_stopping(failure, stopped=stopped):
                failure.record = failure.record._replace(moment="stopping")
        next_death: Failure | None = None
        failure_was_reported = False
        for failure in reversed(self._failures):
            record = failure.record
            if record.moment == "starting":
                sequel = self._of_a_start(failure, next_death)
            elif record.moment == "stopping":
                sequel = "died" if next_death or self._exited_with_error else "stopped"
            else:
                sequel = self._while_serving(failure, next_death, failure_was_reported)
            failure.record = record._replace(sequel=sequel)
            next_death = failure if _announces_death(failure) else next_death
            failure_was_reported |= record.reach in ("call", "request") and record.owner != "worker"

    @property
    def _exited_with_error(self) -> bool:
        return self._ended_badly and ended_by(self._ending) is None

    @property
    def _script_finished(self) -> bool:
        parts = self._parts
        # An excerpt that shows neither a start nor a batch may as well be a server's.
        is_known = any(part.batch_done_at or part.shows_start for part in parts)
        was_busy = any(part.mid_batch for part in parts) or self._ended_in_a_call
        return self._is_script and is_known and not was_busy

    def _has_finished_batch(self, part: ParsedRun) -> bool:
        return self._script_finished and part.batch_done_at > 0

    def _is_stop(self, failure: Failure) -> bool:
        """An interruption of vLLM itself, not of a client or helper that shares its log."""
        record, incident = failure.record, failure.incident
        if record.moment != "serving" or failure.part.served_at > incident.logged_at:
            return False
        if (failure.chain.origin.at_exit and self._script_finished) or _follows_ctrl_c(failure):
            return True
        is_own = record.is_vllms or incident.form == "native" or self._is_script
        return record.is_interruption and is_own and record.reach != "clean-up"

    def _is_stopping(self, failure: Failure, *, stopped: bool) -> bool:
        record, incident, chain = failure.record, failure.incident, failure.chain
        if incident.ending and incident.ending.reason == "oom-kill":
            return False
        is_crash = record.voice == "cause" and record.is_final and record.is_vllms
        is_crash &= incident.form == "traceback" and not chain.origin.at_exit
        if _is_of_another_launch(failure):
            return False
        if stopped or (incident.after_stop and self.stop_was_asked):
            return not ((is_crash or failure.ends_script) and self._is_beyond_a_stop(failure))
        is_alone = failure.part.engine_stopped_alone(incident) and not self.stop_was_asked
        if record.tells_of_death and is_alone:
            return False
        if incident.after_stop:
            # vLLM also shuts down after a crash, and two streams can put that first.
            is_lost = _is_of_unfinished_work if self._is_script else _shows_a_lost_child
            return not (is_crash or is_lost(failure))
        if not _may_race_a_stop(failure):
            return False
        # When a script returns, its engine goes away, and several releases log that as a death.
        is_child_gone = incident.form == "notice" and record.tells_of_death and self._is_script
        has_returned = self._script_finished and not self._was_cut_off
        # One that waits for a dead engine hangs until it is stopped, which excuses nothing.
        if is_child_gone and (has_returned or (self._stops and chain.child_signal)):
            return any(words in chain.text_of(0) for words in (" died", "exited unexp"))
        stops = [part.signalled_stop.stamp for part in self._parts if part.signalled_stop]
        stops += [stop.incident.stamp for stop in self._stops if _has_own_stamp(stop)]
        return incident.stamp is not None and any(
            stop and abs(seconds_of(stop) - seconds_of(incident.stamp)) <= _STOP_RACE_SECONDS
            for stop in stops
        )

    def _is_beyond_a_stop(self, failure: Failure) -> bool:
        kind = failure.record.kind.name
        # A notebook runs its next cell after an interrupt, and a job its next script.
        is_scripts = self._is_script or any(map(calls_llm, failure.chain.origin.frames))
        is_next_call = is_scripts and _ends_a_call(failure) and kind not in _OF_A_STOP
        return kind in _NEVER_OF_A_STOP or failure.chain.is_deadline or is_next_call

    def _of_a_start(self, failure: Failure, next_death: Failure | None) -> Sequel:
        if self._start_went_on(failure):
            return "went-on"
        record = failure.record
        died = record.is_final or record.tells_of_death or next_death or self._ended_badly
        return "died" if died else "silence"

    def _start_went_on(self, failure: Failure) -> bool:
        record, incident, part = failure.record, failure.incident, failure.part

        def reached_later(*phases: Phase) -> bool:
            later = [p for p, step in part.phases.items() if step.reached_at > incident.logged_at]
            return any(phase in later for phase in phases or later)

        if record.is_vllms and _ended_rays_driver(failure):
            return False
        if self._readiness.came_after(incident, part) and _is_surely_dead(failure):
            # Neither a proxy's ready line nor a sibling brings an engine back. Only a
            # launch that went through the whole start again does, where its banner is not logged.
            has_siblings = any(_is_sibling(process) for process in part.processes.values())
            is_new_launch = not part.openings and part.served_at > incident.logged_at
            return is_new_launch or (reached_later("http") and not has_siblings)
        if self._readiness.came_after(incident, part):
            # The bar of a batch that has just failed is drawn once more.
            moved = max(part.alive_at, part.served_at) > incident.logged_at
            only_a_bar = part.mid_batch and not (
                moved or reached_later("weights", "kv-cache", "http")
            )
            return not (only_a_bar and record.is_final and record.is_vllms)
        if incident.form == "line":
            return reached_later("http", "config")
        if self._came_before_the_launch(failure):
            return True
        if self._has_death and _lost_its_heading(failure):
            return False
        if record.is_final and record.owner != "installer" and not _may_be_caught(failure):
            # Another rank may go on loading after this one has died, but not begin the launch.
            return not record.is_vllms and reached_later("config", "engine")
        is_own = record.is_vllms or incident.process.pid is not None
        writers = [incident.process] if is_own else part.processes.values()
        return reached_later() or any(w.progress_at > incident.logged_at for w in writers)

    def _came_before_the_launch(self, failure: Failure) -> bool:
        """A job's earlier command failed, and vLLM then ran and died of something of its own."""
        incident = failure.incident
        if not failure.ends_script or incident.stamp or incident.phase != "import":
            return False
        return any(
            later.part is failure.part
            and later.incident.logged_at > incident.logged_at
            and _is_vllms_own_end(later)
            for later in self._failures
        )

    def _while_serving(
        self, failure: Failure, next_death: Failure | None, was_reported: bool
    ) -> Sequel:
        record, incident, part = failure.record, failure.incident, failure.part
        if _is_surely_dead(failure) or _ended_rays_driver(failure):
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
        if _seemed_alive(failure) or (record.owner == "worker" and was_reported):
            return "went-on"
        if self._ended_badly:
            return "died"
        if self._is_script and part.mid_batch and _is_of_unfinished_work(failure):
            # A script that has died often hangs as it exits, until it is stopped.
            return "died" if part.stop else "silence"
        # A script's engine stops in good order also when the script has died.
        has_returned = self._ending.exit_code == 0 or (part.stop and incident.level)
        if self.stop_was_asked or (self._is_script and has_returned):
            return "stopped"
        return "died" if part.stop else "silence"


def _announces_death(failure: Failure) -> bool:
    record = failure.record
    if record.moment == "stopping" or record.is_interruption or record.sequel == "went-on":
        return False
    is_own = record.is_vllms or record.owner == "unknown"
    return record.tells_of_death or (record.is_final and is_own and record.voice != "echo")


def _is_surely_dead(failure: Failure) -> bool:
    """Raw output may be another program's, unless it is the front end's own last traceback."""
    record, incident = failure.record, failure.incident
    identity, origin = incident.process.identity, failure.chain.origin
    is_engines = record.owner in ("engine", "worker") and record.moment == "serving"
    is_engines &= record.reach != "clean-up"
    if record.tells_of_death or (is_engines and record.ruins_device):
        return True
    if _may_be_caught(failure):
        return False
    is_signed = incident.level is not None or identity.is_vllm
    # One rank of a script, or a process that it started, is not brought back by another's work.
    is_signed |= (
        origin.program == "vllm"
        and (identity.is_rank_label or origin.role == "guest")
        and record.moment != "starting"
    )
    # Nor is a server's engine by an answer, which may be a stream that has just been opened.
    is_signed |= record.in_server and record.moment == "serving" and record.owner == "engine"
    is_logged_error = incident.level is not None and record.voice == "cause"
    is_last = record.is_final and (incident.form == "traceback" or is_logged_error)
    ends_launch = record.moment == "starting" and origin.ends_front_end
    return is_last and (is_signed or ends_launch)


def _ended_rays_driver(failure: Failure) -> bool:
    """What its actors did before is passed on as it exits, so that is no later work."""
    record = failure.record
    is_last = failure.chain.origin.ends_front_end or (failure.ends_script and not record.in_server)
    return is_last and (failure.chain.is_remote or failure.part.runs_under_ray)


def _may_be_caught(failure: Failure) -> bool:
    """Nothing catches the model's error while it serves."""
    origin, record = failure.chain.origin, failure.record
    in_step = origin.runs_model and record.moment == "serving"
    return origin.may_be_caught and record.reach == "process" and not in_step


def _is_vllms_own_end(failure: Failure) -> bool:
    record = failure.record
    is_own = record.voice == "cause" and record.kind.name not in _OF_A_STOP
    return is_own and record.is_vllms and record.is_final


def _lost_its_heading(failure: Failure) -> bool:
    """The engine's start raised it, and the lines that would say whether fatally are missing."""
    incident = failure.incident
    is_cut = incident.level == "ERROR" and incident.links[0].lacks_top
    return is_cut and failure.chain.origin.builds_engine


def _ends_a_call(failure: Failure) -> bool:
    """The program ended while it waited for vLLM's work, and finished no batch later."""
    origin = failure.chain.origin
    is_last = failure.part.served_at < failure.incident.logged_at
    return origin.ends_front_end and origin.phase == "serving" and is_last


def _is_of_unfinished_work(failure: Failure) -> bool:
    """A script's engine stops however the script ends, so that stop excuses none of these."""
    record, origin = failure.record, failure.chain.origin
    if origin.at_exit or record.reach in ("clean-up", "background"):
        return False
    is_raw_error = failure.incident.level is None and record.kind.name not in _OF_A_STOP
    if failure.part.mid_batch:
        return is_raw_error or record.tells_of_death
    return is_raw_error and origin.phase == "serving"


def _may_race_a_stop(failure: Failure) -> bool:
    """Not every logged signal was asked for: a front end also hears those of its forked workers."""
    was_killed = failure.chain.child_signal not in (None, *REQUESTED)
    return failure.record.voice == "echo" and not (was_killed or _quotes_a_fault(failure))


def _shows_a_lost_child(failure: Failure) -> bool:
    """A launcher that was signalled exits quietly, and a worker that was has nothing to relay."""
    record, chain = failure.record, failure.chain
    is_launchers = chain.origin.ends_front_end or failure.part.launcher_gave_up
    return (record.tells_of_death and is_launchers) or _quotes_a_fault(failure)


def _quotes_a_fault(failure: Failure) -> bool:
    return bool(failure.chain.carried_text) and failure.record.kind.name not in _OF_A_STOP


def _follows_ctrl_c(failure: Failure) -> bool:
    """It may have been meant for another program, so it excuses only the notice right after it."""
    pressed = failure.part.ctrl_c_line
    is_next = pressed is not None and 0 <= failure.incident.first_line - pressed <= 2
    is_plain = failure.chain.child_signal in (None, *REQUESTED) and not failure.chain.carried_text
    return is_next and is_plain and failure.record.voice == "echo"


def _is_of_another_launch(failure: Failure) -> bool:
    """The log leaves its start out, but the time or the process cannot be the stopped run's."""
    incident, part = failure.incident, failure.part
    if incident.level is None or failure.record.is_interruption:
        return False
    # Only a logged signal has a time of its own. Another stop may come hours after the last record.
    signalled = part.signalled_stop and part.signalled_stop.stamp
    is_late = (seconds_between(signalled, incident.stamp) or 0) > _LONGEST_WAIT_SECONDS
    ready = part.ready and part.ready.stamp
    is_early = (signed_seconds(ready, incident.stamp) or 0) < -_LONGEST_WAIT_SECONDS
    return is_late or is_early or _replaces_a_process(incident.process, part)


def _replaces_a_process(process: ParsedProcess, part: ParsedRun) -> bool:
    """A run has one engine and one front end, and both logged as it started."""
    identity = process.identity
    is_single = identity.role in ("engine", "front-end") and not _is_sibling(process)
    is_new = part.stop is not None and process.first_line > part.stop.line
    return is_single and is_new and "engine" in part.openings and not identity.has_siblings


def _worked_later(failure: Failure) -> bool:
    incident, part = failure.incident, failure.part
    if part.served_at < incident.logged_at:
        return False
    # A stream is answered with 200 before any work, so after a crash that alone shows nothing.
    is_crash = _is_native_crash(failure) or _broke_a_servers_engine(failure)
    return not is_crash or part.last_stamp != incident.stamp


def _broke_a_servers_engine(failure: Failure) -> bool:
    """As far as an error shows that has lost its heading, and its outer frames or all."""
    record, incident = failure.record, failure.incident
    is_cut = incident.form == "traceback" and incident.links[0].lacks_top
    is_cut |= incident.form == "lone" and file_of(incident.where) == "core.py"
    is_engines = record.in_server and record.owner in ("engine", "worker")
    return is_cut and is_engines and record.reach == "logged" and incident.level is not None


def _seemed_alive(failure: Failure) -> bool:
    record, incident, part = failure.record, failure.incident, failure.part
    if part.hang_warnings.last_at > incident.logged_at:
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


def _is_sibling(process: ParsedProcess) -> bool:
    identity = process.identity
    is_second_engine = identity.role == "engine" and bool(identity.rank)
    return process.is_forwarded or identity.is_rank_label or is_second_engine


def _has_own_stamp(stop: Failure) -> bool:
    return stop.incident.ending is not None and stop.incident.ending.reason != "SIGTERM"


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

"""Whether a run was asked to stop, and which of its failures are only part of that stop."""

from collections.abc import Sequence

from vllm_triage import facts
from vllm_triage.classify.precedence import is_unannounced, reached_only_a_child
from vllm_triage.classify.record import OF_THE_DEVICE, Failure, Record
from vllm_triage.parse.endings import REQUESTED, ended_by
from vllm_triage.parse.landmarks import calls_llm, watches_servers
from vllm_triage.parse.types import Ending, ParsedProcess, ParsedRun
from vllm_triage.read.header import seconds_between, seconds_of, signed_seconds

# A stop reaches every process at once, so a child's death can be logged just before it.
_STOP_RACE_SECONDS = 2
# A front end that waits for its engine first logs its own signal within this time.
_LATEST_SIGNAL_SECONDS = 30
# No shutdown lasts this long.
_LONGEST_STOP_SECONDS = 660
# A stop closes sockets and takes objects away, but it causes none of these.
_NEVER_OF_A_STOP = (*OF_THE_DEVICE, "host-memory", "import", "refusal")
_OF_A_STOP = ("interruption", "peer-lost", "collective", "errno")


class Stops:
    """The failures come in the order in which they happened."""

    def __init__(
        self,
        failures: Sequence[Failure],
        parts: Sequence[ParsedRun],
        ending: Ending,
        *,
        lacks_engines_stop: bool,
        engine_went_first: bool,
    ) -> None:
        self._failures = failures
        self._parts = parts
        self.is_script = not any(part.answers_http for part in parts)
        self._was_cut_off = lacks_engines_stop and not any(p.batch_done_at for p in parts)
        self._engine_went_first = engine_went_first
        self._ended_in_a_call = any(map(_ends_a_call, failures))
        self._stops = [failure for failure in failures if self._is_stop(failure)]
        self.was_asked = bool(
            self._stops or ended_by(ending) in REQUESTED or any(p.signalled_stop for p in parts)
        )
        self._was_ended = self.was_asked or any(failure.ends_script for failure in failures)

    def mark(self) -> None:
        """Set the moment of each failure that is part of a stop."""
        stopped = False
        fault: Failure | None = None
        for failure in self._failures:
            stopped |= failure in self._stops
            if failure.record.moment != "serving":
                continue
            if self._is_stopping(failure, fault, stopped=stopped):
                failure.record = failure.record._replace(moment="stopping")
            elif _is_an_engines_fault(failure):
                fault = failure

    @property
    def script_finished(self) -> bool:
        parts = self._parts
        # An excerpt that shows neither a start nor a batch may as well be a server's.
        is_known = any(part.batch_done_at or part.shows_start for part in parts)
        was_busy = any(part.mid_batch for part in parts) or self._ended_in_a_call
        return self.is_script and is_known and not was_busy

    def _was_done_with_its_engine(self, notice: Failure) -> bool:
        """A trainer's bar says so, unless something else ended the trainer."""
        told = [part.has_steps_left for part in self._parts if part.has_steps_left is not None]
        went_on = notice.part.alive_at > notice.incident.logged_at
        if told and not (went_on or self._was_ended):
            return not (any(told) or notice.part.mid_batch)
        was_killed = self._was_cut_off or is_unannounced(notice, self._parts)
        return self.script_finished and not was_killed

    def _is_stop(self, failure: Failure) -> bool:
        """An interruption of vLLM itself, not of a client or helper that shares its log."""
        record, incident = failure.record, failure.incident
        if record.moment != "serving" or failure.part.served_at > incident.logged_at:
            return False
        if (failure.chain.origin.at_exit and self.script_finished) or _follows_ctrl_c(failure):
            return True
        is_own = record.is_vllms or incident.form == "native" or self.is_script
        is_signal = record.is_interruption and is_own and record.reach != "clean-up"
        return is_signal and not reached_only_a_child(failure, self._failures)

    def _is_stopping(self, failure: Failure, fault: Failure | None, *, stopped: bool) -> bool:
        """`fault` is the last error that the engine or a worker logged outside a stop."""
        record, incident, chain = failure.record, failure.incident, failure.chain
        if incident.ending and incident.ending.reason == "oom-kill":
            return False
        is_crash = record.voice == "cause" and record.is_final and record.is_vllms
        is_crash &= incident.form in ("traceback", "exit") and not chain.origin.at_exit
        if _is_of_another_launch(failure) or _is_death_despite_a_signal(failure):
            return False
        if stopped or (incident.after_stop and self.was_asked):
            return not ((is_crash or failure.ends_script) and self._is_beyond_a_stop(failure))
        if self._is_teardown_of_a_stop(failure):
            return True
        is_alone = failure.part.engine_stopped_alone(incident) and not self.was_asked
        if record.tells_of_death and is_alone:
            return False
        if incident.after_stop:
            # vLLM also shuts down after a crash, and two streams can put that first.
            is_lost = is_of_unfinished_work if self.is_script else _shows_a_lost_child
            return not (is_crash or is_lost(failure))
        if not _may_race_a_stop(failure) or (fault and _is_soon_after(failure, fault)):
            return False
        # When a script returns, its engine goes away, and several releases log that as a death.
        is_child_gone = incident.form == "notice" and record.tells_of_death and self.is_script
        # One that waits for a dead engine hangs until it is stopped, which excuses nothing.
        was_stopped = self._stops and chain.child_signal
        if is_child_gone and (was_stopped or self._was_done_with_its_engine(failure)):
            return any(words in chain.text_of(0) for words in (" died", "exited unexp"))
        return not self._engine_went_first and self._came_with_a_stop(incident.stamp)

    def _is_teardown_of_a_stop(self, failure: Failure) -> bool:
        """A server's children may take themselves down before it logs its stop."""
        record, part = failure.record, failure.part
        if self.is_script or not failure.chain.origin.at_exit or record.voice != "cause":
            return False
        was_cancelled = part.ended and facts.UVICORN_FINISHED not in part.facts
        return (self.was_asked or was_cancelled) and record.kind.name not in _NEVER_OF_A_STOP

    def _came_with_a_stop(self, stamp: str | None) -> bool:
        stops = [part.signalled_stop.stamp for part in self._parts if part.signalled_stop]
        stops += [stop.incident.stamp for stop in self._stops if _has_own_stamp(stop)]
        return stamp is not None and any(
            stop and abs(seconds_of(stop) - seconds_of(stamp)) <= _STOP_RACE_SECONDS
            for stop in stops
        )

    def _is_beyond_a_stop(self, failure: Failure) -> bool:
        kind = failure.record.kind.name
        # A notebook runs its next cell after an interrupt, and a job its next script.
        is_scripts = self.is_script or any(map(calls_llm, failure.chain.origin.frames))
        is_next_call = is_scripts and _ends_a_call(failure) and kind not in _OF_A_STOP
        return kind in _NEVER_OF_A_STOP or failure.chain.is_deadline or is_next_call


def _ends_a_call(failure: Failure) -> bool:
    """The program ended while it waited for vLLM's work, and finished no batch later."""
    origin = failure.chain.origin
    is_last = failure.part.served_at < failure.incident.logged_at
    return origin.ends_front_end and origin.phase == "serving" and is_last


def is_of_unfinished_work(failure: Failure) -> bool:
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


def is_no_effect_of_a_stop(record: Record) -> bool:
    return record.voice == "cause" and record.kind.name not in _OF_A_STOP


def _is_an_engines_fault(failure: Failure) -> bool:
    record, incident = failure.record, failure.incident
    is_logged = incident.level == "ERROR" and record.reach != "request"
    return is_no_effect_of_a_stop(record) and is_logged and record.owner in ("engine", "worker")


def _is_soon_after(notice: Failure, fault: Failure) -> bool:
    delay = seconds_between(fault.incident.stamp, notice.incident.stamp)
    return notice.incident.level is not None and delay is not None and delay <= _STOP_RACE_SECONDS


def _shows_a_lost_child(failure: Failure) -> bool:
    """Below a server's shutdown that nobody is known to have asked for."""
    record, origin = failure.record, failure.chain.origin
    is_grave = record.kind.name in OF_THE_DEVICE or _is_an_engines_fault(failure)
    if is_grave and not (origin.at_exit or record.reach == "clean-up"):
        return True
    # A launcher that was signalled exits quietly, and a worker that was has nothing to relay.
    is_launchers = origin.ends_front_end or failure.part.launcher_gave_up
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
    is_late = (seconds_between(signalled, incident.stamp) or 0) > _LONGEST_STOP_SECONDS
    ready = part.ready and part.ready.stamp
    is_early = (signed_seconds(ready, incident.stamp) or 0) < -_LONGEST_STOP_SECONDS
    return is_late or is_early or _replaces_a_process(incident.process, part)


def _is_death_despite_a_signal(failure: Failure) -> bool:
    incident, stop = failure.incident, failure.part.signalled_stop
    if not (stop and failure.record.tells_of_death):
        return False
    if any(map(watches_servers, failure.chain.origin.frames)):
        # The signal is the launcher's own, and stderr alone lacks the record that says so.
        return True
    # The gRPC server outlives its engine, until somebody stops it.
    delay = seconds_between(incident.stamp, stop.stamp) if incident.level else None
    return (delay or 0) > _LATEST_SIGNAL_SECONDS


def _replaces_a_process(process: ParsedProcess, part: ParsedRun) -> bool:
    """A run has one engine and one front end, and both logged as it started."""
    identity = process.identity
    is_single = identity.role in ("engine", "front-end") and not process.is_sibling
    is_new = part.stop is not None and process.first_line > part.stop.line
    return is_single and is_new and "engine" in part.openings and not identity.has_siblings


def _has_own_stamp(stop: Failure) -> bool:
    return stop.incident.ending is not None and stop.incident.ending.reason != "SIGTERM"

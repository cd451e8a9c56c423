"""Whether a start-up went on after a failure."""

from collections.abc import Sequence

from vllm_triage import facts
from vllm_triage.classify.finality import ended_rays_driver, is_surely_dead, may_be_caught
from vllm_triage.classify.readiness import Readiness
from vllm_triage.classify.record import Failure
from vllm_triage.classify.stops import is_no_effect_of_a_stop
from vllm_triage.model import Phase
from vllm_triage.parse.progress import PHASE_ORDER
from vllm_triage.parse.types import ParsedRun
from vllm_triage.read.header import seconds_between

_AT_ONCE_SECONDS = 300


def start_went_on(
    failure: Failure, failures: Sequence[Failure], readiness: Readiness, *, has_death: bool
) -> bool:
    record, incident, part = failure.record, failure.incident, failure.part
    if record.is_vllms and ended_rays_driver(failure):
        return False
    if readiness.came_after(incident, part):
        return _was_it_that_got_ready(failure)
    if incident.form == "line":
        return _reached_later(failure, "http", "config")
    if _came_before_the_launch(failure, failures):
        return True
    if has_death and _lost_its_heading(failure):
        return False
    if record.is_final and record.owner != "installer" and not may_be_caught(failure):
        # Another rank may go on loading after this one has died, but not begin the launch.
        return not record.is_vllms and _reached_later(failure, "config", "engine")
    is_own = record.is_vllms or incident.process.pid is not None
    writers = [incident.process] if is_own else part.processes.values()
    return _reached_later(failure) or any(w.progress_at > incident.logged_at for w in writers)


def _was_it_that_got_ready(failure: Failure) -> bool:
    """The later sign of readiness may be a sibling's or another program's."""
    record, incident, part = failure.record, failure.incident, failure.part
    if is_surely_dead(failure):
        # Neither a proxy's ready line nor a sibling brings an engine back. Only a
        # launch that went through the whole start again does, where its banner is not logged.
        is_new_launch = not part.openings and part.served_at > incident.logged_at
        return is_new_launch or (_reached_later(failure, "http") and not _has_company(part))
    if _died_beside_another_launch(failure):
        return False
    if _reached_later(failure, "weights", "kv-cache", "http"):
        return True
    # The bar of a batch that has just failed is drawn once more.
    moved = max(part.alive_at, part.served_at) > incident.logged_at
    only_a_bar = part.mid_batch and not moved and record.is_final
    return not (only_a_bar or (record.is_vllms and _left_steps_undone(failure)))


def _died_beside_another_launch(failure: Failure) -> bool:
    """A script's processes each build an engine. One that began before this died is no retry."""
    record, incident, part = failure.record, failure.incident, failure.part
    if not (record.is_vllms and record.reach == "process") or may_be_caught(failure):
        return False
    launched = [p for p in part.processes.values() if part.logged_arguments_of(p)]
    earlier = [process for process in launched if process.first_line < incident.first_line]
    return len(earlier) > 1 and any(p.progress_at > incident.logged_at for p in earlier)


def _has_company(part: ParsedRun) -> bool:
    """Scripts that start at once each open a run, and the last run holds the rest of all."""
    gap = seconds_between(part.unfinished_before, part.first_stamp)
    is_beside = gap is not None and gap <= _AT_ONCE_SECONDS
    return is_beside or any(process.is_sibling for process in part.processes.values())


def _reached_later(failure: Failure, *phases: Phase) -> bool:
    """One of these phases, or without them any."""
    steps, failed_at = failure.part.phases, failure.incident.logged_at
    later = [phase for phase, step in steps.items() if step.reached_at > failed_at]
    return any(phase in later for phase in phases or later)


def _came_before_the_launch(failure: Failure, failures: Sequence[Failure]) -> bool:
    """A job's earlier command failed, and vLLM then ran and died of something of its own."""
    incident = failure.incident
    if not failure.ends_script or incident.stamp or incident.phase != "import":
        return False
    return any(
        later.part is failure.part
        and later.incident.logged_at > incident.logged_at
        and _is_vllms_own_end(later)
        for later in failures
    )


def _left_steps_undone(failure: Failure) -> bool:
    """A start that logs its steps cannot skip the rest, so what is ready later is another's."""
    part = failure.part
    logs_steps = bool(part.openings) or facts.NAMED_PLATFORM in part.facts
    is_early = PHASE_ORDER[failure.incident.phase] < PHASE_ORDER["kv-cache"]
    has_ended = failure.record.reach == "process" and not may_be_caught(failure)
    # A shell's notice may be of another command.
    return logs_steps and is_early and has_ended and failure.incident.form != "native"


def _is_vllms_own_end(failure: Failure) -> bool:
    record = failure.record
    return is_no_effect_of_a_stop(record) and record.is_vllms and record.is_final


def _lost_its_heading(failure: Failure) -> bool:
    """The engine's start raised it, and the lines that would say whether fatally are missing."""
    incident = failure.incident
    is_cut = incident.level == "ERROR" and incident.links[0].lacks_top
    return is_cut and failure.chain.origin.builds_engine

"""Whose a failure is."""

from vllm_triage.model import Owner
from vllm_triage.parse.roles import Role
from vllm_triage.parse.types import Incident, Origin, ParsedRun, Program
from vllm_triage.read.header import seconds_between

_BY_ROLE: dict[Role | None, Owner] = {
    "front-end": "front-end",
    "engine": "engine",
    "worker": "worker",
}
# A start that has been silent for longer is over, or the lines that end it were left out.
_LONGEST_STEP_SECONDS = 1_800
_BY_PROGRAM: dict[Program, Owner] = {"client": "client", "other": "script"}


def owner_of(incident: Incident, origin: Origin, part: ParsedRun) -> Owner:
    """By its prefix, where that is one of vLLM's, and else by its frames."""
    if origin.program == "installer" or _is_part_of_a_build(incident, origin, part):
        return "installer"
    if part.is_other_server(incident.process) and _spoke_later(part, incident):
        return "other"
    if _is_another_apps(incident, origin, part):
        return "other"
    by_name, by_frames = _BY_ROLE.get(incident.process.identity.role), _BY_ROLE.get(origin.role)
    if by_name:
        # A forked child bears its parent's name until it has one of its own.
        return by_frames if by_frames in ("engine", "worker") and by_name != "worker" else by_name
    if incident.ending or incident.form == "exit" or (origin.broke_event_loop and part.is_server):
        return "front-end"
    if origin.program == "vllm":
        return by_frames or ("engine" if origin.reach == "loop" else "vllm")
    return _BY_PROGRAM.get(origin.program, "unknown")


def _is_another_apps(incident: Incident, origin: Origin, part: ParsedRun) -> bool:
    if origin.names_vllm or incident.process.pid is not None:
        return False
    frames = [frame for stack in origin.frames for frame in stack]
    if part.may_be_other_app(incident.process):
        return any(frame.package in ("uvicorn", "starlette") for frame in frames)
    # It may fail before it names its pid. vLLM's own server is never started by `uvicorn.run`.
    return part.front_end_pid is not None and any(
        frame.path.endswith("/uvicorn/main.py") for frame in frames
    )


def _spoke_later(part: ParsedRun, incident: Incident) -> bool:
    """If the run's own server did not, the other is its next start, whose banner is missing."""
    if max(part.served_at, part.alive_at, part.last_step_at) > incident.logged_at:
        return True
    last_step = part.phases.get(part.phase)
    silence = seconds_between(last_step.stamp if last_step else None, incident.stamp)
    return part.ready is None and (silence or 0) < _LONGEST_STEP_SECONDS


def _is_part_of_a_build(incident: Incident, origin: Origin, part: ParsedRun) -> bool:
    """Between an installer's lines, a bare error or `Killed` is the build's."""
    closing = part.install.gave_up
    if closing is None or part.has_started or incident.form == "launcher":
        return False
    return incident.logged_at < closing.logged_at or origin.program == "unknown"

"""Tell that vLLM was started again where no banner says so.

A launch can die before its banner, and stderr alone or a level of WARNING never shows one.
"""

import re

from vllm_triage import facts
from vllm_triage.parse.installs import is_of_an_install
from vllm_triage.parse.origin import gives_up, heading_of, origin_of
from vllm_triage.parse.roles import identify
from vllm_triage.parse.types import Incident, NotedLine, Origin, ParsedRun
from vllm_triage.read.header import signed_seconds

_CLOCKS_APART_SECONDS = 2
SERVER_CODE = r"vllm/entrypoints/(?:cli/serve|openai/api_server|launchers/)"


def ends_a_servers_start(origin: Origin) -> bool:
    """Unlike a script, which may be one rank of many, a server takes its whole launch with it."""
    paths = (frame.path for stack in origin.frames for frame in stack)
    is_start = origin.ends_front_end and origin.phase != "serving"
    return is_start and any(re.search(SERVER_CODE, path) for path in paths)


def may_be_next_server(run: ParsedRun, name: str, pid: int, host: str | None) -> bool:
    """The process is new, and a server has only one of its kind: a front end, or a first engine."""
    if run.openings or (host, pid) in run.processes:
        return False
    identity = identify(name)
    is_single = not (identity.has_siblings or identity.rank)
    return is_single and (identity.serves_http or identity.role == "engine")


def is_next_server(run: ParsedRun, name: str, host: str | None) -> bool:
    """For such a process. While the run lives, it is another server's that shares the log."""
    has_namesake = any((p.name, p.host) == (name, host) for p in run.processes.values())
    return run.start_is_over or (run.is_server and has_namesake and run.is_over)


def is_only_stdout(run: ParsedRun) -> bool:
    """A server that got ready, or a start that died, has written to stderr too."""
    must_have_written = (run.ready and run.is_server) or run.first_death or run.follows_stdout
    has_written = run.has_stderr or facts.UVICORN_HEARD in run.facts
    return bool(run.openings and must_have_written) and not has_written


def lacks_its_stderr(run: ParsedRun) -> bool:
    """Like the starts before it. So a line of stderr is that of `cat job.out job.err`."""
    return run.follows_stdout and is_only_stdout(run)


def is_next_launch(run: ParsedRun, incident: Incident) -> bool:
    """Whether the incident cannot be of this run any more."""
    if incident.level is None and incident.form == "traceback" and lacks_its_stderr(run):
        return True
    if not (run.ready or run.ended):
        return False
    if max(run.served_at, run.ready.reached_at if run.ready else 0) > incident.logged_at:
        # It was still open while this run went on, so it is of a command beside it.
        return False
    if "Interrupt" in (incident.links[-1].type or ""):
        return False
    if _was_stopped(run) and _is_no_servers_stop(incident):
        return True
    is_childs = is_a_childs_death(incident)
    if is_routine(run, incident) and not is_childs:
        return False
    origin = origin_of(incident)
    if run.start_is_over and ends_a_servers_start(origin) and not _is_told_again(run, incident):
        return True
    if origin.ends_a_launch:
        has_worked = run.ready is not None and (run.is_server or run.alive_at > 0)
        is_unannounced = origin.phase == "config" and run.ended and not run.openings
        return has_worked or origin.phase == "import" or is_unannounced
    if incident.process.is_forwarded or not origin.builds_engine or origin.phase == "serving":
        return False
    if run.ready:
        # A script may build a second engine, but a server builds only one.
        is_death = is_childs or incident.form == "native"
        return (run.is_server and is_death) or (run.takes_requests and run.ended)
    return is_childs and run.start_is_over and _has_died_before(run, incident)


def is_of_another_start(run: ParsedRun) -> bool:
    """At a run's first opening: whether the errors above it cannot have come before it in time."""
    if run.openings:
        return False
    return bool(last_words(run)) or any(_is_out_of_place(incident, run) for incident in run.pinned)


def last_words(run: ParsedRun) -> list[NotedLine]:
    """The records with which a running engine is given up. They are not yet incidents."""
    return [line for line in run.noted if line.is_error_record and gives_up(line.where, line.text)]


def is_next_install(run: ParsedRun, text: str) -> bool:
    """After a crash it may be what a reporter tried, and must not hide the crash."""
    return _was_stopped(run) and is_of_an_install(text)


def may_part_runs(run: ParsedRun, incident: Incident) -> bool:
    """It begins the next run, or ends one that a child's death may have begun."""
    may_follow = run.start_is_over or run.ready is not None
    return is_next_launch(run, incident) or (may_follow and _is_the_front_ends_death(incident))


def may_end_a_run(incident: Incident) -> bool:
    return is_a_childs_death(incident) or _is_the_front_ends_death(incident)


def is_routine(run: ParsedRun, incident: Incident) -> bool:
    """Frames are costly to read, and what was logged or has a heading ends no front end."""
    return incident.level is not None or bool(incident.heading and run.is_vllm)


def is_a_childs_death(incident: Incident) -> bool:
    heading = heading_of(incident.heading)
    return heading is not None and heading.reach == "process"


def _is_out_of_place(incident: Incident, run: ParsedRun) -> bool:
    ahead = signed_seconds(run.last_stamp, incident.stamp) if incident.level else None
    if (ahead or 0) > _CLOCKS_APART_SECONDS:
        return True
    origin = origin_of(incident)
    return origin.phase == "serving" and origin.reach in ("process", "loop")


def _was_stopped(run: ParsedRun) -> bool:
    """A server has shut down to its last line, and none of its processes died."""
    is_down = run.ended and run.takes_requests and None not in (run.ready, run.stop)
    return is_down and run.first_death is None


def _is_no_servers_stop(incident: Incident) -> bool:
    """A server that has shut down builds no engine, and runs no script's batch."""
    origin = origin_of(incident)
    if origin.program != "vllm" or origin.at_exit or origin.reach in ("clean-up", "warning"):
        return False
    is_batch = origin.ends_front_end and origin.phase == "serving" and not origin.phase_is_guess
    return origin.builds_engine or is_batch


def _is_the_front_ends_death(incident: Incident) -> bool:
    return incident.level is None and origin_of(incident).ends_front_end


def _is_told_again(run: ParsedRun, incident: Incident) -> bool:
    error = incident.links[-1].message_lines[:1]
    return any(before.links[-1].message_lines[:1] == error for before in run.pinned)


def _has_died_before(run: ParsedRun, incident: Incident) -> bool:
    """A process dies once, although it tells of that both in a record and on stderr."""
    told = (incident.process, incident.level, incident.heading)
    return any((before.process, before.level, before.heading) == told for before in run.pinned)

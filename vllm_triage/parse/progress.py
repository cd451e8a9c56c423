"""Apply a line's cues to a run: its facts, its phase, and whether a new run begins."""

import re
from functools import cache
from typing import Literal, get_args

from vllm_triage import facts, limits
from vllm_triage.model import Phase
from vllm_triage.parse.cues import CUES, ENGINE_CONFIG, Cue
from vllm_triage.parse.restarts import is_of_another_start
from vllm_triage.parse.types import Milestone, ParsedProcess, ParsedRun, Streak, tick
from vllm_triage.read.header import seconds_between
from vllm_triage.read.literals import Literals

PHASE_ORDER: dict[Phase, int] = {phase: index for index, phase in enumerate(get_args(Phase))}
OPENINGS = ("banner", "arguments", "engine")
# These come before a launch's openings, but a child or another program may log them too.
PRELUDES = ("platform", "driver")
_STOPS = ("stop", "http-stop", "signalled")
_FINISHED_BARS = ("Processed prompts: 100%", "Running batch: 100%")
# Ray holds lines back for seconds. A launch that begins later than this after a death is a new one.
_RAY_DELAY_SECONDS = 20
# vLLM repeats its warning every minute.
_HANG_GAP_SECONDS = 130
_LONGEST_IMPORT_SECONDS = 120
_CONFIGURATION_CHARS = 20_000
_BAR_COUNT = r"\| *(\d{1,12}/\d{1,12}) \["

FoundCue = tuple[Cue, dict[str, str]]
# A flood is a start-up with too many lines to parse each.
Attention = Literal["start-up", "flood", "serving"]


@cache
def cues_for(attention: Attention) -> tuple[Cue, ...]:
    if attention == "start-up":
        return CUES
    heard = (cue for cue in CUES if cue.wakes or (cue.phase and attention == "flood"))
    return tuple(cue._replace(literal=cue.rarer_literal or cue.literal) for cue in heard)


@cache
def _literals_for(attention: Attention) -> Literals:
    return Literals(cue.literal for cue in cues_for(attention))


def find_cues(text: str, attention: Attention) -> list[FoundCue]:
    found = []
    for cue in cues_for(attention) if _literals_for(attention).found_in(text) else ():
        if cue.literal in text and (match := re.search(cue.pattern, text[:1_000])):
            found.append((cue, {k: v for k, v in match.groupdict().items() if v is not None}))
    return found


def opens_new_run(run: ParsedRun, cue: Cue, process: ParsedProcess, text: str) -> bool:
    if process.is_forwarded:
        return cue.mark in OPENINGS and _is_new_launch_under_ray(run, cue, process, text)
    if cue.mark in ("platform", "engine") and _awaits_its_engine(run):
        return False
    if cue.mark in PRELUDES:
        return run.ended and process.pid is None
    if cue.mark == "uvicorn":
        # In a container, the next front end has the same pid.
        is_own = process.identity.serves_http and not process.identity.has_siblings
        return is_own and run.ended and not run.openings
    if cue.phase == "weights" and run.start_is_over:
        # A worker that outlived its front end may still finish a bar, but begins none.
        return " 0% " in text
    if cue.mark == "ready" or cue.phase == "weights":
        # Without stdout there is no banner.
        is_next = run.ended and run.ready is not None and not _is_other_app(run, cue, process)
        # On a terminal, an actor's late bar covers its name.
        return is_next and not (cue.phase and run.runs_under_ray)
    if cue.mark not in OPENINGS:
        return False
    identity = process.identity
    if run.phase == cue.phase and _identity_of(text, process, run.last_stamp) in run.identities:
        # Two handlers each write every record.
        return False
    if run.ended or is_of_another_start(run):
        return True
    if identity.has_siblings:
        return False
    if cue.mark == "engine":
        # Data-parallel engines each log it, and so does an engine that a server restarts.
        again = process.opening(cue.mark) in run.openings
        return again or (run.ready is not None and not identity.rank)
    if cue.mark == "arguments" and not (run.is_server or identity.serves_http):
        # A script without a main guard logs its arguments again in the child that it spawns.
        return "engine" in run.openings or run.ready is not None
    later = OPENINGS[OPENINGS.index(cue.mark) :]
    return run.ready is not None or any(opening in run.openings for opening in later)


def _awaits_its_engine(run: ParsedRun) -> bool:
    """A front end that fails to read the settings dies while its engine still imports vLLM."""
    spawned = run.engine_spawned
    if spawned is None or run.ready:
        return False
    return (seconds_between(spawned.stamp, run.last_stamp) or 0) <= _LONGEST_IMPORT_SECONDS


def _is_new_launch_under_ray(run: ParsedRun, cue: Cue, process: ParsedProcess, text: str) -> bool:
    """Siblings each log their own start, and Ray may flush one only after another has failed."""
    if "x across cluster]" in text[-60:]:
        return False
    if process.opening(cue.mark) in run.openings:
        return True
    died = run.first_death.stamp if run.first_death else run.ended_stamp
    return (seconds_between(died, run.last_stamp) or 0) > _RAY_DELAY_SECONDS


def _identity_of(text: str, process: ParsedProcess, stamp: str | None) -> str:
    return f"{stamp} {process.pid} {''.join(text[:200].split())[:100]}"


def _is_other_app(run: ParsedRun, cue: Cue, process: ParsedProcess) -> bool:
    if cue.mark == "http-stop":
        # It names no pid before this line.
        return run.may_be_other_app(process)
    return cue.mark in ("ready", "ended") and run.is_other_app(process)


def apply_cue(
    run: ParsedRun, found: FoundCue, text: str, process: ParsedProcess, here: Milestone
) -> None:
    cue, groups = found
    if cue.mark not in OPENINGS and run.is_other_server(process):
        return
    run.is_vllm |= cue.vllm
    if cue.server:
        mark_server(run)
    run.facts.read(groups, "log")
    if "config: " in text[:200] and "version" in groups:
        config = text[: limits.ARGUMENT_CHARS]
        run.has_cut_arguments |= len(config) < len(text)
        run.choices.configuration = run.choices.configuration or config[:_CONFIGURATION_CHARS]
        for name, pattern in ENGINE_CONFIG.items():
            if facts.BY_NAME[name] not in run.facts and (setting := re.search(pattern, config)):
                run.facts.read({name: setting[1]}, "log")
    if run.phase == "kv-cache":
        _begin_warm_up(run, cue, here)
    if cue.phase not in (None, "http") and run.step_before_app and not run.served_at:
        unmark_ready(run, run.step_before_app)
    if cue.phase:
        advance(run, cue.phase, here)
    elif cue.mark == "ready" and builds_an_embedded_engine(run):
        run.step_before_app = run.phase
    if cue.mark in ("spawned", "engine"):
        run.engine_spawned = here if cue.mark == "spawned" else None
    if cue.mark in OPENINGS:
        _open(run, cue, text, process, here)
    elif not _is_other_app(run, cue, process):
        if _shows_ready(run, cue, process):
            was_ready = run.ready is not None and not run.is_ready_as_script
            mark_ready(run, here)
            run.is_ready_as_script = cue.mark == "loaded" and not (run.answers_http or was_ready)
        _mark(run, cue, text, process, here)


def builds_an_embedded_engine(run: ParsedRun) -> bool:
    """Old releases do not log that they are done, so only the steps before the cache are sure."""
    is_early = PHASE_ORDER[run.phase] < PHASE_ORDER["kv-cache"]
    return is_early and "engine" in run.openings and not run.is_server


def awaits_a_step(run: ParsedRun) -> bool:
    """Whether a trainer's next step would show that vLLM is up, or that it outlived an error."""
    if run.ready is None:
        return _is_told_by_trainer(run)
    return run.alive_at <= run.last_trouble_at


def _is_told_by_trainer(run: ParsedRun) -> bool:
    """Where vLLM logs its phases, they say more than the trainer does."""
    return run.is_vllm and not (run.openings or run.ended)


def _begin_warm_up(run: ParsedRun, cue: Cue, here: Milestone) -> None:
    if cue.mark == "warm-up":
        advance(run, "capture", here)
    elif cue.mark == "warm" or (cue.mark == "loaded" and run.facts.get(facts.ENGINE) == "V1"):
        # Only its end was logged. Allocating the cache is quick, so the time since is warm-up.
        advance(run, "capture", run.phases["kv-cache"])


def _shows_ready(run: ParsedRun, cue: Cue, process: ParsedProcess) -> bool:
    if cue.mark == "loaded":
        # `vllm-rs serve` runs a headless engine behind its own server.
        is_headless = facts.HEADLESS in run.facts and facts.RUST_FRONT_END not in run.facts
        return is_headless or not run.is_server
    if cue.mark == "trained":
        return _is_told_by_trainer(run)
    if cue.mark == "in-use":
        return run.is_vllm and not (run.ended or _checks_its_batch(run))
    if cue.mark in _STOPS:
        # The tail of a log: what shuts down in good order was up. Rust's front end logs a
        # signal at any time.
        return not (run.phases or run.incidents.total or process.identity.is_rust)
    # Workers without an engine log nothing after their graphs.
    has_captured = facts.WORKERS_ONLY in run.facts and facts.GRAPHS_CAPTURED in run.facts
    return cue.mark in ("ready", "batch") or has_captured


def _checks_its_batch(run: ParsedRun) -> bool:
    """From 0.33, `vllm run-batch` reads and checks its requests before it builds the engine."""
    return facts.BATCH_RUNNER in run.facts and run.phase == "config"


def _mark(run: ParsedRun, cue: Cue, text: str, process: ParsedProcess, here: Milestone) -> None:
    run.takes_requests |= cue.mark in ("ready", "http-stop")
    if cue.mark == "uvicorn":
        pids = (run.front_end_pid, run.facts.get(facts.UVICORN_PID))
        run.has_other_app |= process.pid is None and None not in pids and pids[0] != pids[1]
    elif cue.mark == "batch":
        _note_bar(run, text, here)
        run.has_stderr = True
        run.mid_batch = not any(map(text.__contains__, _FINISHED_BARS))
        if not run.mid_batch:
            run.served_at = run.batch_done_at = here.reached_at
    elif cue.mark == "trained" and run.ready:
        _note_bar(run, text, here)
        run.alive_at = run.alive_at if "%|" in text else here.reached_at
    elif cue.mark == "in-use" and run.ready == here:
        run.alive_at = here.reached_at
    elif cue.mark == "recovered":
        run.served_at = here.reached_at
    elif cue.mark == "training" and run.ready:
        _note_steps(run, text)
    elif cue.mark == "captured":
        run.precedes_its_start = True
    else:
        _mark_trouble(run, cue, text, here)


def _mark_trouble(run: ParsedRun, cue: Cue, text: str, here: Milestone) -> None:
    """A hang, a stop or an end."""
    if cue.mark == "hang" and run.ready:
        warnings = run.hang_warnings
        if (seconds_between(warnings.last_stamp, here.stamp) or 0) > _HANG_GAP_SECONDS:
            warnings.count = 0
        warnings.extend(here.line, text, here.stamp)
    elif cue.mark in _STOPS:
        _note_stop(run, cue, here)
    elif cue.mark == "gave-up":
        run.lost_children.extend(here.line, text, here.stamp)
        run.signalled_stop = None
    elif cue.mark == "worker-signal":
        run.worker_signalled_at = here.reached_at
    elif cue.mark == "aborted":
        run.aborted.extend(here.line, text, here.stamp)
    elif cue.mark == "ctrl-c":
        run.ctrl_c_line = here.line
    elif cue.mark == "closing":
        _note_since_work(run, run.closing_lines, text, here)
    elif cue.mark == "unreachable":
        _note_since_work(run, run.failed_probes, text, here)
    elif cue.mark == "ended":
        mark_ended(run, here.line)


def _note_stop(run: ParsedRun, cue: Cue, here: Milestone) -> None:
    is_uvicorns = cue.mark == "http-stop"
    run.http_stopped_alone = is_uvicorns and (run.stop is None or run.http_stopped_alone)
    run.stop = run.stop or here
    if is_uvicorns:
        run.http_stop = run.http_stop or here
    # From 0.18 to 0.22 a busy server logs no signal, but stops before it can miss its workers.
    is_with_workers = (
        is_uvicorns and run.last_incident_at <= run.last_work_at < run.worker_signalled_at
    )
    if (cue.mark == "signalled" or is_with_workers) and not run.launcher_gave_up:
        run.signalled_stop = run.signalled_stop or here


def _note_since_work(run: ParsedRun, lines: Streak, text: str, here: Milestone) -> None:
    if run.last_work_at > lines.last_at:
        # vLLM has outlived those before.
        lines.count = 0
    lines.extend(here.line, text, here.stamp)


def _note_bar(run: ParsedRun, text: str, here: Milestone) -> None:
    """A bar is drawn again after the error that ends its loop, so only moving shows life."""
    found = re.search(_BAR_COUNT, text[:1_000])
    count = found[1] if found else None
    if count is None or count != run.last_bar_count:
        run.alive_at = max(run.alive_at, run.last_bar_at)
    run.last_bar_at, run.last_bar_line, run.last_bar_count = here.reached_at, here.line, count


def _note_steps(run: ParsedRun, text: str) -> None:
    """A trainer may return before it counts its last step."""
    if counts := re.findall(_BAR_COUNT, text[-1_000:]):
        done, total = map(int, counts[-1].split("/"))
        run.has_steps_left = done == 0 or total - done > 1


def milestone(run: ParsedRun, number: int) -> Milestone:
    return Milestone(number, run.last_stamp, tick())


def advance(run: ParsedRun, phase: Phase, here: Milestone) -> None:
    # The graph estimate draws the same progress bars as the real capture.
    early_capture = phase == "capture" and run.phase in ("profile", "graph-estimate")
    if PHASE_ORDER[phase] > PHASE_ORDER[run.phase] and not early_capture:
        run.phase = phase
        run.phases[phase] = here
        run.parse_fully_from(here.line)


def mark_ready(run: ParsedRun, here: Milestone) -> None:
    run.is_ready_as_script = False
    if run.ready is None:
        run.ready = here
        run.ended, run.ended_stamp = False, None
        advance(run, "serving", here)


def mark_server(run: ParsedRun) -> None:
    run.is_server = True
    if run.is_ready_as_script:
        unmark_ready(run)


def unmark_ready(run: ParsedRun, phase: Phase = "http") -> None:
    """Of the engine and the HTTP server, only one is up."""
    run.ready, run.phase = None, phase
    run.is_ready_as_script, run.step_before_app = False, None
    run.phases.pop("serving", None)


def mark_ended(run: ParsedRun, number: int) -> None:
    run.ended, run.ended_stamp = True, run.ended_stamp or run.last_stamp
    run.parse_fully_from(number)


def _open(run: ParsedRun, cue: Cue, text: str, process: ParsedProcess, here: Milestone) -> None:
    run.openings.add(cue.mark or "")
    if process.identity.serves_http and not (process.identity.has_siblings or process.behind_actor):
        run.front_end_pid = process.pid
    if here.stamp and len(run.identities) <= len(OPENINGS):
        run.identities.add(_identity_of(text, process, here.stamp))
    if len(run.openings) < limits.PROCESSES:
        run.openings.add(process.opening(cue.mark))
    if cue.mark == "arguments" and run.launch.logged_arguments is None:
        arguments = text.partition("args: ")[2]
        run.launch.logged_arguments = arguments[: limits.ARGUMENT_CHARS]
        run.has_cut_arguments |= len(arguments) > limits.ARGUMENT_CHARS
        run.is_server |= "'model_tag'" in text
        run.facts.set(facts.HEADLESS, "'headless': True" in text, "log")

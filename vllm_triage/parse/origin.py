"""Read an incident's frames and heading once: whose code it ran, when, and how far it got."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from vllm_triage.model import Phase, Reach
from vllm_triage.parse.frames import Frame, parse_frames
from vllm_triage.parse.landmarks import (
    Landmark,
    calls_engine,
    calls_llm,
    ends_at_a_pipe,
    is_scripts_helper,
    is_shrugged_off,
    is_side_work,
    left_an_event_loop,
    only_observes,
    read_landmarks,
    runs_model,
    sets_up_arguments,
    tears_down,
)
from vllm_triage.parse.roles import Role
from vllm_triage.parse.types import Incident, Origin, Program
from vllm_triage.read.header import CHILD_HEADING


class Heading(NamedTuple):
    """The line before a traceback."""

    pattern: str
    reach: Reach
    phase: Phase | None = None
    role: Role | None = None

    # Frames of the engine's loop or of its process say more than this heading does.
    yields: bool = False
    # Other programs print it too.
    is_generic: bool = False
    builds_engine: bool = False
    # vLLM logs it at a low level, though it has not gone on.
    outranks_level: bool = False


# Hydra, which starts many trainers, prints the last traceback itself, without its top frames.
_ENDS_HYDRA_JOB = "Error executing job with overrides"
# fmt: off
_HEADINGS = (
    Heading(r"Exception ignored|Error in atexit|Error in (?:sys.excepthook|(?:site|user)customize)", "clean-up", is_generic=True),
    # Its chain begins with the error that was being logged.
    Heading(r"--- Logging error", "clean-up", yields=True, is_generic=True),
    Heading(r"\w{0,30}EngineCore\w{0,10} encountered a fatal|Engine background task failed", "process", "serving", "engine"),
    Heading(r"Dumping (?:input data|scheduler (?:output|stats))", "loop", "serving", "engine"),
    Heading(r"EngineCore failed to start", "process", role="engine", builds_engine=True),
    Heading(r"EngineCore hit an exception", "process", role="engine"),
    Heading(r"WorkerProc failed to start", "process", role="worker", builds_engine=True),
    Heading(r"(?:Ray)?WorkerProc failed", "process", role="worker"),
    Heading(CHILD_HEADING, "process", is_generic=True),
    # Ray says so of a task's error that nobody was left to fetch.
    Heading(r"Unhandled error \(suppress with", "process", is_generic=True),
    Heading(_ENDS_HYDRA_JOB, "process", is_generic=True),
    Heading(r"AsyncLLM output_handler failed", "loop", "serving"),
    # With fault tolerance, the engine now waits for somebody to recover it.
    Heading(r"\[FT\] Engine \d+ status -> (?:UNHEALTHY|DEAD)", "logged", "serving", "engine", outranks_level=True),
    # Its message quotes the whole traceback of a child, from the top.
    Heading(r"Error in (?:inspecting|loading) model architecture", "logged"),
    # What vLLM catches as it is imported has no level where it sets up its logging only later.
    Heading(r"Failed to load plugin ", "logged"),
    Heading(r"Module \S{1,200} was found but failed|Platform plugin \S{1,200} failed during|AMD Zen CPU detected but", "warning"),
    # A worker reports these and lives on; whether the engine does depends on the call.
    Heading(r"WorkerProc hit an exception|Exception in worker|Error executing method", "call", role="worker", yields=True),
    Heading(r"Invocation of \w+ method failed", "call", "serving", "engine"),
    Heading(r"Exception in (?:thread|callback)|Task exception was|future: <|handle: <", "background", yields=True, is_generic=True),
    Heading(r"ERROR: +Exception in ASGI", "request", "serving", yields=True, is_generic=True),
    Heading(r"Error in (?:.{0,30}stream generator|preprocessing prompt|extracting tool call|applying chat template)|Error trying to handle streaming tool", "request", "serving", yields=True),
    Heading(r".{0,60}(?:for|pre-processing) request |.{0,30} caught\. Request id", "request", "serving", yields=True, is_generic=True),
    # Another logger's margin.
    Heading(r"\[?W\d{4} \d\d:|.{0,60}\bWARN(?:ING)?\b", "warning", is_generic=True),
)
# The file that logged an error, for where the frames are lost or end too soon.
_LOGGING_FILES = (
    Landmark("", r"(?:serving\w*|\w*_parser|chat_utils|api_router|protocol|backend_\w+|\w*_decoding)\.py", reach="request"),
    Landmark("", r"(?:core|engine|client|(?:async_)?llm_engine|scheduler|dump_input|\w*executor\w*)\.py", role="engine"),
    Landmark("", r"\w*(?:worker|model_runner)\w*\.py", role="worker"),
)
# fmt: on
# A file and its record's first words. These log an error only as they give the engine up, and
# the two of engine V0, whose names other code has too, do so with the exception's `repr`.
_GIVES_UP = r"async_llm(?:_engine)?\.py |(?:engine|client)\.py \w{0,60}(?:Error|Exception)\("
_ANY_HEADING = re.compile("|".join(f"({heading.pattern})" for heading in _HEADINGS))
_VLLM_HEADING = "|".join(heading.pattern for heading in _HEADINGS if not heading.is_generic)
_VLLM_STATEMENT = re.compile(r"\b(?:import|from) vllm\b")
_VLLM_WORDS = re.compile(
    r"EngineCore|Engine core|WorkerProc|named 'vllm|from 'vllm|^vllm\.|api_server\.py: error"
    r"|RPC call to \w+ timed out|\b(?:LLM|LLMEngine|EngineArgs|SamplingParams)\.\w+\(\)"
    r"|validation errors? for (?:Vllm|Speculative)Config"
    # Ray names the class of an actor that died.
    r"|class_name: \w*(?:LLM|[Vv]llm)"
)
_OF_A_RUNNING_ENGINE = (
    r"EngineDeadError|(?:RPC call to (?:execute_model|sample_tokens)|Engine iteration) timed out"
    r"|Call to (?:sleep|wake_up) method failed"
)
_CLIENT_CODE = r"vllm/benchmarks/(?:serve|lib)|benchmark_serving|cli/(?:openai|benchmark/serve)"
_CLIENT_PACKAGES = ("openai", "anthropic", "litellm")
_CLIENT_WORDS = (
    r"(?m)^(?:openai|anthropic|litellm)\.[\w.]+$|^(?:requests|httpx2?|urllib3?|aiohttp)\b.*\n.*"
    r"(?:/v1/(?:chat/|completions|embeddings|models|responses)|/health\b|Connection refused)"
)
_INSTALLER_CODE = (
    r"_in_process\.py$|/build_meta\.py$|(?:^|/)setup\.py$|/pip/_internal/|distutils/core"
)
_INSTALLS_VLLM = r"vllm[\w.-]*/setup\.py|get_vllm_version|--target=_(?:moe_)?C"
_ABORT_AT_EXIT = (
    r"interpreter shutdown|Py_FinalizeEx|state: finalizing|terminate called without an active"
    r"|mutex lock failed|core worker .{0,40}already (?:been )?shutdown"
)
# What a thread that reads from a pipe or a socket raises once that has been closed.
_CHANNEL_CLOSED = r"Bad file descriptor|handle is closed|Context was terminated"
# NumPy prints the whole stack above this error, and then raises another that may be caught.
_ONLY_PRINTED = "AttributeError\n_ARRAY_API not found"
_EXIT_HOOKS = ("_exitfunc", "_run_finalizers", "__del__")
_PROGRAM_START = ("<module>", "<cell", "_run_module_as_main")


def heading_of(text: str) -> Heading | None:
    found = _ANY_HEADING.match(text)
    return _HEADINGS[found.lastindex - 1] if found and found.lastindex else None


def is_vllm_heading(line: str) -> bool:
    heading = heading_of(line)
    return heading is not None and not heading.is_generic


def bare_heading(line: str) -> str:
    """The heading in a line without vLLM's header, which another logging format may have replaced."""
    if found := re.search(_VLLM_HEADING, line):
        return line[found.start() :]
    heading = heading_of(line)
    return line if heading and heading.reach != "warning" else ""


def origin_of(incident: Incident) -> Origin:
    if incident.origin:
        return incident.origin
    origin = _read(incident)
    if incident.tally:
        incident.origin = origin
    return origin


def whole_stack(incident: Incident, frames: Sequence[list[Frame]]) -> list[Frame]:
    """An exception that is raised again has its outer frames in the later link."""
    pairs = list(zip(incident.links, frames, strict=False))
    outer = [stack for link, stack in pairs if link.relation != "nested"]
    inner = [stack for link, stack in pairs if link.relation == "nested"]
    return [frame for stack in (*reversed(outer), *inner) for frame in stack]


def _read(incident: Incident) -> Origin:
    frames = [parse_frames(link.frame_lines) for link in incident.links]
    if incident.form == "native":
        frames = [stack[::-1] for stack in frames]
    stack = whole_stack(incident, frames)
    words = "\n".join(
        line for link in incident.links for line in (link.type or "", *link.message_lines[:3])
    )
    marks = read_landmarks(stack)
    above = "" if _has_anothers_heading(incident, frames) else incident.heading
    heading = heading_of(above) or _lost_heading(incident, stack)
    is_contained = (heading.reach if heading else marks.reach) in ("background", "request")
    if is_contained and not incident.served_at and (build := _engines_build(stack)):
        # An app outlives the thread or request that loads its model, but it then has no vLLM.
        heading, marks = None, build
    place = place_of(incident.where)
    runs_at_exit = bool(stack) and stack[0].function in _EXIT_HOOKS
    is_whole, is_printed = incident.is_whole_traceback, words.startswith(_ONLY_PRINTED)
    is_shrugged = is_whole and is_shrugged_off(stack, is_starting=not incident.after_ready)
    caught_aside = is_printed or (is_whole and is_side_work(stack))
    reach = "clean-up" if runs_at_exit else marks.reach or place.reach
    gave_up = gives_up(incident.where, incident.heading)
    reach = "loop" if reach in (None, "request") and gave_up else reach
    reach = "logged" if is_printed else reach or ("logged" if caught_aside else None)
    from_top = not (is_printed or is_shrugged) and _is_from_top(incident, above, frames, marks)
    program = _program_of(incident, stack, words, from_top)
    phase = (heading and heading.phase) or marks.phase
    is_guess = marks.is_guess and not (heading and heading.phase)
    is_of_serving = not stack and (place.reach or (gave_up and incident.form == "record"))
    if phase is None and (is_of_serving or re.search(_OF_A_RUNNING_ENGINE, words)):
        phase = None if marks.builds_engine else "serving"
    elif incident.form == "launcher" or (from_top and "No module named 'vllm" in words):
        phase = "import" if incident.ends_front_end or from_top else None
    if incident.form == "lone" and re.search(_OF_A_RUNNING_ENGINE, words):
        place = Landmark("", role="engine")
    begins_in_vllm = is_whole and any(frame.is_vllm for frame in frames[-1][:1])
    is_uncaught = from_top or _is_from_excepthook(incident)
    has_gap = any(link.has_gap for link in incident.links)
    role = marks.role or (heading and heading.role) or ("front-end" if from_top else place.role)
    broke_loop = len(frames) > 1 and left_an_event_loop(frames[-2], frames[-1])
    if is_shrugged:
        reached: Reach = "warning"
    elif broke_loop:
        reached = "process"
    else:
        by_frames = marks._replace(reach=reach)
        reached = _reach_of(incident, heading, stack, by_frames, program, is_uncaught)
    return Origin(
        frames,
        program,
        reached,
        role,
        phase,
        phase_is_guess=is_guess,
        names_vllm=_names_vllm(incident, program, stack),
        builds_engine=marks.builds_engine or bool(heading and heading.builds_engine),
        ends_front_end=incident.ends_front_end or (from_top and program == "vllm"),
        in_request="request" in (marks.reach, place.reach),
        at_exit=_is_at_exit(incident, frames),
        may_be_caught=begins_in_vllm
        and not (heading or is_uncaught or marks.reach or marks.builds_engine),
        calls_engine=program == "other" and calls_engine(stack, words, has_gap=has_gap),
        caught_aside=(caught_aside and reach == "logged" and heading is None)
        or bool(heading and heading.reach == "background" and only_observes(stack)),
        runs_model=runs_model(stack),
        broke_event_loop=broke_loop,
    )


def place_of(where: str | None) -> Landmark:
    name = file_of(where)
    return next((row for row in _LOGGING_FILES if name and re.match(row.path, name)), Landmark(""))


def file_of(where: str | None) -> str:
    return (where or "").rpartition("/")[2].partition(":")[0]


def gives_up(where: str | None, text: str) -> bool:
    return re.match(_GIVES_UP, f"{file_of(where)} {text}") is not None


def _has_anothers_heading(incident: Incident, frames: Sequence[list[Frame]]) -> bool:
    """Above a raw traceback, a line may be any program's. No handler's stack begins at the top."""
    heading = None if incident.level else heading_of(incident.heading)
    if heading is None or heading.reach in ("process", "warning"):
        return False
    if heading.reach == "clean-up" and len(frames[-1]) == 1:
        # For an ignored error without frames, Python shows the one that happens to run.
        return False
    return heading.is_generic and _begins_at_the_top(incident, frames)


def _engines_build(stack: Sequence[Frame]) -> Landmark | None:
    """What vLLM's own frames say, if it was imported or called to build an engine."""
    own = [frame for frame in stack if frame.is_vllm]
    if own and own[0].short_path == "vllm/__init__.py":
        return Landmark("", phase="import", builds_engine=True)
    return read_landmarks(own) if read_landmarks(own[:1]).builds_engine else None


def _is_from_top(
    incident: Incident, above: str, frames: Sequence[list[Frame]], marks: Landmark
) -> bool:
    """Nothing caught it: Python printed it as the program ended."""
    if incident.form != "traceback" or incident.level or marks.role:
        return False
    if above:
        return above.startswith(_ENDS_HYDRA_JOB)
    return _begins_at_the_top(incident, frames) and not _is_a_childs_import(incident, frames[-1])


def _is_a_childs_import(incident: Incident, stack: Sequence[Frame]) -> bool:
    """vLLM's children begin in `multiprocessing`, so a library's module has caught this itself."""
    process = incident.process
    is_child = process.pid is not None and process.identity.role in ("engine", "worker")
    is_librarys = any(frame.package and not frame.is_vllm for frame in stack[:1])
    return is_child and is_librarys and not (process.is_forwarded or incident.links[-1].has_gap)


def _begins_at_the_top(incident: Incident, frames: Sequence[list[Frame]]) -> bool:
    # Ray and others quote the remote traceback inside the message.
    link, stack = [
        p for p in zip(incident.links, frames, strict=True) if p[0].relation != "nested"
    ][-1]
    return link.type is not None and bool(stack) and stack[0].function.startswith(_PROGRAM_START)


def _is_at_exit(incident: Incident, frames: Sequence[list[Frame]]) -> bool:
    if incident.form == "native":
        return _mentions(incident, _ABORT_AT_EXIT)
    if _ends_a_thread_at_a_closed_channel(incident, frames[-1]):
        return True
    first, *later = incident.links
    if later and first.type == "SystemExit" and not any(first.message_lines):
        # A signal's handler raised it, so the later links are of the way out.
        return True
    pairs = zip(incident.links, frames, strict=True)
    raised = [stack for link, stack in pairs if link.type != "SystemExit"]
    return bool(raised) and all(map(tears_down, raised))


def _ends_a_thread_at_a_closed_channel(incident: Incident, stack: Sequence[Frame]) -> bool:
    if not incident.heading.startswith("Exception in thread"):
        return False
    # A pipe that is closed in the middle of a read has None for its handle.
    lost_its_handle = incident.links[-1].type == "TypeError" and ends_at_a_pipe(stack)
    return lost_its_handle or _mentions(incident, _CHANNEL_CLOSED)


def _lost_heading(incident: Incident, stack: Sequence[Frame]) -> Heading | None:
    ends_thread = bool(stack) and stack[0].path.endswith("/threading.py")
    return (
        heading_of("Exception in thread") if ends_thread and incident.form == "traceback" else None
    )


def _program_of(incident: Incident, stack: Sequence[Frame], words: str, from_top: bool) -> Program:
    if incident.form == "build":
        return "installer"
    if incident.level is not None or incident.form == "exit" or is_vllm_heading(incident.heading):
        return "vllm"
    # Every `vllm` command imports the clients, and sets up their arguments.
    called = (frame for frame in stack if not frame.statement.startswith(("import ", "from ")))
    if any(re.search(_CLIENT_CODE, f.path) for f in called) and not sets_up_arguments(stack):
        return "client"
    if any(f.is_vllm or f.path.endswith("/bin/vllm") for f in stack):
        return "vllm"
    if any(re.search(_INSTALLER_CODE, frame.path) for frame in stack):
        return "installer"
    if any(_VLLM_STATEMENT.search(frame.statement) for frame in stack):
        return "vllm"
    if re.search(_CLIENT_WORDS, words[:5_000]) or any(f.package in _CLIENT_PACKAGES for f in stack):
        return "client"
    is_named = incident.form == "launcher" or incident.ends_front_end
    if _VLLM_WORDS.search(words) or (is_named and "vllm" in words):
        return "vllm"
    if incident.form == "native" and is_scripts_helper(stack):
        return "other"
    has_own_code = any(frame.is_users for frame in stack)
    return "other" if incident.form == "traceback" and (from_top or has_own_code) else "unknown"


def _names_vllm(incident: Incident, program: Program, stack: Sequence[Frame]) -> bool:
    if program == "installer":
        return _mentions(incident, _INSTALLS_VLLM)
    # A library that wraps vLLM may hide its frames, but names its own code after it.
    names = (
        f"{frame.path.rpartition('/')[2]} {frame.function}" for frame in stack if frame.package
    )
    return program == "vllm" or any(f.is_vllm for f in stack) or "vllm" in " ".join(names).lower()


def _reach_of(
    incident: Incident,
    heading: Heading | None,
    stack: Sequence[Frame],
    marks: Landmark,
    program: Program,
    is_uncaught: bool,
) -> Reach:
    if incident.form not in ("traceback", "lone", "record"):
        return "process"
    is_low = incident.level in ("DEBUG", "INFO", "WARNING")
    is_played_down = is_low or (heading and heading.reach == "warning")
    if is_played_down and incident.is_whole_traceback and _app_caught_it(stack, marks):
        return "logged"
    if is_low and not (heading and heading.outranks_level):
        return "warning"
    if heading and heading.reach == "background" and marks.role in ("engine", "worker"):
        # Without the threads that pass its requests and results, the engine only waits.
        return "loop"
    if heading and heading.reach == "background" and calls_llm(stack):
        # The thread was the script's way to its results.
        return "loop" if marks.reach == "loop" else "logged"
    is_engines_end = marks.reach == "process" and marks.role in ("engine", "worker")
    if heading and not (heading.yields and (marks.reach == "loop" or is_engines_end)):
        return heading.reach
    if is_uncaught:
        return "process"
    if marks.reach:
        return marks.reach
    is_raw = incident.form == "traceback" and incident.level is None
    return "process" if is_raw and program == "vllm" else "logged"


def _app_caught_it(stack: Sequence[Frame], marks: Landmark) -> bool:
    """It broke the engine's step or its build, at whatever level the app then logs it."""
    is_grave = marks.reach == "loop" or marks.builds_engine
    return is_grave and bool(stack) and not stack[0].is_vllm


def _is_from_excepthook(incident: Incident) -> bool:
    """torch labels an uncaught error with its rank. `torchrun --tee` may label every line so."""
    process = incident.process
    is_raw = incident.level is None and not incident.heading
    return is_raw and process.identity.is_rank_label and not process.spoke


def _mentions(incident: Incident, pattern: str) -> bool:
    lines = (line for link in incident.links for line in (*link.message_lines, *link.frame_lines))
    return re.search(pattern, "\n".join(lines)) is not None

"""Lines with which vLLM, Python or native code tell of a failure, without a traceback."""

import re
from typing import Literal, NamedTuple

from vllm_triage.parse.aborts import ABORTS
from vllm_triage.parse.types import IncidentForm
from vllm_triage.read.literals import Literals


class Death(NamedTuple):
    literals: tuple[str, ...]
    # Searched in the line; the incident's text starts where it matches.
    pattern: str
    form: IncidentForm
    ends_front_end: bool = False
    # The HTTP server that says it, which may be another program's.
    teller: Literal["uvicorn", "flask"] | None = None


# A logging format of the user's own puts its margin before vLLM's words.
_AFTER_ANY_LOGGER = r"(?:^|(?<=[-:|\]] )(?<!Error: )(?<!Exception: ))"
# What each generation of the front end says once its engine is dead.
ENGINE_IS_DEAD = (
    "EngineCore encountered an issue",
    "Engine loop is not running",
    "Engine loop has died",
    "Background loop has errored",
    "Background loop is stopped",
    "Task finished unexpectedly. This",
    "Got Unhealthy response from RPC",
)
_DEATHS = (
    Death(
        (": error: ",),
        r"^(?:vllm(?! bench serve| chat| complete)(?: [\w-]+){0,2}"
        r"|(?:api_server|main|__main__|run_batch|serve)\.py"
        r"|python[\d.]* -m vllm[\w.]*): error: ",
        "launcher",
        ends_front_end=True,
    ),
    Death(
        (
            *(
                "finding module spec",
                "No module named vllm",
                "vllm: command not",
                "vllm: not found",
            ),
            *("vllm: No such file", "not found: vllm", "failed to run command", "Failed to spawn"),
            *("bad interpreter", "vllm: cannot execute"),
        ),
        r"^(?:\S*python[\d.]*(?:\.exe)?: (?:Error while finding module specification for 'vllm"
        r"|No module named vllm)"
        r"|.{0,200}(?:(?<![\w.-])vllm: (?:command not found|not found|No such file"
        r"|\S+ bad interpreter|cannot execute: required file)"
        r"|command not found: vllm$|failed to run command .vllm.: "
        r"|Failed to spawn: .?vllm.?$))",
        "launcher",
        ends_front_end=True,
    ),
    *(Death(abort.literals, abort.pattern, "native") for abort in ABORTS),
    # A script that catches the wrapper may log only its text.
    Death(
        ("Engine core initialization failed",),
        r"(?<!Error: )Engine core initialization failed",
        "notice",
    ),
    Death(
        ("Application startup failed",),
        r"^ERROR: +Application startup failed",
        "notice",
        ends_front_end=True,
        teller="uvicorn",
    ),
    Death(
        ENGINE_IS_DEAD,
        r"^(?!\S+(?:Error|Exception): |[{ ]|data: |E )"
        rf".{{0,200}}?(?<!\wError: )(?:{'|'.join(ENGINE_IS_DEAD)})",
        "notice",
    ),
    Death(
        ("A worker died or was killed", "has been marked dead"),
        r"(?:^\(raylet\) |(?<= -- ))"
        r"(?:A worker died or was killed|The node with .{1,300} has been marked dead)",
        "notice",
    ),
    Death(("process failed with error: ",), r"^process failed with error: ", "exit"),
    Death(
        ("not implemented in Rust frontend yet",),
        r"^(?:The following arguments are|error: invalid value .{1,300}: argument is) not implem",
        "exit",
    ),
    # The Rust front end has lost its engine, and does not look for it again.
    Death(("output dispatcher exiting",), r"^output dispatcher exiting with error", "notice"),
    Death(("signal from EngineCore failed",), r"^vLLM shutdown signal from EngineCore", "notice"),
    Death(("Engine iteration timed out",), r"Engine iteration timed out\. This", "notice"),
    Death(
        ("is in use by another program",),
        r"^Port \d+ is in use by another",
        "launcher",
        teller="flask",
    ),
    Death(
        ("attempting to bind",),
        r"^ERROR: +\[Errno \d+\] error while attempting",
        "launcher",
        teller="uvicorn",
    ),
    Death(
        (
            *("exited unexpectedly", " died", "fatal signal", "got SIGQUIT"),
            *("is already dead", "Engine has failed"),
        ),
        rf"{_AFTER_ANY_LOGGER}(?:"
        r"(?:Worker proc|RayWorkerProc|Engine core proc).{0,100} died unexpectedly"
        r"|\[shutdown\] MPClient: engine core exited unexpectedly|Worker \S+ pid \d+ died"
        r"|Process \S+ \(PID: \d+\) died|(?:RuntimeError\(')?Engine process \(pid \d+\) died"
        r"|(?:\w+ got|Got) (?:fatal signal|SIGQUIT)"
        r"|(?:MQ|Async)LLMEngine (?:is already dead|has failed))",
        "notice",
    ),
)
# The Rust front end's first releases print their error as any program might.
_BARE_EXIT = Death(("Error: ",), "", "exit")
_OF_DEATHS = tuple(literal for death in _DEATHS for literal in death.literals)
_ANY_DEATH = Literals(_OF_DEATHS)
# vLLM logs these beside a fatal error, at a low level. They count only where the error is missing.
_OMENS = ("of failed execution", "failed (engine dead)")
_OMEN = r"(?:Writing input|Failed to pickle inputs) of failed execution|Request \S+ failed \(engine"
DEATH_LITERALS = (*_OF_DEATHS, *_OMENS)


def is_omen(text: str) -> bool:
    return text.startswith(("Writing", "Failed", "Request")) and re.match(_OMEN, text) is not None


def find_death(text: str, *, starts_rust: bool = False) -> tuple[Death, str] | None:
    if starts_rust and text.startswith(_BARE_EXIT.literals):
        return _BARE_EXIT, text
    for death in _DEATHS if _ANY_DEATH.found_in(text) else ():
        possible = any(map(text.__contains__, death.literals))
        if possible and (found := re.search(death.pattern, text[:2_000])):
            return death, text[found.start() :]
    return None

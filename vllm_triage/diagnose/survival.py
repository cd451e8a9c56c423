"""What one failure says about whether its run lived. The rules read its record and nothing else."""

from vllm_triage.classify.record import OF_THE_DEVICE, Record
from vllm_triage.diagnose.rules import Rule
from vllm_triage.model import Fate

SurvivalRule = Rule[Record, Fate]
# A trainer and its engine share the device, the memory and their processes.
_OF_THE_HOST = (*OF_THE_DEVICE, "host-memory", "peer-lost", "child-killed", "collective")


def _is_bare(record: Record) -> bool:
    """An exception without a telling frame, between a server's lines."""
    return record.in_server and (record.owner, record.reach) == ("unknown", "logged")


def _is_the_engines(record: Record) -> bool:
    """Where no prefix says so, the device or the code that raised it may."""
    place = record.site and record.site.place
    by_frames = bool(place and place.of_engine) and record.reach == "logged"
    return record.owner in ("engine", "worker") or record.kind.name in OF_THE_DEVICE or by_frames


def _ended_the_host(record: Record) -> bool:
    """Without its first lines, nothing shows that a traceback was the script's last."""
    if record.sequel == "silence" and record.reach == "logged":
        return record.kind.name in (*OF_THE_DEVICE, "host-memory")
    return record.sequel == "died" and record.kind.name in _OF_THE_HOST


def _is_only_side_work(record: Record) -> bool:
    is_quiet = record.moment == "serving" and record.sequel in ("silence", "stopped")
    return record.is_side_work and is_quiet and record.kind.name not in OF_THE_DEVICE


def _stops_serving(record: Record) -> bool:
    """Whatever broke a server's loop, it stays broken."""
    return record.in_server and (record.moment, record.reach) == ("serving", "loop")


def _is_unanswered_traceback(record: Record) -> bool:
    """A worker lives on after a call that failed, but not after one that nothing reported."""
    is_workers = record.owner == "worker" and record.reach == "logged"
    return record.site is not None and (record.owner == "engine" or is_workers)


def _may_be_fatal(record: Record) -> bool:
    """An engine that dies hands its error to the requests that are open."""
    is_unanswered = record.sequel in ("silence", "died") and record.reach == "request"
    return record.tells_of_death or (is_unanswered and record.kind.name in OF_THE_DEVICE)


SURVIVAL: tuple[SurvivalRule, ...] = (
    Rule(
        "another-program",
        lambda r: r.owner in ("other", "client"),
        "aside",
        "It is a client's or another server's, which only shares the log.",
    ),
    Rule(
        "ruined-before-clean-up",
        lambda r: r.reach == "clean-up" and r.ruins_device and r.sequel in ("silence", "died"),
        "last-word",
        "Python ignored it, but it shows that an earlier error had ruined the device's context.",
    ),
    Rule(
        "clean-up",
        lambda r: r.reach == "clean-up",
        "harmless",
        "Python ignored it while it cleaned up or logged.",
    ),
    Rule(
        "only-a-warning",
        lambda r: r.reach == "warning" and not r.tells_of_death,
        "harmless",
        "It was caught, and logged as a warning or less.",
    ),
    Rule(
        "stop-and-death",
        lambda r: r.moment == "stopping" and r.sequel == "died" and not r.is_interruption,
        "suspect",
        "It looks like part of a shutdown, but the run ended badly.",
    ),
    Rule(
        "part-of-a-stop",
        lambda r: r.moment == "stopping" or (r.moment == "serving" and r.is_interruption),
        "harmless",
        "The run was being stopped, or its script had finished.",
    ),
    Rule(
        "one-request",
        lambda r: r.moment == "serving" and r.reach == "request" and not _may_be_fatal(r),
        "request",
        "It was raised in one request, which says nothing about the engine.",
    ),
    Rule(
        "known-harmless",
        lambda r: r.is_known_harmless and not _may_be_fatal(r),
        "harmless",
        "A signature knows that vLLM goes on after it.",
    ),
    Rule(
        "only-a-remark",
        lambda r: r.voice == "remark" and r.reach != "loop",
        "request",
        "vLLM logged it as an error, but raised nothing.",
    ),
    Rule(
        "start-went-on",
        lambda r: r.moment == "starting" and r.sequel == "went-on",
        "survived",
        "The start-up visibly went on after it.",
    ),
    Rule(
        "host-of-the-engine",
        lambda r: (
            r.moment == "serving" and r.owner == "script" and _ended_the_host(r) and not r.in_server
        ),
        "last-word",
        "It ended the script that embeds the engine, and concerns what the two share.",
    ),
    Rule(
        "script-in-a-call",
        lambda r: (
            (r.moment, r.owner) == ("serving", "script")
            and r.in_engine_call
            and r.sequel in ("silence", "died")
            and not r.in_server
        ),
        "last-word",
        "It ended the script in a call to vLLM, or in the middle of a batch.",
    ),
    Rule(
        "script-error",
        lambda r: r.moment == "serving" and r.owner == "script" and not r.tells_of_death,
        "aside",
        "vLLM was up, and none of its code is on the stack.",
    ),
    Rule(
        "served-on",
        lambda r: r.sequel == "went-on" and r.voice == "cause" and (r.is_vllms or _is_bare(r)),
        "request",
        "vLLM lived on after it, so at most some work failed.",
    ),
    Rule("went-on", lambda r: r.sequel == "went-on", "survived", "vLLM lived on after it."),
    Rule(
        "notice-of-a-death",
        lambda r: r.tells_of_death,
        "death",
        "It is logged only when a process has died.",
    ),
    Rule(
        "ended-its-process",
        lambda r: r.reach == "process",
        "death",
        "Nothing caught it short of the end of its process.",
    ),
    Rule(
        "only-an-echo",
        lambda r: (
            r.voice == "echo" and r.reach not in ("call", "request") and not _stops_serving(r)
        ),
        "suspect",
        "It follows from something else, and a reader that went away causes it too.",
    ),
    Rule(
        "broke-the-engine",
        lambda r: r.is_final,
        "death",
        "It broke the engine's step or its start, and the engine does not recover from that.",
    ),
    Rule(
        "thread-of-a-start",
        lambda r: r.moment == "starting" and r.reach == "background",
        "suspect",
        "A thread or task died, which its process need not notice.",
    ),
    Rule(
        "early-request",
        lambda r: (r.moment, r.reach, r.owner) == ("starting", "request", "script"),
        "suspect",
        "An app failed one request while its engine was loading.",
    ),
    Rule(
        "start-ended-there",
        lambda r: r.moment == "starting",
        "death",
        "The start-up shows no progress after it.",
    ),
    Rule(
        "then-it-died",
        lambda r: r.sequel == "died" and (r.is_vllms or _is_the_engines(r)),
        "last-word",
        "The run ended soon after it, with no work in between.",
    ),
    Rule(
        "failed-call",
        lambda r: (
            r.reach == "call"
            and r.owner != "worker"
            and r.kind.name != "device-error"
            and (r.in_server or r.kind.name != "out-of-memory")
        ),
        "request",
        "The engine caught it, and answered the call with an error.",
    ),
    Rule(
        "side-work",
        lambda r: _is_only_side_work(r) and r.is_vllms,
        "request",
        "A connector or a library caught it, outside the engine's step.",
    ),
    Rule(
        "library-error",
        _is_only_side_work,
        "aside",
        "A library caught it, and none of vLLM's code is on the stack.",
    ),
    Rule(
        "engine-fell-silent",
        lambda r: r.sequel == "silence" and _is_the_engines(r),
        "last-word",
        "It is an error of the engine or its device, and nothing shows that it went on.",
    ),
    Rule(
        "engine-silent-until-stop",
        lambda r: r.sequel == "stopped" and r.in_server and _is_unanswered_traceback(r),
        "last-word",
        "It is a traceback of the engine or a worker, and the server did no work before the stop.",
    ),
    Rule(
        "script-fell-silent",
        lambda r: r.sequel in ("silence", "died") and not r.in_server and r.reach != "background",
        "last-word",
        "A script has no request that could fail alone, and nothing shows that it went on.",
    ),
    Rule(
        "unplaced-last-word",
        lambda r: r.sequel in ("silence", "died") and r.voice == "cause" and _is_bare(r),
        "last-word",
        "Nothing ties it to one request, and nothing shows that the server went on.",
    ),
    Rule(
        "front-end-error",
        lambda r: r.voice == "cause" and (r.is_vllms or _is_bare(r)),
        "request",
        "It was caught outside the engine, and the server shows no sign of dying.",
    ),
    Rule("not-vllms", lambda r: True, "aside", "Nothing ties it to vLLM's engine."),
)

"""What a process's name says about it. Nothing else looks at names."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

# guest: a named process that is not vLLM's own, such as a trainer's Ray actor.
# unnamed: lines without a prefix, whoever wrote them.
Role = Literal["front-end", "engine", "worker", "guest", "unnamed"]

UNPREFIXED = "main"
# How the lines of a sole front end begin.
FRONT_END_PREFIX = "(APIServer pid="
# Stand-ins, for output whose author shows only in its frames or not at all.
STAND_INS: dict[Role, str] = {"engine": "EngineCore", "worker": "Worker"}
CHILD_PROCESS = "child process"
UNKNOWN_PROCESS = "unknown process"


class Identity(NamedTuple):
    role: Role
    # Only vLLM gives a process this name.
    is_vllm: bool = False
    serves_http: bool = False
    # Its siblings each log what otherwise opens a launch.
    has_siblings: bool = False
    # Ray passes its lines on, late and out of order.
    is_forwarded: bool = False
    # Only torch's `[rank0]:` names it, which the same process leaves out of other lines.
    is_rank_label: bool = False
    is_rust: bool = False
    rank: int | None = None

    @property
    def is_sole_front_end(self) -> bool:
        """Two of these are two servers."""
        return self.serves_http and not (self.has_siblings or self.is_rust)


_NAMES = (
    (r"APIServer$", Identity("front-end", True, serves_http=True)),
    (r"APIServer|ApiServer_", Identity("front-end", True, serves_http=True, has_siblings=True)),
    (r"RustFrontend", Identity("front-end", True, serves_http=True, is_rust=True)),
    (r"MainProcess", Identity("front-end")),
    (r"\w*EngineCoreActor", Identity("engine", True, has_siblings=True, is_forwarded=True)),
    (r"EngineCore\D*(?P<rank>\d+)?", Identity("engine", True)),
    (r"RayWorker[WPV]", Identity("worker", True, is_forwarded=True)),
    (r"(?:Worker_TP|VllmWorker rank=|VllmWorker TP)(?P<rank>\d+)(?:_EP\d+)?$", Identity("worker", True)),
    (r"VllmWorker|Worker_[A-Z]", Identity("worker", True)),
    (r"Worker$", Identity("worker")),
    (r"rank \d+$", Identity("unnamed", is_rank_label=True)),
    (rf"(?:{UNPREFIXED}|{CHILD_PROCESS}|{UNKNOWN_PROCESS}|others)$", Identity("unnamed")),
    (r"SpawnProcess|ForkProcess|Process-\d|Rust|DPSupervisor|\w*Coordinator", Identity("guest")),
    (r"(?i)\w*vllm", Identity("guest", True, is_forwarded=True)),
)  # fmt: skip
# From 0.18, a lone engine is "EngineCore" and its workers begin with "Worker".
_BEFORE_0_18 = r"APIServer$|EngineCore_(?:DP)?0$|VllmWorker"
_RAY_ACTOR = Identity("guest", is_forwarded=True)


@lru_cache(maxsize=2_048)
def identify(name: str) -> Identity:
    for pattern, identity in _NAMES:
        if found := re.match(pattern, name):
            rank = found.groupdict().get("rank")
            return identity._replace(rank=int(rank)) if rank else identity
    return _RAY_ACTOR


def may_be_before_0_18(name: str) -> bool:
    """False for any name that a later server of one engine gives."""
    return re.match(_BEFORE_0_18, name) is not None

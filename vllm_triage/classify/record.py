"""The record of one failure: what, where, during what, whose, and then what."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from vllm_triage.classify.chain import Chain
from vllm_triage.classify.sites import Site
from vllm_triage.library.features import Feature
from vllm_triage.library.tables import Kind
from vllm_triage.model import Moment, Owner, Phase, Reach, Sequel
from vllm_triage.parse.types import Incident, ParsedProcess, ParsedRun

# cause: it says something of its own. echo: it only follows from another failure.
# cut: the log ends before its exception. remark: an error line that holds no exception.
Voice = Literal["cause", "echo", "cut", "remark"]

VLLM_OWNERS: tuple[Owner, ...] = ("front-end", "engine", "worker", "vllm")
# A device's error stays with its process: every later kernel fails too.
OF_THE_DEVICE = ("device-error", "out-of-memory")


class Record(NamedTuple):
    kind: Kind
    site: Site | None
    features: Iterable[Feature]
    phase: Phase
    owner: Owner
    sequel: Sequel
    moment: Moment
    reach: Reach
    voice: Voice
    # One of its links is logged only when a process has died.
    tells_of_death: bool
    # A signature knows it as noise or as the failure of one request, and it ended nothing.
    is_known_harmless: bool
    # After it, the device fails every call of the process.
    ruins_device: bool
    # Its run answers HTTP requests, any of which can fail alone.
    in_server: bool
    # A script raised it while vLLM worked for it, although no frame of vLLM's shows.
    in_engine_call: bool
    # A connector or a library beside the engine caught it.
    is_side_work: bool

    @property
    def is_vllms(self) -> bool:
        return self.owner in VLLM_OWNERS

    @property
    def is_interruption(self) -> bool:
        return self.kind.name == "interruption"

    @property
    def is_final(self) -> bool:
        """What logged it does not go on. During start-up, neither does a failed call."""
        return self.reach in ("process", "loop") or (self.reach, self.moment) == (
            "call",
            "starting",
        )


@dataclass(slots=True, eq=False, repr=False)
class Failure:
    incident: Incident
    part: ParsedRun
    process: ParsedProcess
    chain: Chain
    record: Record

    @property
    def is_bare_echo(self) -> bool:
        """It does not even quote the error that it follows from."""
        return self.record.voice == "echo" and not self.chain.carried_text

    @property
    def ends_script(self) -> bool:
        return self.record.owner in ("script", "client") and self.record.reach == "process"

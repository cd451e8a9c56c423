"""Gather what the parts of a run say about software, machine and launch."""

import re
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING, Any

from vllm_triage import facts
from vllm_triage.advice.calculators.budget import read_shortage
from vllm_triage.classify.cache_mode import add_cache_mode
from vllm_triage.classify.dating import candidates_for, release_of
from vllm_triage.classify.machine_facts import add_machine_facts
from vllm_triage.facts import Fact, Facts
from vllm_triage.knowledge.hardware import capability_of
from vllm_triage.knowledge.releases import Release, resolve
from vllm_triage.launch import Launch, build_launch
from vllm_triage.launch.options import as_flag
from vllm_triage.library.situation import Situation
from vllm_triage.machine.types import Machine, Model, Packages
from vllm_triage.parse.cues import ERROR_CUES
from vllm_triage.parse.launch_evidence import LaunchEvidence
from vllm_triage.parse.surroundings import Surroundings
from vllm_triage.parse.types import ParsedRun

if TYPE_CHECKING:
    from vllm_triage.machine.inspector import Inspector

_PARALLEL_SIZES = (
    facts.TENSOR_PARALLEL_SIZE,
    facts.PIPELINE_PARALLEL_SIZE,
    facts.DATA_PARALLEL_SIZE,
)
# Each has a flag of its own name.
_SETTINGS = (
    *(facts.QUANTIZATION, facts.DTYPE, facts.KV_CACHE_DTYPE),
    *(facts.MAX_MODEL_LEN, facts.MAX_NUM_BATCHED_TOKENS, *_PARALLEL_SIZES),
)
_PLATFORMS = {name: name for name in ("cuda", "rocm", "cpu", "xpu", "tpu", "hpu", "neuron")} | {
    "ascend": "npu"
}
_OF_THE_MACHINE: Sequence[Fact[Any]] = (
    *(facts.PLATFORM, facts.GPU_NAME, facts.CAPABILITY, facts.GPU_TOTAL_GIB),
    *(facts.DRIVER_VERSION, facts.DRIVER_CUDA, facts.PYTHON_VERSION),
)
_FIRST_WITHOUT_V0 = (0, 11, 0)


def situation_of(
    parts: Sequence[ParsedRun], surroundings: Surroundings, inspector: "Inspector | None" = None
) -> tuple[Situation, Facts]:
    known = Facts(*(part.facts for part in parts), _facts_in_errors(parts), surroundings.facts)
    machine = pasted_machine(surroundings, known)
    known.fill(facts.VERSION, machine.packages and machine.packages.versions.get("vllm"), "paste")
    release = release_of(parts, known)
    evidence = _launch_evidence(parts, known, surroundings)
    launch = build_launch(evidence, release)
    if inspector:
        installed = None if launch.container else inspector.version()
        if installed and facts.VERSION not in known and _may_be(installed, release, known):
            release = resolve(installed)
            launch = build_launch(evidence, release)
        launch, files = inspector.with_config(launch, release)
        machine = _with_pasted(inspector.look(launch, files), machine)
        known.set(facts.HUNG, inspector.saw_hang, "machine")
    candidates = candidates_for(release, known)
    _add_launch(known, launch, candidates[0])
    _add_surroundings(known)
    add_machine_facts(known, launch, machine)
    add_cache_mode(known, launch, candidates)
    wrapped = bool(evidence.argv)
    known.set(facts.WRAPPED, wrapped, "launch")
    known.set(facts.ORCHESTRATOR, evidence.orchestrator, "inferred")
    known.set(facts.OFFLINE, evidence.offline, "inferred")
    if not wrapped:
        is_stdout = all(part.has_records and not part.has_stderr for part in parts)
        known.set(facts.STDOUT_ONLY, is_stdout, "inferred")
        known.set(facts.STDERR_ONLY, not any(part.has_records for part in parts), "inferred")
    return Situation(release, launch, known.values(), machine=machine), known


def situation_before_start(
    release: Release, launch: Launch, machine: Machine, logged: Facts | None = None
) -> Situation:
    """Of a launch that no log tells of. `logged` is what an earlier start showed of the machine."""
    known = Facts()
    for fact in _OF_THE_MACHINE if logged else ():
        known.set(fact, logged.get(fact) if logged else None, "log")
    known.fill(facts.VERSION, release.name if release.known else None, "machine")
    known.set(facts.ORCHESTRATOR, launch.orchestrator, "launch")
    known.set(facts.OFFLINE, launch.offline, "launch")
    _add_launch(known, launch, release)
    add_machine_facts(known, launch, machine)
    add_cache_mode(known, launch, [release])
    return Situation(release, launch, known.values(), machine=machine)


def pasted_machine(surroundings: Surroundings, known: Facts) -> Machine:
    pastes = surroundings.pastes
    # It may be a drafter's or an adapter's.
    logged, config = known.get(facts.ARCHITECTURE), pastes.config
    is_own = config and (logged is None or logged in str(config.get("architectures")))
    return Machine(
        packages=Packages(pastes.packages) if pastes.packages else None,
        model=Model(config=config) if is_own else None,
    )


def _with_pasted(seen: Machine, pasted: Machine) -> Machine:
    return seen._replace(
        packages=seen.packages or pasted.packages, model=seen.model or pasted.model
    )


def _may_be(installed: str, release: Release, known: Facts) -> bool:
    """Whether the frames leave it open that the log is the installed release's."""
    return not release.known or resolve(installed) in candidates_for(release, known)


def _add_launch(known: Facts, launch: Launch, oldest: Release) -> None:
    flags = launch.flags
    for fact in _SETTINGS:
        if fact not in known and flags.get(as_flag(fact.name)) not in (None, "auto"):
            known.read({fact.name: flags[as_flag(fact.name)]}, "launch")
    if launch.known or facts.ENGINE in known:
        for size in _PARALLEL_SIZES:
            known.fill(size, 1, "inferred")
        known.set(facts.GPU_COUNT, prod(known.get(s) or 1 for s in _PARALLEL_SIZES), "inferred")
    known.fill(facts.MODEL, launch.model, "launch")
    known.fill(facts.ENFORCE_EAGER, "--enforce-eager" in flags, "launch")
    known.fill(facts.SPECULATIVE, "--speculative-config" in flags, "launch")
    known.fill(facts.ENGINE, "V0" if facts.IN_V0 in known else None, "inferred")
    known.fill(facts.ENGINE, "V1" if oldest.number >= _FIRST_WITHOUT_V0 else None, "inferred")


def _add_surroundings(known: Facts) -> None:
    hinted = next((name for name, signs in facts.PLATFORM_SIGNS.items() if signs in known), None)
    named = _PLATFORMS.get(known.get(facts.NAMED_PLATFORM) or "")
    # The device comes last, since ROCm's is called cuda too.
    known.set(facts.PLATFORM, named or hinted or known.get(facts.DEVICE), "log")
    if total_mib := known.get(facts.GPU_TOTAL_MIB):
        known.fill(facts.GPU_TOTAL_GIB, round(total_mib / 1024, 2), "paste")
    total, without_graphs = known.get(facts.GPU_TOTAL_GIB), known.get(facts.SHARE_WITHOUT_GRAPHS)
    if total and without_graphs and (share := known.get(facts.UTILIZATION)):
        known.fill(facts.GRAPH_ESTIMATE_GIB, round((share - without_graphs) * total, 2), "inferred")
    known.fill(facts.CAPABILITY, capability_of(known.get(facts.GPU_NAME) or ""), "inferred")


def _launch_evidence(
    parts: Sequence[ParsedRun], known: Facts, surroundings: Surroundings
) -> LaunchEvidence:
    launches = [part.launch for part in parts]
    richest = max(launches, key=lambda e: (bool(e.argv), bool(e.logged_arguments), bool(e.pasted)))
    is_server = facts.IN_SERVER in known or any(part.is_server for part in parts)
    in_script = facts.IN_SCRIPT in known or any("arguments" in part.openings for part in parts)
    chose_rust = facts.RUST_FRONT_END in known and facts.RUST_IS_REQUIRED not in known
    orchestrators = (*(launch.orchestrator for launch in launches), surroundings.orchestrator)
    return replace(
        richest,
        model=known.get(facts.MODEL),
        version=known.get(facts.VERSION),
        parallel_sizes={as_flag(s.name): n for s in _PARALLEL_SIZES if (n := known.get(s))},
        implied_variables={"VLLM_USE_RUST_FRONTEND": "1"} if chose_rust else {},
        offline=not is_server and (in_script or any("engine" in p.openings for p in parts)),
        orchestrator=next(filter(None, orchestrators), None),
    )


def _facts_in_errors(parts: Sequence[ParsedRun]) -> Facts:
    links = [link for part in parts for i in part.all_incidents()[:12] for link in i.links]
    text = "\n".join(
        line for link in links for line in (*link.frame_lines[:100], *link.message_lines[:3])
    )
    known = Facts()
    if "total capac" in text:
        total = read_shortage(text[max(text.index("total capac") - 30, 0) :][:300]).total
        known.set(facts.GPU_TOTAL_GIB, total, "log")
    for cue in ERROR_CUES:
        if cue.literal in text and (found := re.search(cue.pattern, text)):
            known.read(found.groupdict(), "log")
    return known

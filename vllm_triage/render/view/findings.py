"""Word what was found in a run, each with its advice."""

from collections.abc import Sequence

from vllm_triage import model
from vllm_triage.model import Fix, RootCause, Run
from vllm_triage.render import wording
from vllm_triage.render.view.blocks import ShownFinding, ShownFix

# What PyTorch and pydantic add to every message of a kind.
_BOILERPLATE = (
    "Search for `cudaError",
    "CUDA kernel errors might be asynchronously",
    "For debugging consider passing",
    "Compile with `TORCH_USE_",
    "Set TORCHDYNAMO_VERBOSE=1",
    "For further information visit https://errors.pydantic.dev",
)


def of_cause(run: Run, cause: RootCause, source: str) -> ShownFinding:
    source = cause.source or source
    line = f"line {cause.line}" if source == "-" else f"{source}:{cause.line}"
    when = f"{wording.duration(cause.seconds)} after launch" if cause.seconds else ""
    doubt = "" if cause.confidence == "high" else f"; {cause.confidence} confidence"
    shown = {fix.reference for fix in run.fixes}
    return ShownFinding(
        cause.summary,
        place=list(filter(None, (line, _authors(run, cause), when))),
        tag=f"{cause.signature or cause.category}{doubt}",
        quote=without_boilerplate(cause.message),
        location=cause.location or "",
        explanation=cause.explanation,
        advice=advice_of(run.fixes),
        no_use=run.no_use,
        references=[link for link in cause.references if _is_safe_link(link) and link not in shown],
    )


def of_request_fault(fault: model.Finding) -> ShownFinding:
    line = f"line {fault.line}"
    return ShownFinding(
        fault.summary,
        place=[f"at {line}" if fault.count == 1 else f"{fault.count:,} times, first at {line}"],
        tag=fault.signature or fault.category or "",
        quote=without_boilerplate(fault.message),
        explanation=fault.explanation,
        advice=advice_of(fault.fixes),
    )


def of_stall(run: Run) -> ShownFinding:
    phase = wording.PHASES[run.phase or "import"]
    quiet = [p.label for p in run.processes if p.state == "quiet" and p.label != "main"]
    stall = run.stall or model.Finding(summary="", line=run.last_line)
    headline = (
        stall.summary if stall.signature else f"the start-up is stalled, or still busy, in {phase}"
    )
    return ShownFinding(
        f"{headline}; {wording.names(quiet)} went quiet" if quiet else headline,
        place=[f"line {stall.line}" if stall.signature else f"the log ends at line {stall.line}"],
        tag=stall.signature or "",
        explanation=stall.explanation,
        advice=advice_of(stall.fixes),
    )


def of_slowdown(slowdown: model.Finding) -> ShownFinding:
    return ShownFinding(
        slowdown.summary,
        place=[f"line {slowdown.line}"],
        explanation=slowdown.explanation,
        advice=advice_of(slowdown.fixes[:1], with_command=False),
    )


def life_of(run: Run) -> str:
    """How far a run that did not fail has got."""
    seconds = run.startup_seconds
    ready = f"ready after {wording.duration(seconds)}" if seconds else "ready"
    stop = wording.ending(run) or ("stopped" if run.ended else None)
    return ", then ".join(filter(None, (ready, stop)))


def _authors(run: Run, cause: RootCause) -> str:
    """Who logged the quoted line. Where that only tells of a death, it is not who died."""
    root = next((event.process for event in run.events if event.role == "root"), None)
    labels = cause.processes if root is None or root in cause.processes else [root]
    who = wording.names(labels)
    pid = next((p.pid for p in run.processes if p.label == who == p.name), None)
    return "" if who == "main" else f"{who} (pid {pid})" if pid else who


def advice_of(fixes: Sequence[Fix], *, with_command: bool = True) -> list[ShownFix]:
    whole = next((fix for fix in fixes if fix.command and with_command), None)
    return [
        ShownFix(
            fix,
            fix.text if fix is whole else " ".join([fix.text, *_unnamed_changes(fix)]),
            wording.basis(fix.basis, fix.kind),
            shows_command=fix is whole,
            reference=fix.reference if _is_safe_link(fix.reference) else None,
        )
        for fix in fixes
    ]


def _is_safe_link(link: str | None) -> bool:
    return link is not None and link.startswith("https://")


def _unnamed_changes(fix: Fix) -> list[str]:
    """The settings of a fix, unless its text already spells them out."""
    settings = wording.settings(fix.set)
    sentences = []
    if any(setting not in fix.text for setting in settings):
        sentences.append(f"Set `{' '.join(settings)}`.")
    if unnamed := [name for name in fix.unset if name not in fix.text]:
        names = f"`{' '.join(unnamed)}`"
        sentences.append(f"Drop {names}." if unnamed == fix.unset else f"Also drop any {names}.")
    return sentences


def without_boilerplate(message: str) -> str:
    first, *rest = message.split("\n")
    return "\n".join(
        [first, *(line for line in rest if not line.lstrip().startswith(_BOILERPLATE))]
    )

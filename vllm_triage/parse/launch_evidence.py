"""What a log, or the wrapper that started vLLM, tells about how it was launched."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class LaunchEvidence:
    # Pasted commands that stand before the start, likeliest first, each without its prompt and on
    # one line. One may be another launch's, be cut short or hold unexpanded `$VARIABLES`.
    pasted: tuple[str, ...] = ()
    # A command that the text names anywhere. It may hold keys, and is never printed.
    mentioned: str | None = None
    # The exact command and environment, known only to `vllm-triage run`.
    argv: list[str] | None = None
    environ: dict[str, str] = field(default_factory=dict)
    # The text after "non-default args: " or "args: ": `{...}` or `Namespace(...)`, maybe cut.
    logged_arguments: str | None = None
    # The line in which argparse refused the arguments.
    refusal: str | None = None
    # From the banner and the engine's configuration.
    model: str | None = None
    version: str | None = None
    parallel_sizes: dict[str, int] = field(default_factory=dict)
    # vLLM logs no variables, but what it does may show one.
    implied_variables: dict[str, str] = field(default_factory=dict)
    # A script that calls `LLM()`, not a server.
    offline: bool = False
    orchestrator: str | None = None

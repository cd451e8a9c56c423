"""Whether a text holds the command that starts vLLM's server."""

import re

# The words may be a list's items. Without `-m`, `vllm.entrypoints` is a logger's name.
LAUNCH = r"\bvllm\W{1,4}serve\b|-m\W{0,4}vllm\.entrypoints\."
_LAUNCHES_NOTHING = r"\b(?:p?grep|pkill) [^;&|]{0,60}?serve\b|serve\W{1,4}--help"


def launches_vllm(text: str) -> bool:
    return re.search(LAUNCH, re.sub(_LAUNCHES_NOTHING, "", text)) is not None

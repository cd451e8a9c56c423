"""Make a command that installs one release of vLLM get the packages of that release's time."""

import re

from vllm_triage.advice.builds import other_build
from vllm_triage.knowledge.releases import resolve
from vllm_triage.knowledge.requirements import first_day
from vllm_triage.library.situation import Situation

_INSTALL = re.compile(r"`pip install vllm==([\w.]+)`")
_REASON = "The date keeps out later packages, which may break it."
_COST = "It keeps out their security fixes too."


def dated(text: str, cost: str | None, situation: Situation) -> tuple[str, str | None]:
    """A fix's text and cost. Only the default build's days are known."""
    found = None if other_build(situation) else _INSTALL.search(text)
    day = first_day(resolve(found[1])) if found else None
    if not (found and day):
        return text, cost
    # With `--upgrade` in place of `--reinstall`, uv keeps what is installed and too new.
    limit = f"--exclude-newer {day}T00:00:00Z --exclude-newer-package vllm=false"
    command = f"`uv pip install vllm=={found[1]} --reinstall {limit}`"
    return f"{text.replace(found[0], command)} {_REASON}", cost or _COST

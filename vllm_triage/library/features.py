"""Which of vLLM's features were at work when an error happened."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from vllm_triage.launch.options import without_input
from vllm_triage.library.conditions import all_hold
from vllm_triage.library.situation import Situation
from vllm_triage.library.tables import rows_of, table
from vllm_triage.model import Category

_SEARCHED_CHARS = 5_000
_DEMAND = (
    r"(?:\brequires?|\bneeds?|\bonly (?:supported|works?|available)|(?:must|please) enable"
    r"|must (?:be )?used (?:in|with)) "
    r"(?:(?!disabl|no\b)\w+ ){0,2}(?:`?--(?:enable-)?)?FEATURE"
    r"(?![^.]{0,30}(?:disabled|\boff|False))"
    r"|FEATURE[\w`-]* (?:is required|must be (?:enabled|provided|specified))"
)


class Feature(NamedTuple):
    """A row of `tables/features.toml`, which describes the keys."""

    name: str
    frames: str | None = None
    not_frames: str | None = None
    words: str | None = None
    on: Sequence[str] = ()
    by_default: Sequence[str] | None = None
    category: Category | None = None
    suspect: bool = False
    is_wanted: bool = False
    is_program: bool = False
    remedies: Sequence[str] = ()

    def is_asked_for(self, situation: Situation) -> bool:
        return any(all_hold([condition], situation) for condition in self.on)

    def is_default(self, situation: Situation) -> bool:
        return self.by_default is not None and all_hold(self.by_default, situation)

    def may_be_on(self, situation: Situation) -> bool:
        """vLLM logs no variables, and a paste may lack the arguments."""
        if not self.on or self.is_asked_for(situation) or self.is_default(situation):
            return True
        return not situation.launch.known or any(name.startswith("$") for name in self.on)

    def is_named_in(self, text: str) -> bool:
        return bool(self.words and re.search(self.words, text[:_SEARCHED_CHARS], re.IGNORECASE))

    def is_demanded_in(self, text: str) -> bool:
        """The error asks for the feature, so turning it off is no cure."""
        if not self.is_named_in(text):
            return False
        demand = _DEMAND.replace("FEATURE", f"(?:{self.words})")
        return bool(re.search(demand, text[:_SEARCHED_CHARS], re.IGNORECASE))


class Sighting(NamedTuple):
    feature: Feature
    is_named: bool
    # How many frames lie below its innermost one; None if it has none on the stack.
    depth: int | None


@cache
def features() -> dict[str, Feature]:
    return rows_of(Feature, "features", table("features")["features"])


class AtWork:
    """The features of one error. Each pattern is compiled only when its feature is asked about."""

    def __init__(self, read_frames: Callable[[], str], text: str, situation: Situation) -> None:
        self._read_frames = read_frames
        self._text = without_input(text)
        self._situation = situation
        self._seen: dict[str, Sighting | None] = {}

    def __contains__(self, name: str) -> bool:
        return name in features() and self.sighting(features()[name]) is not None

    def __iter__(self) -> Iterator[Feature]:
        return (feature for feature in features().values() if self.sighting(feature))

    def sighting(self, feature: Feature) -> Sighting | None:
        if feature.name not in self._seen:
            is_named = feature.may_be_on(self._situation) and feature.is_named_in(self._text)
            depth = self._depth_of(feature)
            is_seen = is_named or depth is not None
            self._seen[feature.name] = Sighting(feature, is_named, depth) if is_seen else None
        return self._seen[feature.name]

    @cached_property
    def _frames(self) -> str:
        return self._read_frames()

    @cached_property
    def _called(self) -> str:
        """vLLM imports the modules of features that are off, too."""
        return "\n".join(
            "" if " in <module>" in line else line for line in self._frames.split("\n")
        )

    def _depth_of(self, feature: Feature) -> int | None:
        if not (feature.frames and self._frames):
            return None
        if feature.not_frames and re.search(feature.not_frames, self._frames):
            return None
        frames = self._frames if feature.is_program else self._called
        starts = [found.start() for found in re.finditer(feature.frames, frames)]
        return frames.count("\n", starts[-1]) if starts else None

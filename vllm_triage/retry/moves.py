"""The changes that are worth a start: fixes, the user's settings, and vLLM's fallbacks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from vllm_triage import facts
from vllm_triage.advice.fixes import build_fixes
from vllm_triage.classify.situation import situation_before_start
from vllm_triage.launch.build import declared_launch
from vllm_triage.launch.declared import Declared
from vllm_triage.launch.options import without_input
from vllm_triage.launch.words import plain_word
from vllm_triage.library import policy, remedies
from vllm_triage.library.features import features
from vllm_triage.library.schema import FixRule
from vllm_triage.library.situation import Situation
from vllm_triage.library.tables import table
from vllm_triage.machine.types import Machine
from vllm_triage.model import Fix, Run
from vllm_triage.retry.invocation import Invocation, RefusedError

_INNERMOST_LINES = 12
# Too common in errors to point at a setting.
_PLAIN_VALUES = re.compile(r"(?i).{0,2}|true|false|none|auto|default|model|vllm|cuda|torch")


@dataclass(frozen=True, eq=False)
class Move:
    to_set: Mapping[str, str] = field(default_factory=dict)
    unset: Sequence[str] = ()
    cost: str | None = None
    # The fix that it is, if any.
    text: str | None = None
    # The fix rests on more than a guess.
    is_sure: bool = False

    @classmethod
    def of(cls, fix: Fix) -> "Move":
        return cls(fix.set, fix.unset, fix.cost, fix.text, fix.basis != "guess")


class Moves:
    """Those that are open to one launch, after one failure."""

    def __init__(self, launch: Invocation, run: Run) -> None:
        self._launch = launch
        self._run = run
        # The text of each fix that is the user's to make, and why.
        self.held_back: dict[str, str] = {}
        self.is_beyond_settings = bool(run.root_cause and policy.is_beyond_settings(run.root_cause))
        self.fixes = list(self._fixes())
        situation = _situation_of(launch, run)
        own = [] if launch.is_script else list(self._features(situation))
        own += self._single_settings(told=[name for move in own for name in move.unset])
        self.named = [move for move in own if self._is_named(move)]
        self.late = [move for move in own if self._is_late(move)]
        self.optional = sorted(
            (move for move in own if move not in self.late), key=lambda m: m not in self.named
        )
        rules = list(map(FixRule.model_validate, table("retry")["fallbacks"]))
        self.fallbacks = list(filter(self._is_open, map(Move.of, build_fixes(rules, situation))))

    @property
    def is_users_to_fix(self) -> bool:
        """The cause is known, and so is its cure, which only the user may make."""
        cause, first = self._run.root_cause, next(iter(self._run.fixes), None)
        is_known = cause is not None and cause.confidence == "high" and first is not None
        is_held = first is not None and first.basis != "guess" and first.text in self.held_back
        return is_known and is_held and not any(move.is_sure for move in self.fixes)

    def _fixes(self) -> Iterator[Move]:
        for fix in self._run.fixes:
            # One without a command needs the user to do something beside it.
            if fix.kind != "fix" or not (fix.set or fix.unset):
                continue
            try:
                changed = self._launch.changed(fix.set, fix.unset)
            except RefusedError as reason:
                self.held_back[fix.text] = str(reason)
                continue
            # argparse reads the file's value too, and would refuse it again.
            if "from the config file" in (fix.command or ""):
                self.held_back[fix.text] = "it needs your `--config` file edited"
            elif fix.command and changed.identity != self._launch.identity:
                yield Move.of(fix)

    def _features(self, situation: Situation) -> Iterator[Move]:
        """Flags that go together are dropped together."""
        for feature in features().values():
            rules = remedies.named(feature.remedies) if feature.is_asked_for(situation) else []
            for fix in build_fixes(rules, situation):
                move = Move({}, fix.unset, fix.cost)
                is_free = all(policy.place_in_search(n, self._launch.release) for n in fix.unset)
                if is_free and not fix.set and self._is_open(move):
                    yield move

    def _single_settings(self, told: Sequence[str]) -> list[Move]:
        names = [name for name in self._launch.settings if name.partition(".")[0] not in told]
        moves, closed = [], []
        for name in (name for name in names if policy.place_in_search(name, self._launch.release)):
            if self._is_open(move := Move({}, [name])):
                moves.append(move)
            else:
                closed.append(name)
        if closed and not self.is_beyond_settings:
            text = f"Try without `{' '.join(closed)}`."
            self.held_back[text] = "that needs your `--config` file edited, or touches a guard"
        if self._launch.is_script and not self.is_beyond_settings:
            self.held_back["Try without your optional flags."] = "your script sets the flags"
        return moves

    def _is_open(self, move: Move) -> bool:
        try:
            return self._launch.changed(move.to_set, move.unset).identity != self._launch.identity
        except RefusedError:
            return False

    def _is_late(self, move: Move) -> bool:
        return any(policy.place_in_search(n, self._launch.release) == "late" for n in move.unset)

    def _is_named(self, move: Move) -> bool:
        """The error, or the code just above it, has the setting's name or its value."""
        root = next((event for event in self._run.events if event.role == "root"), None)
        message = self._run.root_cause.message if self._run.root_cause else ""
        message = without_input(message)
        end = (root.marked or len(root.text)) if root else 0
        code = " ".join(root.text[max(end - _INNERMOST_LINES, 0) : end]) if root else ""
        changed = self._launch.changed(move.to_set, move.unset)
        for name, (value, _) in self._launch.differences(changed).items():
            words = re.split(r"[-_]", re.sub(r"^--(?:enable-)?|.*\.", "", name))
            if re.search(rf"(?i)\b{'[-_ ]'.join(map(re.escape, words))}\b", f"{message} {code}"):
                return True
            for part in {value or "", (value or "").partition(".")[0]}:
                is_quoted = re.search(rf"(?<![\w.]){re.escape(part)}(?!\w)", message)
                if is_quoted and not _PLAIN_VALUES.fullmatch(part):
                    return True
        return False


def _situation_of(launch: Invocation, run: Run) -> Situation:
    variables = {name: text for name, text in launch.settings.items() if name[0] != "-"}
    declared = Declared(list(map(plain_word, launch.arguments)), variables=variables)
    seen = declared_launch(declared, launch.release, {}).with_config(list(launch.filed))
    logged = facts.Facts()
    logged.set(facts.PLATFORM, run.environment.platform, "log")
    return situation_before_start(launch.release, seen, Machine(), logged)

"""The exact command of `run`. Unlike a `Launch`, it holds the user's keys, and can be started."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from vllm_triage.advice.settings import default_of
from vllm_triage.knowledge.releases import Release
from vllm_triage.launch import forms
from vllm_triage.launch.build import relevant_variables
from vllm_triage.launch.options import (
    Option,
    flags_of,
    json_text,
    nested,
    normalized,
    opposite,
    read_options,
    with_flag,
    without,
)
from vllm_triage.launch.shell import Starter, find_starter, other_program
from vllm_triage.launch.words import ASSIGNMENT, Word, plain_word, quote
from vllm_triage.library import policy
from vllm_triage.privacy.secrets import MASK

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class RefusedError(Exception):
    """The change is not to be made. The message says why, as a clause."""


@dataclass(frozen=True)
class Invocation:
    """`arguments` are vLLM's, after `starter`. A script's own are part of its `starter`."""

    starter: Starter
    arguments: tuple[str, ...]
    inherited: Mapping[str, str]
    release: Release
    is_script: bool = False
    # The options of the `--config` file.
    filed: Sequence[Option] = ()
    # Changes of variables; None removes one.
    overrides: Mapping[str, str | None] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        argv: Sequence[str],
        environ: Mapping[str, str],
        release: Release,
        filed: Sequence[Option],
    ) -> "Invocation":
        words = tuple(map(_exact, argv))
        found = find_starter(list(map(plain_word, argv)), pasted=False)
        if found is None:
            return cls(Starter((), words), (), environ, release, is_script=True)
        end, start = len(argv) - len(found[1]), len(found[0].head)
        starter = Starter(words[:start], words[start:end], found[0].container)
        return cls(starter, tuple(argv[end:]), environ, release, filed=filed)

    @cached_property
    def options(self) -> list[Option]:
        return read_options(list(map(_exact, self.arguments)), self.release, hides_keys=False)

    @cached_property
    def settings(self) -> dict[str, str]:
        """Flags, the file's too, and variables. A JSON object is taken apart into its keys."""
        flags = flags_of([*self.filed, *self.options])
        found: dict[str, str] = {}
        for flag, text in flags.items():
            base = flag.partition(".")[0]
            keys = {f"{base}.{key}": json_text(v) for key, v in nested(flags, base).items()}
            found |= keys if keys and self.release.has(base) else {flag: text}
        inherited = {} if self.starter.container else self.inherited
        variables = {**inherited, **self.starter.variables(), **self.overrides}
        return found | {name: text for name, text in variables.items() if text is not None}

    @property
    def identity(self) -> object:
        """Equal for launches that differ only in order or spelling."""
        return frozenset(self.settings.items()), tuple(o.text for o in self.options if not o.flag)

    @property
    def argv(self) -> list[str]:
        # With nothing in front of the program, the environment carries the variables.
        words = self._front(self.starter, {}) if self.starter.head else self.starter.program
        is_bare = ASSIGNMENT.match(words[0].text)
        return [*["env"] * bool(is_bare), *(word.text for word in words), *self.arguments]

    @property
    def environ(self) -> dict[str, str]:
        merged = {**self.inherited, **({} if self.starter.container else self.overrides)}
        return {name: text for name, text in merged.items() if text is not None}

    @property
    def command(self) -> str | None:
        """For the user to keep, with keys as variables."""
        argv = [word.text for word in (*self.starter.head, *self.starter.program)]
        found = find_starter(list(map(plain_word, [*argv, *self.arguments])), pasted=False)
        starter, arguments = found or (other_program(argv), [])
        words = [word for option in read_options(arguments, self.release) for word in option.words]
        own = {} if starter.container else relevant_variables(self.inherited)
        command = forms.shell_command([*self._front(starter, own), *words], [])
        return command.text if command else None

    def differences(self, other: "Invocation") -> dict[str, tuple[str | None, str | None]]:
        """Each setting's value here and in the other. A stray word counts as a switch."""
        ours, theirs = ({**each._strays(), **each.settings} for each in (self, other))
        pairs = {name: (ours.get(name), theirs.get(name)) for name in {**ours, **theirs}}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def change_to(self, other: "Invocation") -> tuple[dict[str, str], dict[str, str]]:
        """The old and the new values of what differs. An object that one side lacks stays whole."""
        olds: dict[str, str] = {}
        news: dict[str, str] = {}
        for name, pair in self.differences(other).items():
            base = name.partition(".")[0]
            is_whole = name[0] == "-" and base != name and self._has(base) != other._has(base)
            for side, values, value in zip((self, other), (olds, news), pair, strict=True):
                if value is not None and is_whole:
                    values[base] = json_text(nested(side.settings, base))
                elif value is not None:
                    values[name] = value
        return olds, news

    def changed(self, to_set: Mapping[str, str], unset: Sequence[str]) -> "Invocation":
        """Raises RefusedError. The result is judged, so nothing can slip in beside a change."""
        strays = self._strays()
        variables: dict[str, str | None] = {
            name: to_set.get(name)
            for name in (*unset, *to_set)
            if _VARIABLE.fullmatch(name) and name not in strays
            if name in to_set or name in self.settings
        }
        flags = {name: text for name, text in to_set.items() if name.startswith("-")}
        dropped = [name for name in unset if name.startswith("-") or name in strays]
        if self.is_script and (flags or dropped):
            raise RefusedError("your script sets the flags")
        result = replace(
            self,
            arguments=self._arguments_with(flags, dropped),
            overrides={**self.overrides, **variables},
        )
        self._refuse_guarded(result)
        return result

    def _arguments_with(self, flags: Mapping[str, str], dropped: Sequence[str]) -> tuple[str, ...]:
        options: list[Option] | None = self.options
        for name in dropped:
            options = without(options or [], name, self.release)
        for flag, text in {**self._over_the_file(flags, dropped), **flags}.items():
            if (options := with_flag(options or [], flag, text, self.release)) is None:
                raise RefusedError(f"it would lose a part of your `{flag.partition('.')[0]}`")
        arguments = tuple(word.text for option in options or () for word in option.words)
        if any(MASK in word and word not in self.arguments for word in arguments):
            raise RefusedError("it changes a value that holds a key")
        return arguments

    def _over_the_file(self, flags: Mapping[str, str], dropped: Sequence[str]) -> dict[str, str]:
        """The file is never edited, so the command line must take a setting of it back."""
        filed, overriding = {option.base for option in self.filed}, {}
        for name in (*flags, *dropped):
            flag = normalized(name, self.release)
            if flag.partition(".")[0] not in filed or (name in flags and "." not in flag):
                continue
            if self.release.has(opposite(flag)) and self.release.has(flag) and "." not in flag:
                overriding[opposite(flag)] = ""
            elif (default := default_of(flag)) is not None:
                overriding[flag] = default
            else:
                raise RefusedError("it needs your `--config` file edited")
        return overriding

    def _refuse_guarded(self, result: "Invocation") -> None:
        strays = {**self._strays(), **result._strays()}
        changes = {n: pair for n, pair in self.differences(result).items() if n not in strays}
        given = [new for old, new in changes.values() if old is None]
        for name, (old, new) in changes.items():
            base, what = name.partition(".")[0], policy.guarded(name, old, new, self.release)
            # A whole feature may come under a new flag, or go, with all that it names.
            is_whole = policy.is_self_contained(base) and not (
                self._has(base) and result._has(base)
            )
            if name[0] == "-" and not is_whole:
                what = what or policy.guarded_inside(name, (old, new), self.release)
            if what:
                raise RefusedError(f"it touches {what}")
            if (
                name[0] == "-"
                and old is not None
                and old not in given
                and policy.may_guard(name, old)
            ):
                raise RefusedError("it touches a flag whose purpose is not known")
        if self._models() != result._models():
            raise RefusedError("it touches the model, or a word that may be a key or an address")

    def _has(self, flag: str) -> bool:
        return any(option.base == flag for option in (*self.filed, *self.options))

    def _strays(self) -> dict[str, str]:
        return {option.text: "" for option in self.options if not option.flag}

    def _models(self) -> list[str]:
        """The model, and any other word that belongs to no flag."""
        words = (option.text for option in self.options if option.flag in ("", "--model"))
        return sorted(word for word in words if not policy.is_spare_word(word))

    def _front(self, starter: Starter, repeated: Mapping[str, str]) -> list[Word]:
        to_set = {name: text for name, text in self.overrides.items() if text is not None}
        unset = [name for name in self.overrides if name not in to_set]
        exported = {name: "" for name in unset if name in self.inherited}
        return starter.words(to_set, unset, {**repeated, **exported})


def _exact(text: str) -> Word:
    return Word(text, quote(text))

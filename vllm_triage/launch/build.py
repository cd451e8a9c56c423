"""Put the evidence of a launch together, and apply a fix to it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from vllm_triage.knowledge.releases import Release, is_server_only, newest
from vllm_triage.launch import forms
from vllm_triage.launch.logged import LoggedArguments, read_logged
from vllm_triage.launch.options import (
    Option,
    flags_of,
    json_text,
    make_option,
    model_option,
    nested,
    normalized,
    opposite,
    read_options,
    with_flag,
    without,
)
from vllm_triage.launch.shell import Starter, other_program
from vllm_triage.launch.words import literal
from vllm_triage.parse.launch_evidence import LaunchEvidence
from vllm_triage.privacy.secret_names import is_secret_name

if TYPE_CHECKING:
    from vllm_triage.launch.container import Container
    from vllm_triage.launch.declared import Declared
    from vllm_triage.launch.pasted import OwnCommand

_RELEVANT_VARIABLE = (
    r"(?a)(VLLM|NCCL|GLOO|PYTORCH|TORCH|TORCHINDUCTOR|TRITON|FLASHINFER|HF|TRANSFORMERS|RAY|HSA)_\w+"
    r"|\w+_VISIBLE_DEVICES|CUDA_(DEVICE_ORDER|LAUNCH_BLOCKING)|OMP_NUM_THREADS|LD_PRELOAD"
)
# Container images set these; they are not the user's.
_IMAGE_VARIABLE = (
    r"VLLM_(USAGE_SOURCE|BUILD_\w+|IMAGE_TAG)|\w+_VERSION(?<!ATTN_VERSION)(?<!GFX_VERSION)"
    r"|NVIDIA_VISIBLE_DEVICES|TORCH_CUDA_ARCH_LIST"
    # Kubernetes describes a service called vllm in variables such as these.
    r"|VLLM_(\w+_)?(SERVICE_(HOST|PORT\w*)|PORT_\d+_TCP\w*)"
)
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_FLAG_NAME = re.compile(r"--[A-Za-z][\w.-]*", re.ASCII)
_VLLM_SERVE = Starter((), (literal("vllm"), literal("serve")))


@dataclass(slots=True)
class Launch:
    """How vLLM was started. Keys and tokens stand as `$NAME`."""

    # What the user set, by canonical long flag, as command-line text. A switch is "".
    flags: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    model: str | None = None
    # All the arguments were seen, so a flag that is not in `flags` was not set.
    known: bool = False
    offline: bool = False
    container: "Container | None" = None
    # It takes variables from a file or an object that was not read.
    hides_variables: bool = False

    _release: Release = field(default_factory=newest, repr=False)
    _orchestrator: str | None = None
    # The user's own command, if there is one, and its arguments.
    _starter: Starter | None = None
    _options: list[Option] | None = None
    # Those of the `--config` file, once it has been read.
    _filed: list[Option] = field(default_factory=list)
    _paste_unused: bool = False
    # The flag whose value argparse refused.
    _refused_flag: str | None = None
    # The arguments as vLLM logged them, and the flags whose values could not be read there.
    _logged: list[Option] | None = None
    _unreadable: list[str] = field(default_factory=list)
    # From `vllm-triage run`: a script that starts vLLM, and the names of all variables.
    _script: Starter | None = None
    _inherited: dict[str, str] = field(default_factory=dict)
    _environment: frozenset[str] | None = None

    @property
    def options(self) -> list[Option]:
        """As the user wrote them, the `--config` file's first. Logged ones have been accepted."""
        return [*self._filed, *(self._options or ())]

    @property
    def filed(self) -> list[Option]:
        return self._filed

    @property
    def orchestrator(self) -> str | None:
        return self._orchestrator

    def with_config(self, filed: list[Option]) -> "Launch":
        """With the options of its `--config` file."""
        from vllm_triage.launch.pasted import hides_words

        model = model_option(self._options or ()) or model_option(filed)
        return replace(
            self,
            flags={f: t for f, t in flags_of(filed).items() if opposite(f) not in self.flags}
            | self.flags,
            model=self.model or (model.text if model else None),
            known=self.known or not hides_words(self._options or ()),
            _filed=filed,
        )

    def is_refused(self, flag: str) -> bool:
        return flag == self._refused_flag

    def refusing(self, flag: str) -> "Launch":
        """For writing a fix of a value that argparse refuses."""
        return replace(self, _refused_flag=flag)

    def changed(self, to_set: Mapping[str, str], unset: Sequence[str]) -> "Launch | None":
        """What a fix makes of it, for checking that in turn. None if it cannot be written."""
        if self.rewrite(to_set, unset) is None:
            return None
        flags = {name: text for name, text in to_set.items() if name.startswith("-")}
        options = self._changed(self._options, flags, [n for n in unset if n not in self.env])
        written = options or self._changed(self._logged, flags, [n for n in unset if n[0] == "-"])
        model = model_option(options or ())
        variables = {**self.env, **to_set}
        return replace(
            self,
            flags=self.flags if written is None else flags_of([*self._filed, *written]),
            env={n: text for n, text in variables.items() if n[:1] != "-" and n not in unset},
            model=model.text if model and not model.values[0].expands else self.model,
            _options=options,
        )

    def value_of(self, name: str) -> str | None:
        """What the user gave for a flag, a key inside a JSON flag, or a variable."""
        if not name.startswith("-"):
            return self.env.get(name)
        name = normalized(name, self._release)
        base, *keys = name.split(".")
        value: object = nested(self.flags, base)
        if name in self.flags or not value:
            return self.flags.get(name)
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return None if value is None else json_text(value)

    def lacks(self, name: str) -> bool:
        """Whether a flag or variable is certainly not set."""
        if self.value_of(name) is not None or name.partition(".")[0] in self._unreadable:
            return False
        if name.startswith("-"):
            return self.known
        stray = any(not option.flag and option.text == name for option in self._options or ())
        return not stray and self._environment is not None and name not in self._environment

    def is_from_config(self, flag: str) -> bool:
        """For a flag that vLLM got: whether it can only have come from the `--config` file."""
        typed = {option.flag for option in self._options or ()}
        return "--config" in typed and normalized(flag, self._release) not in typed

    def rewrite(
        self,
        set: Mapping[str, str] | None = None,  # noqa: A002
        unset: Sequence[str] = (),
    ) -> forms.Command | None:
        """The launch with a change applied; None if that cannot be written faithfully."""
        changes = set or {}
        variables = {name: text for name, text in changes.items() if not name.startswith("-")}
        flags = {name: text for name, text in changes.items() if name.startswith("-")}
        if not all(map(_VARIABLE_NAME.fullmatch, variables)):
            return None
        if not all(map(_FLAG_NAME.fullmatch, flags)):
            return None
        stray = {option.text for option in self._options or () if not option.flag}
        dropped = [name for name in unset if name not in stray and _VARIABLE_NAME.fullmatch(name)]
        if self._script and not flags and len(dropped) == len(unset):
            return forms.shell_command(self._script.words(variables, dropped, self._inherited), [])
        removed = [name for name in unset if name not in dropped]
        # argparse reads the file's value too, so a flag on the command line does not override it.
        notes = [
            f"first remove {flag[2:]} from the config file"
            for flag in (*flags, *removed)
            if flag == self._refused_flag and self.is_from_config(flag)
        ]
        options = self._changed(self._options, flags, removed)
        if options is None:
            options = self._changed(self._logged, flags, removed)
            notes = [
                f"add your {flag}, which the log does not show in full"
                for flag in self._unreadable
                if flag not in unset
            ]
        return None if options is None else self._written(options, variables, dropped, notes)

    def _changed(
        self, options: list[Option] | None, flags: Mapping[str, str], unset: Sequence[str]
    ) -> list[Option] | None:
        if options is None or (self.offline and any(map(is_server_only, flags))):
            return None
        for name in unset:
            fewer = without(options, name, self._release)
            # Set in a config file or a shell variable, where a command cannot take it back.
            if fewer == options and self.value_of(name) is not None:
                return None
            options = fewer
        for flag, text in flags.items():
            model = model_option(options) if flag == "--model" else None
            if model and not model.flag:
                options = [_positional(text) if option is model else option for option in options]
            elif (options := with_flag(options, flag, text, self._release)) is None:
                return None
        return options

    def _written(
        self,
        options: list[Option],
        variables: dict[str, str],
        dropped: list[str],
        notes: list[str],
    ) -> forms.Command | None:
        arguments = [word for option in options for word in option.words]
        removals = [f"remove {name} from the environment" for name in dropped]
        if self._starter is None:
            if self.offline:
                model, *rest = options
                return forms.python_command(
                    model.text, rest, variables, notes + removals, self._release
                )
            if self._orchestrator == "kubernetes":
                return forms.kubernetes_command(arguments, variables, notes + removals)
            if self._orchestrator == "compose":
                return forms.compose_command(arguments, variables, notes + removals)
        starter = self._starter or _VLLM_SERVE
        if starter.wrapper_left_out:
            notes.append("keep what your own command has in front of this")
        if starter.is_part_of_script:
            notes.append("this replaces only the vLLM command in your script")
        if self._paste_unused:
            notes.append("rebuilt from the log, so keep your own variables and container options")
        if starter.container:
            own = starter.variables()
            notes += [note for name, note in zip(dropped, removals, strict=True) if name not in own]
        words = starter.words(variables, dropped, self._inherited)
        return forms.shell_command([*words, *arguments], notes)


def build_launch(evidence: LaunchEvidence, release: Release) -> Launch:
    logged = LoggedArguments()
    if evidence.logged_arguments:
        logged = read_logged(evidence.logged_arguments, release, offline=evidence.offline)
    launch = Launch(
        flags=flags_of(logged.options),
        model=logged.model or evidence.model,
        known=logged.complete,
        offline=evidence.offline,
        _release=release,
        _orchestrator=evidence.orchestrator,
        _unreadable=logged.unreadable,
    )
    if logged.complete and launch.model and not launch.model.startswith("-"):
        launch._logged = [_positional(launch.model), *logged.options]

    own = None
    if evidence.argv or evidence.pasted:
        # Most logs have no command, and need not wait for this import.
        from vllm_triage.launch.pasted import own_command

        own = own_command(evidence, logged, release)
    if own is None and evidence.argv:
        launch._script = other_program(evidence.argv)
    elif own is None:
        launch._paste_unused = bool(evidence.pasted)
        launch._inherited = dict(evidence.implied_variables)
    if (evidence.argv or evidence.environ) and not (own and own.starter.container):
        _inherit(launch, evidence.environ)
    if own:
        _adopt_command(launch, own)
    if refused := re.search(r"error: argument (--[\w.-]+)", evidence.refusal or ""):
        launch._refused_flag = normalized(refused[1], release)
    return launch


def declared_launch(declared: "Declared", release: Release, environ: Mapping[str, str]) -> Launch:
    """One that has not been started. `environ` is that of the shell which would start it."""
    from vllm_triage.launch.pasted import hides_words

    options = read_options(declared.arguments, release)
    model = model_option(options)
    launch = Launch(
        flags=flags_of(options),
        model=model.text if model else None,
        known=not hides_words(options) and all(option.flag != "--config" for option in options),
        container=declared.container,
        hides_variables=declared.hides_variables,
        _release=release,
        _orchestrator=declared.orchestrator,
        _starter=declared.starter,
        _options=options,
    )
    if declared.container is None:
        _inherit(launch, environ)
        # The mended command is for that same shell.
        launch._inherited = {}
    launch.env |= {n: f"${n}" if is_secret_name(n) else v for n, v in declared.variables.items()}
    launch.env |= declared.starter.variables() if declared.starter else {}
    return launch


def relevant_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Those that a printed command repeats. A key stands as `$NAME`."""
    return {
        name: f"${name}" if is_secret_name(name) else value
        for name, value in sorted(environ.items())
        if re.fullmatch(_RELEVANT_VARIABLE, name) and not re.fullmatch(_IMAGE_VARIABLE, name)
    }


def _inherit(launch: Launch, environ: Mapping[str, str]) -> None:
    launch._environment = frozenset(environ)
    launch._inherited = relevant_variables(environ)
    launch.env.update(launch._inherited)


def _adopt_command(launch: Launch, own: "OwnCommand") -> None:
    if own.starter.container:
        from vllm_triage.launch.container import container_of

        launch.container = container_of(own.starter)
    launch.env.update(own.starter.variables())
    launch.offline = False
    launch._starter, launch._options = own.starter, own.options
    unknown = {option.flag for option in own.options if any(v.expands for v in option.values)}
    launch.flags |= {
        flag: text
        for flag, text in flags_of(own.options).items()
        if flag not in unknown or flag not in launch.flags
    }
    launch.known |= not own.hides_arguments
    model = own.model
    if model and not (model.values[0].expands and launch.model):
        launch.model = model.text
    # The logged arguments stand in where a change cannot be made to the user's own.
    positional = model.flag == "" if model else own.starter.program[-1].text == "serve"
    if launch._logged and not positional:
        launch._logged[0] = make_option("--model", [launch._logged[0].text])


def _positional(text: str) -> Option:
    return Option("", (literal(text),), (literal(text),))

"""Run the probes that a launch calls for, and list those that could not tell."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TypeVar

from vllm_triage import limits
from vllm_triage.errors import TooLargeError
from vllm_triage.facts import DEFAULT_PORT
from vllm_triage.knowledge.releases import Release
from vllm_triage.launch import Launch
from vllm_triage.launch.declared import Declared
from vllm_triage.launch.yaml_files import config_options, documents_in
from vllm_triage.machine import gpus, host, model_files, named_files, packages, ports
from vllm_triage.machine.bounds import read_whole, within
from vllm_triage.machine.types import Machine, Model, NamedFile, NotCheckedError, Packages

T = TypeVar("T")
_SECONDS = 10
# Each of its two or three queries has a limit of its own.
_GPU_SECONDS = 35
_FURTHER_PORTS = 20
_MOST_LINKS = 500
_ELSEWHERE = ("Slurm", "another program")
_IN_A_CONTAINER = "they are the image's, and those of this machine do not count"


class Inspector:
    """This machine, as the shell with `environ` sees it. Each probe runs once.

    Programs are looked up in and run with `environ` alone. A launch's variables, which may come
    from a log or another's file, only say where to read.
    """

    def __init__(
        self,
        environ: Mapping[str, str],
        *,
        python: str | None = None,
        command: Sequence[str] = (),
        is_now: bool = True,
    ) -> None:
        """`command` is the user's own. Without `is_now`, who has a port today says nothing."""
        self._environ = environ
        self._python = python
        self._command = command
        self._is_now = is_now
        self._answers: dict[object, Any] = {}
        self._not_checked: dict[str, str] = {}
        # Why nothing on this machine speaks for the launch, or why its packages do not.
        self._elsewhere: str | None = None
        self._other_packages: str | None = None
        self._is_prepared = False
        # What `run` saw while the launch ran.
        self.saw_hang = self.saw_oom_kill = False

    @classmethod
    def of_command(
        cls, declared: Declared, environ: Mapping[str, str], *, python: str | None, is_trusted: bool
    ) -> "Inspector":
        starter = declared.starter
        program = [word.text for word in starter.program] if starter else []
        own = starter.variables() if starter and is_trusted and not starter.container else {}
        path = {name: own[name] for name in ("PATH",) if "$" not in own.get(name, "$")}
        is_run = is_trusted or (bool(program) and "/" not in program[0])
        inspector = cls({**environ, **path}, python=python, command=program if is_run else ())
        inspector._is_prepared = declared.is_in_script
        if declared.runs_under in _ELSEWHERE:
            inspector._elsewhere = f"the launch runs under {declared.runs_under}"
        elif not python and (declared.runs_under or not is_run):
            inspector._other_packages = "name the launch's interpreter with --python"
        return inspector

    def version(self) -> str | None:
        """Of the installed vLLM."""
        found = self.packages()
        return found.versions["vllm"] if found else None

    def packages(self, variables: Mapping[str, str] | None = None) -> Packages | None:
        first = self._searched_first(self._with(variables or {}))

        def read() -> Packages:
            if reason := self._elsewhere or self._other_packages:
                raise NotCheckedError(reason)
            program = self._command[0] if self._command else None
            python = self._python or packages.interpreter_behind(program, self._environ)
            return packages.read_packages(python, self._environ, first)

        return self._probe("packages", read, tuple(first))

    def with_config(self, launch: Launch, release: Release) -> tuple[Launch, list[NamedFile]]:
        """The launch with the flags of its `--config` file, or else what is wrong with that."""
        named = launch.flags.get("--config")
        if not named:
            return launch, []

        def read() -> tuple[Launch, list[NamedFile]]:
            path = self._here(named, launch)
            if not path.exists():
                return launch, [NamedFile("--config", named, exists=False)]
            try:
                text = read_whole(path, limits.CONFIG_BYTES).decode(errors="replace")
                found = documents_in(text, limits.CONFIG_VALUES)
                if len(found) != 1 or not isinstance(found[0], dict):
                    raise ValueError("it is not one mapping of flags to values")
            except ValueError as error:
                return launch, [NamedFile("--config", named, exists=True, fault=str(error))]
            return launch.with_config(config_options(found[0], release)), []

        return self._probe("the `--config` file", read) or (launch, [])

    def look(self, launch: Launch, files: Sequence[NamedFile] = ()) -> Machine:
        container = launch.container
        if (
            reason := "a pod runs elsewhere"
            if container and container.is_elsewhere
            else self._elsewhere
        ):
            return Machine(not_checked=[f"the machine and the model's files: {reason}"])
        environ = self._with(launch.env)
        if container:
            self._not_checked["packages"] = _IN_A_CONTAINER
        found = self._probe("the model", lambda: self._model(launch), key=launch.model)
        named = [
            self._probe(f"`{setting}`", lambda s=setting, p=path: self._named(s, p, launch), path)  # type: ignore[misc]
            for setting, path in named_files.named_paths(launch)
        ]
        return Machine(
            packages=None if container else self.packages(launch.env),
            gpus=self._probe("GPUs", lambda: gpus.read_gpus(self._environ), seconds=_GPU_SECONDS),
            host=None if container else self._probe("the host", lambda: host.read_host(environ)),
            model=found if isinstance(found, Model) else None,
            absent_model=found if isinstance(found, str) else None,
            files=[*files, *filter(None, named)],
            taken_ports=self._taken_ports(launch) if self._is_now else (),
            not_checked=[f"{what}: {why}" for what, why in self._not_checked.items()],
        )

    def _probe(
        self, what: str, probe: Callable[[], T], key: object = None, seconds: float = _SECONDS
    ) -> T | None:
        if (what, key) not in self._answers:
            self._answers[what, key] = None
            try:
                self._answers[what, key] = within(seconds, probe)
                self._not_checked.pop(what, None)
            except (NotCheckedError, TooLargeError, ValueError) as error:
                self._not_checked[what] = str(error)
            except OSError as error:
                place = f"{error.filename}: " if error.filename else ""
                self._not_checked[what] = f"{place}{(error.strerror or 'it failed').lower()}"
        answer: T | None = self._answers[what, key]
        return answer

    def _with(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Those of the launch that are known."""
        expanded = {name: self._expanded(value) for name, value in variables.items()}
        return {**self._environ, **{n: value for n, value in expanded.items() if "$" not in value}}

    def _expanded(self, text: str) -> str:
        """Only the two variables that paths begin with, so that no secret gets into a report."""
        places = {"HOME": self._environ.get("HOME", "$HOME"), "PWD": os.getcwd()}  # noqa: PTH109
        return re.sub(r"^~(?=/|$)|\$\{?(HOME|PWD)\b\}?", lambda f: places[f[1] or "HOME"], text)

    def _searched_first(self, environ: Mapping[str, str]) -> list[Path]:
        folders = [Path(part) for part in environ.get("PYTHONPATH", "").split(os.pathsep) if part]
        script = next((word for word in self._command[1:3] if word.endswith(".py")), None)
        own = [Path(script).parent] if script else [Path()] if "-m" in self._command[1:3] else []
        return [folder.absolute() for folder in (*own, *folders)]

    def _here(self, named: str, launch: Launch) -> Path:
        path = launch.container.host_path(named) if launch.container else named
        if self._elsewhere:
            raise NotCheckedError(self._elsewhere)
        if path is None:
            raise NotCheckedError(f"{named} is not mounted from this machine")
        if re.search(r"\$[\w{(]", path := self._expanded(path)):
            raise NotCheckedError(f"{path} holds a variable")
        if launch.container and (link := _link_out_of(Path(path))):
            raise NotCheckedError(f"{link} is a link, which leads elsewhere in the container")
        if self._is_prepared and not Path(path).exists():
            raise NotCheckedError(f"{path} is not there, unless the script puts it there")
        return Path(path)

    def _named(self, setting: str, named: str, launch: Launch) -> NamedFile:
        return named_files.look_at(setting, named, self._here(named, launch))

    def _model(self, launch: Launch) -> Model | Literal["path", "cache"]:
        name = launch.model
        if not name or sum(not option.flag for option in launch.options) > 1:
            raise NotCheckedError("the launch does not show which it is")
        if "://" in name or re.search(r"\.gguf$|:\w+$", name):
            raise NotCheckedError("only a folder or the Hugging Face cache can be read")
        is_path = named_files.is_path(name)
        if is_path or "$" in name or (not launch.container and Path(name).exists()):
            folder = self._here(name, launch)
            return model_files.read_model(folder) if folder.exists() else "path"
        if launch.container and _may_be_mounted(name, launch.container.mounts):
            raise NotCheckedError(f"{name} may be a folder in the container's working directory")
        if launch.env.get("VLLM_USE_MODELSCOPE", "0").lower() not in ("0", "false"):
            raise NotCheckedError("ModelScope's cache is not read")
        revision = launch.flags.get("--revision")
        if snapshot := model_files.cached_snapshot(name, revision, self._caches(launch)):
            return model_files.read_model(snapshot, is_cached=True)
        return "cache"

    def _caches(self, launch: Launch) -> list[Path]:
        environ = {"HOME": "/root", **launch.env} if launch.container else self._with(launch.env)
        caches = environ.get("XDG_CACHE_HOME") or f"{environ.get('HOME', '~')}/.cache"
        home = environ.get("HF_HOME") or f"{caches}/huggingface"
        hub = environ.get("HF_HUB_CACHE") or environ.get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
        folders = filter(None, (hub, launch.flags.get("--download-dir")))
        return [self._here(folder, launch) for folder in folders]

    def _taken_ports(self, launch: Launch) -> list[int]:
        """The launch's own that are taken, each with the taken ones that follow it."""
        container, flags = launch.container, launch.flags
        wanted = list(container.published) if container else []
        port = flags.get("--port", str(DEFAULT_PORT) if launch.known else "")
        listens = port.isdecimal() and flags.keys().isdisjoint(("--uds", "--headless"))
        if listens and not launch.offline and (container is None or container.has_host_network):
            wanted = [(flags.get("--host"), int(port[:9]))]
        taken = []
        for address, first in wanted:
            for number in range(first, first + _FURTHER_PORTS):
                is_taken = lambda a=address, n=number: ports.is_taken(n, a)  # noqa: E731
                if not self._probe("the port", is_taken, (address, number)):
                    break
                taken.append(number)
        return taken


def _link_out_of(path: Path) -> Path | None:
    """One at or right below the path that, on this machine, leads nowhere."""
    inside = islice(path.iterdir(), _MOST_LINKS) if path.is_dir() else ()
    links = (each for each in (path, *path.parents, *inside) if each.is_symlink())
    return next(
        (link for link in links if link.readlink().is_absolute() and not link.exists()), None
    )


def _may_be_mounted(name: str, targets: Iterable[str]) -> bool:
    first = name.partition("/")[0]
    return any(
        f"/{first}/" in f"{target}/" or target.rstrip("/").endswith("workspace")
        for target in targets
    )

"""Turn the arguments that vLLM logs back into options."""

import re
from dataclasses import dataclass, field

from vllm_triage.knowledge.releases import Release
from vllm_triage.launch.options import Option, as_flag, json_text, make_option, opposite
from vllm_triage.launch.reprs import Fields, Opaque, is_opaque, read_arguments

# Set by vLLM's own command line code. A config file's entries are logged one by one.
_INTERNAL = {"model", "model_tag", "subparser", "dispatch_function", "config", "command"}
_WILDCARD_LISTS = ("--allowed-origins", "--allowed-methods", "--allowed-headers")
# What a configuration object fills in by itself before it is logged.
_FILLED_IN: dict[str, object] = {
    "--kv-transfer-config.kv_buffer_device": "cuda",
    "--compilation-config.backend": "inductor",
    "--compilation-config.compile_cache_save_format": "binary",
    "--compilation-config.inductor_compile_config.enable_auto_functionalized_v2": False,
    "--compilation-config.inductor_compile_config.size_asserts": False,
    "--compilation-config.inductor_compile_config.alignment_asserts": False,
    "--compilation-config.inductor_compile_config.scalar_asserts": False,
    "--compilation-config.inductor_compile_config.combo_kernels": True,
    "--compilation-config.inductor_compile_config.benchmark_combo_kernel": True,
    "--compilation-config.dynamic_shapes_config.type": "backed",
    "--compilation-config.dynamic_shapes_config.evaluate_guards": False,
    "--compilation-config.dynamic_shapes_config.assume_32_bit_indexing": False,
}
_RANDOM_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NAME = re.compile(r"[A-Za-z]\w{0,80}", re.ASCII)
_LAST_WITH_PAIRS_FOR_LIMITS = (0, 8, 4)


@dataclass(slots=True)
class LoggedArguments:
    model: str | None = None
    options: list[Option] = field(default_factory=list)
    # Flags that were set to something which the log does not spell out.
    unreadable: list[str] = field(default_factory=list)
    complete: bool = False
    # Certainly the arguments of `LLM()`, and not of a server whose banner is cut off.
    by_script: bool = False
    # Flags of another build in a list of all arguments: their values may only be defaults.
    doubtful: set[str] = field(default_factory=set)


def read_logged(text: str, release: Release, *, offline: bool) -> LoggedArguments:
    entries, complete = read_arguments(text)
    model = entries.get("model_tag") or entries.get("model")
    logged = LoggedArguments(model if isinstance(model, str) else None)
    if "input_file" in entries:
        # `vllm run-batch` lists its defaults among them, and is no `vllm serve`.
        return logged
    logged.complete = complete
    # `LLM()` turns the statistics off by itself.
    logged.by_script = offline and entries.get("disable_log_stats") is True
    every_argument = text.lstrip().startswith("Namespace")
    # A paste can lose the underscores of a name or break it in two.
    flags = {flag.replace("-", ""): flag for flag in release.flags}
    for key, value in entries.items():
        if key in _INTERNAL or (logged.by_script and key == "disable_log_stats"):
            continue
        flag = flags.get(re.sub(r"[_\s\\]", "", key))
        if flag is None and not _NAME.fullmatch(key):
            logged.complete = False
            continue
        flag = flag or as_flag(key)
        if flag in _WILDCARD_LISTS and value == [""]:
            value = ["*"]  # Markdown took the asterisks for emphasis.
        if every_argument and _is_default(flag, value, release):
            continue
        if every_argument and flag not in release.flags:
            logged.doubtful |= {flag, opposite(flag)}
        if isinstance(value, Fields) or (
            flag == "--compilation-config" and isinstance(value, dict)
        ):
            value = _own_fields(flag, value, release)
            if not value:
                continue
        if is_opaque(value):
            logged.unreadable.append(flag)
        else:
            logged.options += _options(flag, value, release, offline=offline)
    return logged


def _is_default(flag: str, value: object, release: Release) -> bool:
    # Markdown hides `<ConfigFormat.AUTO: 'auto'>` as if it were a tag.
    if flag == "--config-format" and value == Opaque():
        return True
    if value is None or value in ("", [], {}):
        return True
    if value is False and flag == "--enable-prefix-caching" and release.number < (0, 7, 0):
        return True
    # Switches became toggles only as vLLM stopped listing all its arguments.
    is_toggle = release.known and release.flags.get(flag) in ("toggle", "optional")
    if value is False and not is_toggle:
        return True
    return release.is_default(flag, value)


def _own_fields(path: str, fields: dict[str, object], release: Release) -> dict[str, object]:
    """Without the defaults, which are many and of which vLLM refuses some as input."""
    own = {}
    for name, value in fields.items():
        key = f"{path}.{name}"
        if release.is_default(key, value) or (key in _FILLED_IN and _FILLED_IN[key] == value):
            continue
        if name == "engine_id" and _RANDOM_ID.fullmatch(str(value)):
            continue
        # Derived from `pooling_type`, and refused beside it.
        if name.endswith("_pooling_type") and fields.get("pooling_type"):
            continue
        if isinstance(value, Fields) or (isinstance(value, dict) and path.startswith("--compil")):
            value = _own_fields(key, value, release)
        # An empty `splitting_ops` is a choice; its default is None.
        is_choice = value == [] and name == "splitting_ops" and release.number >= (0, 10, 1)
        if is_choice or (value is not None and value not in ([], {})):
            own[name] = value
    return own


def _options(flag: str, value: object, release: Release, *, offline: bool) -> list[Option]:
    kind = release.kind_of(flag)
    if value is True:
        return [make_option(flag, [], (value,))]
    if value is False:
        if kind == "switch" and not offline:
            return []
        if kind == "optional":
            return [make_option(flag, ["False"], (value,))]
        return [make_option(opposite(flag), [], (value,))]
    if flag == "--middleware" and isinstance(value, list):
        return [make_option(flag, [json_text(item)]) for item in value]
    if isinstance(value, list) and value and (kind in ("list", None) or flag == "--api-key"):
        texts = [_item_text(item) for item in value]
    elif isinstance(value, list) and flag in ("--device-ids", "--collect-detailed-traces"):
        texts = [",".join(map(json_text, value))]
    elif (
        flag == "--limit-mm-per-prompt"
        and isinstance(value, dict)
        and release.number <= _LAST_WITH_PAIRS_FOR_LIMITS
    ):
        texts = [",".join(f"{key}={count}" for key, count in value.items())]
    elif isinstance(value, float):
        texts = [str(value).removesuffix(".0")]
    else:
        texts = ["None" if value is None else json_text(value)]
    return [make_option(flag, texts, (value,))]


def _item_text(item: object) -> str:
    if not isinstance(item, Fields):
        return json_text(item)
    # An adapter, as in `--lora-modules name=path`.
    given = {name: value for name, value in item.items() if value}
    if given.keys() in ({"name", "path"}, {"name", "local_path"}):
        return "=".join(map(str, given.values()))
    return json_text(given)

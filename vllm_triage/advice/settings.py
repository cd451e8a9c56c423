"""Whether a run already has a setting, by the user's choice or by default."""

import re

from vllm_triage.facts import DEFAULT_PORT
from vllm_triage.launch.options import json_value, merged
from vllm_triage.library.situation import Situation

# The facts that tell the value in force, also where the arguments were not logged.
_FACTS = {
    "--gpu-memory-utilization": "utilization",
    "--max-model-len": "max_model_len",
    "--max-num-batched-tokens": "max_num_batched_tokens",
    "--tensor-parallel-size": "tensor_parallel_size",
    "--pipeline-parallel-size": "pipeline_parallel_size",
    "--data-parallel-size": "data_parallel_size",
    "--kv-cache-dtype": "kv_cache_dtype",
    "--quantization": "quantization",
    "--dtype": "dtype",
    "--attention-backend": "attention_backend",
    "VLLM_ATTENTION_BACKEND": "attention_backend",
}
# The same in every release.
_DEFAULTS = {
    "--dtype": "auto",
    "--kv-cache-dtype": "auto",
    "--load-format": "auto",
    "--tokenizer-mode": "auto",
    "--tensor-parallel-size": "1",
    "--pipeline-parallel-size": "1",
    "--data-parallel-size": "1",
    "--port": str(DEFAULT_PORT),
}
# Some releases accept both names.
_RENAMED = {
    "VLLM_ATTENTION_BACKEND": "--attention-backend",
    "VLLM_FLASH_ATTN_VERSION": "--attention-config.flash_attn_version",
    "VLLM_ALL2ALL_BACKEND": "--all2all-backend",
}
_OTHER_NAME = _RENAMED | {new: old for old, new in _RENAMED.items()}
_SYNONYMS = {
    "--dtype": {"half": "float16", "float": "float32"},
    "--kv-cache-dtype": {"fp8_e4m3": "fp8"},
    "--max-model-len": {"auto": "-1"},
}
_UNITS = {"k": 10**3, "m": 10**6, "g": 10**9, "K": 2**10, "M": 2**20, "G": 2**30, "": 1}
_AMOUNT = re.compile(r"(-?(?:\d{1,20}\.?\d{0,20}|\.\d{1,20}))([kmgKMG]?)")


def default_of(flag: str) -> str | None:
    return _DEFAULTS.get(flag)


def is_in_force(name: str, value: str, situation: Situation) -> bool:
    if name == "--enforce-eager" and situation.get("enforce_eager") is True:
        return True
    if _DEFAULTS.get(name) == value and situation.launch.lacks(name):
        return True
    current = situation.launch.value_of(name)
    if current is None and name in _OTHER_NAME and situation.release.has(_OTHER_NAME[name]):
        current = situation.launch.value_of(_OTHER_NAME[name])
    if name == "--model":
        current = situation.launch.model
    elif current is None and name in _FACTS:
        fact = situation.get(_FACTS[name])
        current = None if fact is None else str(fact)
    if current is None:
        return False
    theirs, ours = json_value(current), json_value(value)
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return merged(theirs, ours) == theirs
    return _meaning(name, current) == _meaning(name, value)


def _meaning(name: str, text: str) -> float | str:
    text = _SYNONYMS.get(name, {}).get(text, text)
    if amount := _AMOUNT.fullmatch(text):
        return float(amount[1]) * _UNITS[amount[2]]
    # A backend's name and a truth value may be in either case. A parser's name or a path may not.
    either_case = _FACTS.get(name) == "attention_backend" or text.lower() in ("true", "false")
    return text.lower() if either_case else text

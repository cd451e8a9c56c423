"""Say a signature's `when` conditions in words."""

import re
from collections.abc import Sequence

from vllm_triage.facts import PUBLIC
from vllm_triage.library.conditions import Condition, parse_condition
from vllm_triage.library.patterns import search
from vllm_triage.library.schema import Match
from vllm_triage.render import wording
from vllm_triage.render.pattern_words import code, texts_of_group, what_matches

# Whole conditions. `[is|is not]` gives the words for a condition and for its `not`.
# fmt: off
CLAUSES = {
    "offline": "vLLM [runs|does not run] in a script",
    "rust_front_end": "vLLM [uses|does not use] the Rust front end",
    "rust_is_required": "the launch [needs|does not need] the Rust front end",
    "is_in_python": "the Python front end [has|lacks] that parser",
    "wsl": "vLLM [runs|does not run] under WSL",
    "macos": "vLLM [runs|does not run] on macOS",
    "windows": "vLLM [runs|does not run] on native Windows",
    "wrapped": "vLLM [runs|does not run] under `vllm-triage run`",
    "enforce_eager": "CUDA graphs are [off|on]",
    "speculative": "speculative decoding is [on|off]",
    "fallback_flag": "the log names [a|no] flag that made vLLM fall back on V0",
    "unquantized": "the model is [unquantized|not known to be unquantized]",
    "unchunked": "chunked prefill is [off|not known to be off]",
    "hybrid": "the model has [|no ]Mamba layers",
    "extensible_kv": "the KV cache [grows|does not grow] into free memory",
    "stdout_only": "the log [seems|does not seem] to lack stderr",
    "stderr_only": "the log [seems|does not seem] to lack stdout",
    "quantization": "the model is [|not ]quantized",
    "version ~ ^[0-9.]+$": "vLLM is [|not ]a final release",
    "stack ~ \\w": "the log [shows|does not show] the traceback",
    "stack ~ vllm/.*\\n.* in __getattr(?:ibute)?__\\b.*$":
        "vLLM [asked|did not ask] a library's object for an attribute that it lacks",
    "tensor ~ ^(?:model\\.)?layers\\.\\d+\\.\\w+\\.(?:down|gate_up|o|qkv)_proj\\.weight$":
        "the tensor [is|is not] the plain weight of a linear layer",
    "message ~ Floating.point exception|SIGFPE": "the process [died|did not die] of SIGFPE",
    "path ~ ^[\\w-]+/[\\w.-]+$": "the name [has|lacks] the form of a Hub repository's",
    "stack ~ .": "the log shows [a|no] traceback",
    "stack ~ vllm/": "the traceback [ends|does not end] near vLLM's code",
    "stack ~ vllm/[^\\n]*: assert [^\\n]*$": "the traceback [ends|does not end] at an assertion",
    "message ~ (?<![a-z])rope": "the error [is|is not] about RoPE",
    "message ~ ^\\w+Error(?:: (?:assert|raise) |:? *$)": "the error has [no|a] message",
    "--worker-cls ~ ^(?!auto$)": "the launch names [a|no] worker class",
    "about_data_type": "the error [is|is not] about a data type",
    "was_refused": "the request [was|was not] answered with a client error",
    "is_refusal": "the error [says|does not say] that something is unsupported",
    "packages_checked": "the installed packages [were|were not] checked",
    "gpus_present": "the machine is [|not ]known to have a GPU",
    "gpus_idle": "the GPUs are [|not ]known to be idle",
    "model_files_whole": "the model's files are [|not ]known to be whole",
    "compilers ~ (^| )cc": "[a|no] C compiler is known to be installed",
    "stock": "vLLM is [|not ]known to have no plugins",
    "hung": "the start was [|not ]seen to hang",
    # From the calculators.
    "transformers_fits": "the installed transformers is [|not ]known to fit",
    "installed": "the package is [|not ]installed",
    "is_only_later": "the package [is only newer than the release|is outside the declared range]",
    "all_memory_taken": "vLLM [already takes|does not yet take] all the memory",
    "as_fraction": "the value is [|not ]a percentage",
    "batch_could_cover": "a smaller batch could [|not ]free enough",
    "build_fit": "the GPU is [too old or too new|neither too old nor too new] for the release",
    "build_fit == too-new": "the GPU is [|not ]too new for the release",
    "build_fit == too-old": "the GPU is [|not ]too old for the release",
    "cache_too_small_to_help": "the KV cache is [too small|large enough] to spare what is missing",
    "deepgemm_required": "the model [needs|does not need] DeepGEMM",
    "first_release": "[a|no] later release is known to support it",
    "first_serving": "[a|no] later release is known to serve the model",
    "fixed_size": "the cache's size is [|not ]fixed",
    "flashinfer": "the error [comes|does not come] from FlashInfer",
    "flashinfer_has_cubin": "the release's FlashInfer has [|no ]prebuilt kernels",
    "graphs_would_cover": "CUDA graphs [take|do not take] more than is missing",
    "half_would_fit": "half of the needed cache would [|not ]fit",
    "last_serving": "the model was [|not ]removed from vLLM",
    "marlin_on_request": "the error [names|does not name] `VLLM_TEST_FORCE_FP8_MARLIN`",
    "misfit_is_required": "vLLM [requires|does not require] the package",
    "mostly_free": "[at least|less than] three quarters of the GPU's memory is free",
    "needs_float16": "the kernel [needs|does not need] float16 activations",
    "named_flags": "the error names [a|no] flag",
    "never_built_in": "[no|some] release has the method built in",
    "never_served": "[no|some] release serves the model",
    "newer_flag": "the flag [comes|does not come] with a later release",
    "nvfp4": "the checkpoint is [|not ]NVFP4",
    "on_cpu": "vLLM [runs|does not run] on the CPU",
    "others_gib": "other processes [hold|do not hold] much of the GPU's memory",
    "outside_gib": "another process [holds|does not hold] the weights for vLLM",
    "own_flag == --moe-backend": "the error [quotes|does not quote] a `--moe-backend`",
    "own_flag": "the error names [a|no] flag that you set",
    "quantized": "the checkpoint [is|is not known to be] quantized",
    "served_here": "the release is [|not ]known to have the model",
    "stated_conflicts": "vLLM's own range [excludes|does not exclude] the version asked for",
    "tied_to_torch": "the package [must|need not] match a torch that is not known",
    "torch_is_pinned": "the installed torch is [|not ]the one that the release pins",
    "torch_pin": "the release's torch is [|not ]known",
    "transformers_pin": "the release's transformers is [|not ]known",
    "weights_fill": "the weights [nearly fill|leave room on] the GPU",
    # From patterns that are too rich to spell out.
    "died": "[a|no] Ray actor died",
    "drafter": "the error is [|not ]about speculative decoding",
    "experts": "the error is [|not ]about the weights of experts",
    "flashinfer_class": "the error names [a|no] class of FlashInfer",
    "no_file": "the script is [|not ]missing as a file",
    "quoted": "the adapter's name [starts|does not start] with a bracket",
    "transformers_class": "the error names [a|no] class of transformers",
    "reasons ~ (?<!_)dtype not": "the model's data type is [|not ]among the reasons",
    "words ~ (^| )(vllm|serve|python3?|(/bin/)?(ba)?sh)( |$)":
        "the stray words [name|do not name] a program",
    "words ~ ^(\\\\|$)":
        "the stray word is [a backslash or a blank|neither a backslash nor a blank]",
}
SUBJECTS = {
    "version": "vLLM's release", "model": "the model's name", "architecture": "the architecture",
    "phase": "the phase", "engine": "the engine", "platform": "the platform",
    "orchestrator": "the orchestrator", "gpu_name": "the GPU's name",
    "gpu_count": "the number of GPUs", "gpu_total_gib": "the GPU's memory in GiB",
    "capability": "the compute capability", "driver_version": "the driver's version",
    "driver_cuda": "the driver's CUDA version", "torch_version": "torch's version",
    "python_version": "Python's version", "quantization": "the quantization method",
    "dtype": "the data type", "kv_cache_dtype": "the KV cache's data type",
    "attention_backend": "the attention backend", "max_model_len": "the context length",
    "max_num_batched_tokens": "the batch's token budget",
    "tensor_parallel_size": "the tensor-parallel size",
    "pipeline_parallel_size": "the pipeline-parallel size",
    "data_parallel_size": "the data-parallel size", "utilization": "the memory utilization",
    "checkpoint_gib": "the checkpoint's size in GiB", "weights_gib": "the weights' size in GiB",
    "kv_cache_gib": "the KV cache's size in GiB", "offloaded_gib": "the offloaded size in GiB",
    "kv_cache_tokens": "the KV cache's size in tokens", "concurrency": "the maximum concurrency",
    "kv_cache_blocks": "the KV cache's size in blocks",
    "graphs_gib": "the CUDA graphs' size in GiB",
    "graph_estimate_gib": "the estimate for CUDA graphs in GiB", "ended_by": "what ended the run",
    "exit_code": "the exit code", "startup_seconds": "the time to the failure in seconds",
    "transformers_version": "transformers' version", "build": "the installed build",
    "plugins": "the list of plugins", "gpus_visible": "the number of visible GPUs",
    "memory_limit_gib": "the limit on host RAM in GiB", "oom_kills": "the number of OOM kills",
    "shm_free_gib": "the room in `/dev/shm` in GiB", "open_files": "the limit on open files",
    "compilers": "the list of compilers",
    "package": "the package that raised the error", "category": "the category",
    "kind": "the kind of failure", "stack": "the end of the traceback",
    "message": "the error",
    # From the calculators, and from patterns whose groups have terse names.
    "blocks": "the number of cache blocks", "build_cuda": "the build's CUDA version",
    "cc": "the compute capability", "compiler_error": "the compiler's error",
    "current": "the compute capability", "findings": "what is said of the refused flags",
    "free_mib": "the free space in MiB", "given": "the given value",
    "held_gib": "the memory in use in GiB", "importer": "the importing package",
    "misfit": "the package that does not fit",
    "major": "the library's major version", "majors": "the supported major version",
    "reasons": "the list of reasons", "site": "the failing part", "status": "the HTTP status",
    "used": "the one in use", "waited": "the wait in seconds", "words": "the stray text",
}
# fmt: on
_COMPARISONS = {
    "==": "is [|not ]{}",
    "!=": "is [other than {}|{} or unknown]",
    "<": "is [|not ]below {}",
    "<=": "is [at most|not at or below] {}",
    ">": "is [|not ]above {}",
    ">=": "is [at least|not at or above] {}",
}
_VERSION_COMPARISONS = _COMPARISONS | {
    "<": "is [older than {}|{} or newer]",
    "<=": "is [{} or older|newer than {}]",
    ">": "is [newer than {}|{} or older]",
    ">=": "is [{} or newer|older than {}]",
}
_WRITTEN_WITHOUT_DOT = ("capability", "current")
_FEW_VALUES = {
    "phase": {phase: str(words) for phase, words in wording.PHASES.items()},
    **{
        name: {value: code(value) for value in re.findall(r"`(\w+)`", PUBLIC[name])}
        for name in ("platform", "orchestrator")
    },
}


def in_words(conditions: Sequence[str], match: Match) -> str:
    """One clause for conditions that must all hold. `match` has the groups that they may name."""
    *first, last = dict.fromkeys(_clause(text, match) for text in conditions)
    if not first:
        return last
    has_lists = len(first) > 1 or " or " in first[0]
    return f"{', '.join(first)}{',' * has_lists} and {last}"


def _clause(text: str, match: Match) -> str:
    condition = parse_condition(text)
    name, negated = condition.name, condition.negated
    if clause := CLAUSES.get(text.removeprefix("not ")):
        return _chosen(clause, negated)
    is_setting = name.startswith(("-", "$"))
    subject = code(name.lstrip("$")) if is_setting else SUBJECTS.get(name)
    if condition.operator:
        return f"{subject or 'the ' + name.replace('_', ' ')} {_predicate(condition)}"
    if is_setting:
        return f"{subject} {_chosen('is [|not ]set', negated)}"
    if not subject and (texts := texts_of_group(name, _patterns_of(match))):
        return _chosen("the log [holds|does not hold] ", negated) + wording.either(
            list(map(code, texts))
        )
    shows = _chosen("the log [shows|does not show] ", negated)
    return shows + (subject or "the " + name.replace("_", " "))


def _predicate(condition: Condition) -> str:
    name, operand, negated = condition.name, condition.operand, condition.negated
    if condition.operator == "~":
        if name in _FEW_VALUES and (values := _values_matching(name, operand)):
            return _chosen("is [|not ]", negated) + wording.either(values)
        matches = _chosen("[matches|does not match] the pattern ", negated) + code(operand)
        return what_matches(operand, negated=negated) or matches
    if name in _WRITTEN_WITHOUT_DOT and operand.isdecimal():
        operand = f"{int(operand) / 10:.1f}"
    elif not re.fullmatch(r"-?[\d.]+", operand):
        operand = _FEW_VALUES.get(name, {}).get(operand) or code(operand)
    comparisons = _VERSION_COMPARISONS if name == "version" else _COMPARISONS
    return _chosen(comparisons[condition.operator or ""], negated).replace("{}", operand)


def _values_matching(name: str, pattern: str) -> list[str]:
    values = _FEW_VALUES[name].items()
    return [words for value, words in values if search(f"(?i){pattern}", value) is not None]


def _patterns_of(match: Match) -> str:
    given = (match.type, match.message, match.frames, match.heading, match.earlier)
    return "\n".join(filter(None, given))


def _chosen(words: str, negated: bool) -> str:
    return re.sub(r"\[([^|\]]*)\|([^\]]*)\]", r"\2" if negated else r"\1", words)

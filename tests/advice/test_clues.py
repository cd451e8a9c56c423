"""What an unknown error is about decides its first fix."""

import pytest

from tests.advice.failures import changes, fixes_for, log_of
from tests.logs import API, last_run, record

MODEL = "vllm/model_executor/models/acme.py:forward"
PROFILE = "vllm/v1/worker/gpu_worker.py:determine_available_memory"
LOADING = "vllm/model_executor/models/acme.py:load_weights"
HALF = "'dtype': 'half'"

# The error, the launch, the release, and the first fix's change.
CASES = [
    ("RuntimeError: expected scalar type Half but found BFloat16", HALF, "0.24.0", "no --dtype"),
    ("RuntimeError: \"acme\" not implemented for 'BFloat16'", "", "0.24.0", "--dtype=half"),
    ("RuntimeError: Acme only support fp16 and bf16 data type", "'dtype': 'float32'", "0.24.0", "no --dtype"),
    ("RuntimeError: Acme only support fp16 and bf16 data type", "", "0.24.0", "--dtype=bfloat16"),
    ("RuntimeError: Acme only supports bfloat16 and float16", "", "0.24.0", "--dtype=bfloat16"),
    ("RuntimeError: Acme only supports float16", "", "0.24.0", "--dtype=half"),
    ("RuntimeError: the logits hold nan", HALF, "0.24.0", "--dtype=bfloat16"),
    ("RuntimeError: the block size is odd", "'block_size': 8", "0.24.0", "no --block-size"),
    ("RuntimeError: odd RoPE factor", "'rope_scaling': {'factor': 2}", "0.8.5", "no --rope-scaling"),
    ("RuntimeError: no pooler was built", "'task': 'embed'", "0.8.5", "no --task"),
    ("RuntimeError: no pooler was built", "'convert': 'embed'", "0.24.0", "no --convert"),
    ("KeyError: 'layers.0.mlp.down_proj.weight.absmax'", "", "0.7.3", "--quantization=bitsandbytes --load-format=bitsandbytes"),
    ("AttributeError: 'LLMEngine' object has no attribute 'model_executor'", "", "0.8.5", "VLLM_ENABLE_V1_MULTIPROCESSING=0"),
    ("zmq.error.ZMQError: No such file or directory for ipc path \"/gone/a\".", "", "0.24.0", "VLLM_RPC_BASE_PATH=/tmp"),
    ("RuntimeError: Triton Error [CUDA]: invalid argument", "'max_num_batched_tokens': 65536", "0.24.0", "--max-num-batched-tokens=8192"),
    ("ValueError: Acme only support 'bitsandbytes' load format", "", "0.7.3", "--quantization=bitsandbytes --load-format=bitsandbytes"),
    ("RuntimeError: MistralTokenizer is odd", "'tokenizer_mode': 'mistral'", "0.8.5", "no --tokenizer-mode"),
    ("RuntimeError: MistralTokenizer is odd", "", "0.24.0", "--tokenizer-mode=hf"),
    ("OSError: Make sure that a Mistral tokenizer is present in [].", "'tokenizer_mode': 'mistral'", "0.8.5", "no --tokenizer-mode"),
    ("ValueError: No tokenizer file found.", "", "0.24.0", "--tokenizer-mode=hf"),
    ("RuntimeError: \"acme\" not implemented for 'Half'", "", "0.24.0", "--dtype=bfloat16"),
    ("ValueError: Duplicated timeseries in CollectorRegistry: {'vllm:acme'}", "", "0.8.5", "--disable-log-stats"),
    ("ValueError: LoRA is not supported with chunked prefill yet.", "'enable_lora': True", "0.6.6", "--enable-chunked-prefill=False"),
    ("RuntimeError: a sliding window is not allowed here", "", "0.8.5", "--disable-sliding-window"),
    ("RuntimeError: Unable to get JIT kernel for brgemm", "", "0.24.0", "--dtype=float32"),
    ("ValueError: GPU memory utilization must be less than 1.0. Got 80.0.", "", "0.8.5", "--gpu-memory-utilization=0.8"),
    ("ValueError: LoRA is not enabled.", "", "0.8.5", "--enable-lora"),
    ("AssertionError: the tokenizer is None", "'skip_tokenizer_init': True", "0.18.0", "no --skip-tokenizer-init"),
    ("AttributeError: 'NoneType' object has no attribute 'enable_kv_scales_calculation'", "'calculate_kv_scales': True", "0.10.2", "no --calculate-kv-scales"),
    ("RuntimeError: CUDA error: OS call failed", "", "0.7.3", "--swap-space=0"),
]  # fmt: skip


@pytest.mark.parametrize(("error", "arguments", "version", "change"), CASES)
def test_the_subject_of_the_message_gives_the_first_fix(error, arguments, version, change):
    keys = {"arguments": arguments, "version": version, "serving": False}
    assert changes(fixes_for(PROFILE, MODEL, error=error, **keys)[0]) == change
    assert change not in map(changes, fixes_for(PROFILE, MODEL, **keys))


def test_a_cpu_that_lacks_a_kernel_gets_float32():
    error = "RuntimeError: \"acme_cpu\" not implemented for 'Half'"
    cpu = record(API, "Automatically detected platform cpu.")
    assert changes(fixes_for(MODEL, error=error, before=cpu)[0]) == "--dtype=float32"


def test_settings_that_a_message_only_lists_are_no_clue():
    error = "RuntimeError: nothing fits Config(dtype=torch.float16, block_size=8)"
    fixes = fixes_for(MODEL, error=error, arguments=f"{HALF}, 'block_size': 8")
    assert [fix.unset for fix in fixes if fix.unset] == []


@pytest.mark.parametrize(("size", "is_blamed"), [(4, True), (1, False)])
def test_a_size_that_does_not_divide_blames_the_split_only_if_there_is_one(size, is_blamed):
    error = "RuntimeError: start (4) + length (2) exceeds dimension size (5)."
    arguments = f"'tensor_parallel_size': {size}"
    fixes = fixes_for(LOADING, error=error, arguments=arguments, serving=False)
    assert ("Lower `--tensor-parallel-size`" in fixes[0].text) is is_blamed


def test_eager_mode_is_not_offered_for_shapes_that_clash():
    error = "RuntimeError: The size of tensor a (7) must match the size of tensor b (8)"
    assert "--enforce-eager" not in map(changes, fixes_for(MODEL, error=error))
    assert "--enforce-eager" in map(changes, fixes_for(MODEL))


@pytest.mark.parametrize("error", ["RuntimeError: odd", "RuntimeError: CUDA error: odd"])
def test_the_older_engine_does_not_lead_for_being_on_the_stack(error):
    frames = ("vllm/v1/worker/gpu_model_runner.py:execute_model", MODEL)
    offered = list(map(changes, fixes_for(*frames, error=error, version="0.9.2")))
    assert offered[0] == "--enforce-eager"
    assert "VLLM_USE_V1=0" in offered


def test_an_upgrade_stands_among_the_first_three_guesses():
    frames = ("vllm/lora/models.py:run", "vllm/v1/attention/backends/flashinfer.py:build")
    error = "RuntimeError: CUDA error: odd"
    fixes = fixes_for(*frames, error=error, arguments="'enable_lora': True")
    assert [fix.text.startswith("Upgrade") for fix in fixes[:4]] == [False, False, True, False]


def test_a_library_whose_getattr_reports_vllms_slip_is_not_blamed():
    frames = ("vllm/entrypoints/launcher.py:serve_http", "starlette/datastructures.py:__getattr__")
    error = "AttributeError: 'State' object has no attribute 'acme'"
    fixes = fixes_for(*frames, error=error, serving=False)
    assert fixes[0].text.startswith("Upgrade vLLM")
    assert not any("starlette" in fix.text for fix in fixes)


def test_a_flag_that_the_message_spells_as_words_is_named():
    fixes = fixes_for(
        "vllm/config/model.py:check",
        error="ValueError: Odd tokenizer mode.",
        arguments="'tokenizer_mode': 'slow'",
        serving=False,
    )
    assert "`--tokenizer-mode`" in fixes[0].text


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("RuntimeError: device >= 0 && device < num_gpus failed", "before Python starts"),
        ("RuntimeError: not on the same device: cuda:0 and cuda:1", "a process of its own"),
        ("TypeError: AcmeForCausalLM.forward() got an unexpected keyword argument 'a'", "Upgrade vLLM"),
        ("RuntimeError: Please enable aiter with VLLM_ROCM_USE_AITER=1", "`VLLM_ROCM_USE_AITER=1`"),
        ("KeyError: 'RANK'", "`torchrun`"),
        ("AssertionError: tensor model parallel group is not initialized", "`LLM()`"),
        ("ValueError: At most 1 image(s) may be provided in one prompt.", "Raise that kind of media"),
        ("ValueError: height:20 or width:300 must be larger than factor:28", "resize"),
        ("RuntimeError: CUDA driver error: operation not supported", "expandable_segments"),
        ("AttributeError: module 'vllm.acme' has no attribute 'a'", "made for this vLLM release"),
    ],
)  # fmt: skip
def test_a_cure_outside_the_command_leads_too(error, words):
    assert words in fixes_for(MODEL, error=error, serving=False)[0].text


ILLEGAL_ACCESS = "RuntimeError: CUDA error: an illegal memory access was encountered"


@pytest.mark.parametrize("error", [ILLEGAL_ACCESS, "RuntimeError: CUDA error: odd failure"])
def test_a_chosen_feature_is_blamed_before_the_release(error):
    chosen = "'tensor_parallel_size': 2, 'decode_context_parallel_size': 2"
    assert "context-parallel-size" in fixes_for(MODEL, error=error, arguments=chosen)[0].text
    assert not any("context-parallel" in fix.text for fix in fixes_for(MODEL, error=error))


def test_a_feature_that_the_message_demands_is_not_turned_off():
    error = "AssertionError: EPLB must used in expert parallelism mode"
    fixes = fixes_for(MODEL, error=error, serving=False)
    assert not any("--enable-expert-parallel" in fix.unset for fix in fixes)


def test_code_that_needs_the_older_engine_is_told_so():
    error = "AttributeError: 'LLMEngine' object has no attribute 'scheduler'"
    assert fixes_for(MODEL, error=error, version="0.8.5")[0].set == {"VLLM_USE_V1": "0"}


def test_a_failed_probe_of_peer_access_is_skipped():
    fixes = fixes_for("torch/cuda/__init__.py:can_device_access_peer", serving=False)
    assert changes(fixes[0]) == "--disable-custom-all-reduce"


def test_a_weight_that_is_not_on_the_gpu_blames_offloading():
    error = "RuntimeError: b_q_weight is not on GPU"
    fixes = fixes_for(LOADING, error=error, arguments="'cpu_offload_gb': 4", serving=False)
    assert changes(fixes[0]) == "no --cpu-offload-gb"


@pytest.mark.parametrize(
    ("frame", "error", "advice"),
    [
        (MODEL, "RuntimeError: 3 is greater than the number of GPU LoRA slots", "`--max-loras`"),
        (PROFILE, "RuntimeError: ErrorMemoryAllocation", "Stop other processes"),
    ],
)
def test_a_shortage_names_what_frees_it(frame, error, advice):
    assert any(advice in fix.text for fix in fixes_for(frame, error=error, serving=False))


def test_an_unknown_error_of_rays_gets_the_launch_without_ray():
    fixes = fixes_for("ray/_private/worker.py:get", arguments="'tensor_parallel_size': 2")
    assert "--distributed-executor-backend=mp" in map(changes, fixes)


def test_a_check_without_a_message_is_not_said_to_name_a_setting():
    log = log_of("vllm/config/cache.py:verify", error="AssertionError", serving=False)
    texts = " ".join(fix.text for fix in last_run(log.replace("call()", "assert odd")).fixes)
    assert "gives no reason" in texts
    assert "the message names" not in texts


def test_of_two_that_exclude_each_other_the_default_goes_before_any_general_advice():
    error = "ValueError: Speculative decoding and chunked prefill are currently mutually exclusive"
    launch = {"arguments": "'speculative_model': 'acme/d'", "version": "0.6.6", "serving": False}
    first = fixes_for("vllm/config.py:verify", error=error, **launch)[0]
    assert changes(first) == "--enable-chunked-prefill=False"


@pytest.mark.parametrize(
    ("frame", "error", "arguments", "words"),
    [
        (MODEL, "KeyError: 'rope_type'", "'rope_scaling': {'type': 'yarn'}", "rename the key `type`"),
        ("vllm/entrypoints/chat_utils.py:apply_hf_chat_template", 'TypeError: can only concatenate str (not "list") to str', "", "content-format string"),
        (MODEL, "ValueError: num_speculative_tokens was provided without speculative model.", "'speculative_config': {'method': 'eagle3'}", "needs a drafter"),
        (MODEL, "ValueError: The model's max seq len (256) is larger than the maximum number of tokens that can be stored in KV cache (16).", "'num_gpu_blocks_override': 1", "Remove `--num-gpu-blocks-override`"),
    ],
)  # fmt: skip
def test_the_users_own_setting_is_mended_first(frame, error, arguments, words):
    fixes = fixes_for(frame, error=error, arguments=arguments, version="0.10.2", serving=False)
    assert words in fixes[0].text


@pytest.mark.parametrize(("version", "is_offered"), [("0.9.1", True), ("0.10.2", False)])
def test_a_cpu_build_is_sent_to_engine_v0_only_while_it_has_one(version, is_offered):
    error = "NotImplementedError: VLLM_USE_V1=1 is not supported with --kv-cache-dtype."
    before = record(API, "Automatically detected platform cpu.")
    fixes = fixes_for(MODEL, error=error, version=version, before=before, serving=False)
    assert ("VLLM_USE_V1=0" in map(changes, fixes)) is is_offered


def test_aiter_is_not_turned_off_on_another_platform():
    def offered(platform):
        before = record(API, f"Automatically detected platform {platform}.")
        return [changes(fix) for fix in fixes_for("vllm/_aiter_ops.py:is_enabled", before=before)]

    assert "VLLM_ROCM_USE_AITER=0" in offered("rocm")
    assert "VLLM_ROCM_USE_AITER=0" not in offered("cpu")

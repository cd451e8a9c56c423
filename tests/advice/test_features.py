"""An unknown error inside a feature gets the user's command without that feature."""

import pytest

from tests.advice.failures import changes, fixes_for, log_of
from tests.logs import API, ENGINE, failed_start, last_run, record
from vllm_triage.library.features import features

SPECULATION = "'speculative_config': {'method': 'ngram', 'num_speculative_tokens': 2}"
MOE = "vllm/model_executor/layers/fused_moe"
LINEAR = "vllm/model_executor/kernels/linear"
ATTENTION = "vllm/v1/attention/backends"
TALK = "vllm/distributed/device_communicators"
TWO = "'tensor_parallel_size': 2"

# The feature, its innermost frame, the launch, the release, and the first fix's change.
CASES = [
    ("speculative-decoding", "vllm/v1/spec_decode/eagle.py:propose", SPECULATION, "0.24.0", "no --speculative-config"),
    ("speculative-decoding", "vllm/spec_decode/top1_proposer.py:propose", "'speculative_model': 'd', 'num_speculative_tokens': 3", "0.7.3", "no --speculative-model no --num-speculative-tokens"),
    ("lora", "vllm/lora/ops/triton_ops/lora_shrink_op.py:run", "'enable_lora': True", "0.24.0", "no --enable-lora"),
    ("kv-connector", "lmcache/v1/cache_engine.py:store", "'kv_transfer_config': {'kv_connector': 'X'}", "0.24.0", "no --kv-transfer-config"),
    ("kv-connector", "vllm/v1/kv_offload/worker.py:copy", "'kv_offloading_size': 8.0", "0.24.0", "no --kv-offloading-size"),
    ("weight-offloading", "vllm/model_executor/offloader/uva.py:forward", "'cpu_offload_gb': 4.0", "0.24.0", "no --cpu-offload-gb"),
    ("cache-dtype", "vllm/v1/attention/ops/triton_turboquant_store.py:store", "'kv_cache_dtype': 'turboquant_k8v4'", "0.24.0", "--kv-cache-dtype=auto"),
    ("encoder-graphs", "vllm/v1/worker/encoder_cudagraph.py:replay", "'compilation_config': {'cudagraph_mm_encoder': True}", "0.24.0", "--compilation-config.cudagraph_mm_encoder=false"),
    ("multi-step", "vllm/worker/multi_step_model_runner.py:step", "'num_scheduler_steps': 8", "0.7.3", "no --num-scheduler-steps"),
    ("sleep-mode", "vllm/device_allocator/cumem.py:wake_up", "'enable_sleep_mode': True", "0.24.0", "no --enable-sleep-mode"),
    ("fast-loader", "fastsafetensors/loader.py:copy", "'load_format': 'fastsafetensors'", "0.24.0", "no --load-format"),
    ("config-overrides", "vllm/model_executor/layers/rotary_embedding/__init__.py:get_rope", "'hf_overrides': {'a': 1}", "0.24.0", "no --hf-overrides"),
    ("specialized-decode", "vllm/models/acme/nvidia/specialized_decode/front.py:run", "'kernel_config': {'monokernel': True}", "0.35.0", "--kernel-config.monokernel=false"),
    ("encoder-connector", "vllm/distributed/ec_transfer/ec_connector/io.py:load", "'ec_transfer_config': {'ec_connector': 'X'}", "0.35.0", "no --ec-transfer-config"),
    ("routed-experts", "vllm/distributed/aux_output_connector/worker.py:commit", "'enable_return_routed_experts': True", "0.35.0", "no --enable-return-routed-experts"),
    ("mamba-backend", "flashinfer/mamba/update.py:run", "'mamba_backend': 'flashinfer'", "0.35.0", "no --mamba-backend"),
    ("fast-prefill", "vllm/model_executor/models/gemma3n.py:fast_prefill_forward", "'kv_sharing_fast_prefill': True", "0.35.0", "no --kv-sharing-fast-prefill"),
    ("cache-events", "vllm/distributed/kv_events.py:publish", "'kv_events_config': {'enable_kv_cache_events': True}", "0.35.0", "no --kv-events-config"),
    ("tracing", "opentelemetry/exporter/otlp/grpc.py:export", "'otlp_traces_endpoint': 'grpc://collector:4317'", "0.35.0", "no --otlp-traces-endpoint"),
    ("numa-binding", "vllm/utils/numa_utils.py:get_auto_numa_nodes", "'numa_bind': True", "0.35.0", "no --numa-bind"),
    ("jit-warm-up", "vllm/model_executor/warmup/jit_warmup.py:warmup", "", "0.35.0", "--kernel-config.enable_jit_warmup=false"),
    ("tool-parser", "vllm/tool_parsers/hermes_tool_parser.py:parse", "'tool_call_parser': 'hermes'", "0.24.0", "no --tool-call-parser"),
    ("reasoning-parser", "vllm/reasoning/qwen3_reasoning_parser.py:parse", "'reasoning_parser': 'qwen3'", "0.24.0", "no --reasoning-parser"),
    ("load-balancing", "vllm/distributed/eplb/eplb_state.py:step", "'enable_eplb': True", "0.24.0", "no --enable-eplb"),
    ("batch-overlap", "vllm/v1/worker/ubatching.py:wait", "'enable_dbo': True", "0.24.0", "no --enable-dbo"),
    ("context-parallel", "vllm/v1/worker/cp_utils.py:split", "'decode_context_parallel_size': 2", "0.24.0", "no --decode-context-parallel-size"),
    ("expert-parallel", "deep_ep/buffer.py:dispatch", "'enable_expert_parallel': True", "0.24.0", "no --enable-expert-parallel"),
    ("data-parallel", "vllm/v1/worker/dp_utils.py:sync", "'data_parallel_size': 2", "0.24.0", "no --data-parallel-size"),
    ("pipeline-parallel", "vllm/v1/worker/gpu/pp_utils.py:receive", f"{TWO}, 'pipeline_parallel_size': 2", "0.24.0", "--tensor-parallel-size=4 no --pipeline-parallel-size"),
    ("custom-all-reduce", f"{TALK}/custom_all_reduce.py:capture", TWO, "0.24.0", "--disable-custom-all-reduce"),
    ("symmetric-memory", f"{TALK}/symm_mem.py:all_reduce", TWO, "0.24.0", "VLLM_ALLREDUCE_USE_SYMM_MEM=0"),
    ("flashinfer-all-reduce", "flashinfer/comm/allreduce.py:run", TWO, "0.24.0", "VLLM_ALLREDUCE_USE_FLASHINFER=0 --compilation-config.pass_config.fuse_allreduce_rms=false"),
    ("ray", "ray/dag/compiled_dag_node.py:execute", "'distributed_executor_backend': 'ray'", "0.24.0", "--distributed-executor-backend=mp"),
    ("aiter", "aiter/ops/norm.py:run", "", "0.24.0", "VLLM_ROCM_USE_AITER=0"),
    ("deep-gemm", "vllm/utils/deep_gemm.py:fp8_gemm_nt", "", "0.24.0", "VLLM_USE_DEEP_GEMM=0"),
    ("flashinfer-sampler", "flashinfer/sampling.py:top_k", "", "0.24.0", "VLLM_USE_FLASHINFER_SAMPLER=0"),
    ("flashinfer-autotune", "vllm/model_executor/warmup/kernel_warmup.py:flashinfer_autotune", "", "0.24.0", "--no-enable-flashinfer-autotune"),
    ("flashinfer-moe", "flashinfer/fused_moe/core.py:run", "", "0.24.0", "--moe-backend=triton"),
    ("flashinfer-moe", "flashinfer/fused_moe/core.py:run", "'quantization': 'modelopt_fp4'", "0.24.0", "--moe-backend=marlin"),
    ("flashinfer-moe", "flashinfer/fused_moe/core.py:run", "", "0.13.0", "VLLM_USE_FLASHINFER_MOE_FP8=0 VLLM_USE_FLASHINFER_MOE_FP4=0"),
    ("cutlass-moe", f"{MOE}/experts/cutlass_moe.py:apply", "", "0.24.0", "--moe-backend=triton"),
    ("marlin-moe", f"{MOE}/experts/marlin_moe.py:apply", "'quantization': 'awq_marlin'", "0.24.0", "--quantization=moe_wna16"),
    ("triton-moe", "triton_kernels/matmul_ogs.py:run", "'quantization': 'mxfp4'", "0.24.0", "--moe-backend=marlin"),
    ("other-moe", f"{MOE}/experts/fused_humming_moe.py:apply", "'moe_backend': 'humming'", "0.24.0", "no --moe-backend"),
    ("flashinfer-linear", "flashinfer/gemm/gemm_base.py:bmm_fp8", "", "0.24.0", "--linear-backend=cutlass"),
    ("cutlass-linear", f"{LINEAR}/nvfp4/cutlass.py:apply_weights", "", "0.24.0", "--linear-backend=marlin"),
    ("machete-linear", f"{LINEAR}/mixed_precision/machete.py:apply_weights", "", "0.24.0", "VLLM_DISABLED_KERNELS=MacheteLinearKernel"),
    ("marlin-linear", f"{LINEAR}/mixed_precision/marlin.py:apply_weights", "", "0.24.0", "VLLM_DISABLED_KERNELS=MarlinLinearKernel"),
    ("other-linear", f"{LINEAR}/mixed_precision/conch.py:apply_weights", "'linear_backend': 'conch'", "0.24.0", "no --linear-backend"),
    ("flash-attention-3", "vllm/vllm_flash_attn/cute/interface.py:run", "", "0.24.0", "--attention-config.flash_attn_version=2"),
    ("cascade-attention", "vllm/v1/acme.py:cascade_attention", "", "0.24.0", "--disable-cascade-attn"),
    ("gdn-attention", "flashinfer/gdn_prefill.py:run", "", "0.24.0", "--gdn-prefill-backend=triton"),
    ("encoder-attention", "vllm/v1/attention/ops/vit_attn_wrappers.py:run", "", "0.24.0", "--mm-encoder-attn-backend=TORCH_SDPA"),
    ("attention", f"{ATTENTION}/flashinfer.py:build", "", "0.24.0", "--attention-backend=TRITON_ATTN"),
    ("attention", f"{ATTENTION}/flashinfer.py:build", "'attention_backend': 'FLASHINFER'", "0.24.0", "no --attention-backend"),
    ("attention", f"{ATTENTION}/flash_attn.py:build", "", "0.10.2", "VLLM_ATTENTION_BACKEND=TRITON_ATTN_VLLM_V1"),
    ("attention", f"{ATTENTION}/mla/flashattn_mla.py:build", "", "0.29.0", "--attention-backend=TRITON_MLA"),
    ("attention", f"{ATTENTION}/triton_attn.py:build", "", "0.24.0", "--attention-backend=FLEX_ATTENTION"),
    ("structured-output", "xgrammar/matcher.py:accept", "", "0.24.0", "--structured-outputs-config.backend=guidance"),
    ("multimodal", "vllm/model_executor/models/siglip.py:forward", "", "0.24.0", "--language-model-only"),
    ("media-cache", "vllm/multimodal/cache.py:get", "", "0.24.0", "--mm-processor-cache-gb=0"),
    ("prefix-caching", "vllm/v1/core/kv_cache_coordinator.py:find_longest_cache_hit", "", "0.24.0", "--no-enable-prefix-caching"),
    ("chunked-prefill", "vllm/model_executor/acme.py:_compute_prefill_context", "", "0.24.0", "--no-enable-chunked-prefill"),
    ("async-scheduling", "vllm/v1/core/sched/async_scheduler.py:update", "", "0.24.0", "--no-async-scheduling"),
    ("async-scheduling", "vllm/v1/core/sched/async_scheduler.py:update", "'async_scheduling': True", "0.11.0", "no --async-scheduling"),
    ("extensible-cache", "vllm/v1/worker/extensible_kv_cache.py:grow", "", "0.35.0", "--no-enable-extensible-kv-cache"),
    ("compile-cache", "vllm/compilation/caching.py:deserialize", "", "0.24.0", "VLLM_DISABLE_COMPILE_CACHE=1"),
    ("compilation", "torch/fx/passes/split_module.py:split", "", "0.24.0", "--enforce-eager"),
    ("graph-capture", "vllm/v1/worker/gpu_model_runner.py:capture_model", "", "0.24.0", "--enforce-eager"),
    ("v2-runner", "vllm/v1/worker/gpu/input_batch.py:prepare", "", "0.24.0", "VLLM_USE_V2_MODEL_RUNNER=0"),
    ("attention", "vllm/attention/backends/flash_attn.py:forward", "", "0.7.3", "VLLM_ATTENTION_BACKEND=XFORMERS"),
    ("rocm-triton-attention", "vllm/attention/ops/triton_flash_attention.py:forward", "", "0.7.3", "VLLM_USE_TRITON_FLASH_ATTN=0"),
    ("async-output", "vllm/worker/model_runner.py:async_callback", "", "0.7.3", "--disable-async-output-proc"),
    ("v1-engine", "vllm/v1/sample/sampler.py:forward", "", "0.9.2", "VLLM_USE_V1=0"),
    ("transformers-backend", "vllm/model_executor/models/transformers/base.py:forward", "'model_impl': 'transformers'", "0.24.0", "no --model-impl"),
]  # fmt: skip
BY_WORDS = [
    ("batch-invariance", "the batch invariant kernel lacks this shape", "no VLLM_BATCH_INVARIANT"),
    ("prefix-caching", "Acme currently does not support prefix caching", "--no-enable-prefix-caching"),
    ("hybrid-cache", "the hybrid KV cache has uneven pages", "--disable-hybrid-kv-cache-manager"),
    ("graph-capture", "a copy was made while capturing", "--enforce-eager"),
    ("rust-front-end", "the Rust frontend gave no answer", "VLLM_USE_RUST_FRONTEND=0"),
]  # fmt: skip
PROGRAMS = [
    ("plugin", "vllm_ascend/ops/rope.py:forward", "`vllm-ascend`"),
    ("general-plugin", "vllm/plugins/__init__.py:load_general_plugins a/b.py:go", "VLLM_PLUGINS"),
    ("trainer", "unsloth_zoo/vllm_utils.py:patch", "`unsloth`"),
    ("profiler", "viztracer/main.py:run", "`viztracer`"),
]
# These have no remedy, and only give an error its category.
STEPS = [
    ("download", "huggingface_hub/file_download.py:http_get"),
    ("tokenizer", "vllm/tokenizers/registry.py:get_tokenizer"),
    ("processor", "vllm/transformers_utils/processor.py:get_processor"),
    ("model-config", "vllm/transformers_utils/config.py:get_config"),
    ("weight-loading", "vllm/model_executor/models/llama.py:load_weights"),
    ("adapter-loading", "vllm/lora/worker_manager.py:_load_adapter"),
    ("media-encoder", "vllm/v1/worker/gpu_model_runner.py:_execute_mm_encoder"),
    ("native-operator", "vllm/_custom_ops.py:rms_norm"),
    ("parallelism", "vllm/distributed/parallel_state.py:all_reduce"),
]


def test_an_error_in_the_encoders_attention_swaps_that_backend_first():
    frames = ("vllm/v1/attention/ops/vit_attn_wrappers.py:run", "vllm/vllm_flash_attn/flash_attn_interface.py:run")  # fmt: skip
    assert changes(fixes_for(*frames)[0]) == "--mm-encoder-attn-backend=TORCH_SDPA"


def test_every_feature_has_a_case():
    covered = {case[0] for case in (*CASES, *BY_WORDS, *PROGRAMS, *STEPS)}
    assert covered == set(features()), "add a row to CASES, BY_WORDS, PROGRAMS or STEPS"
    assert [name for name, _ in STEPS if features()[name].remedies] == []


@pytest.mark.parametrize(("feature", "frame"), [case[:2] for case in (*CASES, *PROGRAMS, *STEPS)])
def test_a_feature_is_at_work_where_its_frame_is(feature, frame):
    (candidate,) = last_run(log_of(*frame.split()), explain=True).why.candidates
    assert feature in candidate.features, "its `frames` do not match this frame"


@pytest.mark.parametrize(("feature", "frame", "arguments", "version", "change"), CASES)
def test_the_first_fix_does_without_the_feature(feature, frame, arguments, version, change):
    first = fixes_for(frame, arguments=arguments, version=version)[0]
    assert changes(first) == change
    assert "vllm serve acme/m" in first.command


@pytest.mark.parametrize(("feature", "message", "change"), BY_WORDS)
def test_a_feature_that_the_message_names_is_turned_off(feature, message, change):
    first = fixes_for("vllm/acme.py:check", error=f"RuntimeError: {message}")[0]
    assert changes(first) == change


@pytest.mark.parametrize(("feature", "frame", "name"), PROGRAMS)
def test_another_program_that_does_not_fit_this_vllm_is_named(feature, frame, name):
    first = fixes_for(*frame.split(), error="TypeError: 'NoneType' object is not iterable")[0]
    assert name in first.text


def test_a_feature_that_the_launch_lacks_is_not_blamed():
    fixes = fixes_for("vllm/acme.py:check", error="RuntimeError: no LoRA or draft model here")
    assert [fix.unset for fix in fixes if fix.unset] == []


def test_a_module_that_is_only_imported_is_not_at_work():
    fixes = fixes_for("vllm/multimodal/video.py:<module>", "acme/core.py:<module>", serving=False)
    assert not any("--language-model-only" in fix.set for fix in fixes)


def test_what_the_user_turned_on_goes_before_what_is_innermost():
    frames = ("vllm/v1/spec_decode/eagle.py:propose", f"{ATTENTION}/flashinfer.py:build")
    fixes = fixes_for(*frames, arguments=SPECULATION)
    assert list(map(changes, fixes[:2])) == [
        "no --speculative-config",
        "--attention-backend=TRITON_ATTN",
    ]


@pytest.mark.parametrize("evidence", ["mla/flashmla_sparse.py", "mla/indexer.py"])
def test_no_triton_backend_is_offered_for_sparse_attention(evidence):
    assert not any(
        "--attention-backend" in fix.set for fix in fixes_for(f"{ATTENTION}/{evidence}:build")
    )


def test_an_mla_model_is_known_by_the_backend_that_was_logged():
    chosen = record(ENGINE, "Using FLASH_ATTN_MLA attention backend out of potential backends")
    frame = "vllm/vllm_flash_attn/flash_attn_interface.py:flash_attn_varlen_func"
    fixes = fixes_for(frame, before=chosen, version="0.29.0")
    assert [
        fix.set.get("--attention-backend") for fix in fixes if "--attention-backend" in fix.set
    ] == ["TRITON_MLA"]


def test_a_feature_is_turned_off_on_another_platform_without_a_word_of_cuda():
    ascend = record(API, "Platform plugin ascend is activated")
    fixes = fixes_for("torch_npu/npu/graphs.py:capture_end", before=ascend)
    assert changes(fixes[0]) == "--enforce-eager"
    assert [fix.text for fix in fixes if "CUDA" in fix.text or "NVIDIA" in fix.text] == []


def test_a_device_error_suspects_what_the_user_turned_on():
    error = "RuntimeError: CUDA error: invalid configuration argument"
    fixes = fixes_for("vllm/acme.py:run", error=error, arguments="'enable_lora': True")
    assert "no --enable-lora" in map(changes, fixes)


def test_a_feature_that_vllm_called_experimental_is_suspected():
    warning = record(API, "Prefix caching for these layers is experimental.", "WARNING")
    assert changes(fixes_for("acme/ops.py:run", before=warning)[0]) == "--no-enable-prefix-caching"
    assert "--no-enable-prefix-caching" not in map(changes, fixes_for("acme/ops.py:run"))


@pytest.mark.parametrize(
    ("message", "change", "is_offered"),
    [
        ("The odd connector requires prefix caching.", "--no-enable-prefix-caching", False),
        ("Chunked prefill is required for the odd mode.", "--no-enable-chunked-prefill", False),
        ("The odd mode requires prefix caching to be disabled.", "--no-enable-prefix-caching", True),
        ("Prefix caching requires an odd mode.", "--no-enable-prefix-caching", True),
    ],
)  # fmt: skip
def test_what_an_error_demands_is_not_turned_off(message, change, is_offered):
    fixes = fixes_for("vllm/acme.py:check", error=f"RuntimeError: {message}")
    assert (change in map(changes, fixes)) == is_offered


def test_load_balancing_is_known_by_its_full_name():
    error = "ValueError: Expert parallelism load balancing is only supported on CUDA devices now."
    run = last_run(failed_start(error, arguments=", 'enable_eplb': True"))
    assert run.fixes[0].unset == ["--enable-eplb"]

"""The names under which pip knows the modules that vLLM uses."""

from vllm_triage.knowledge.requirements import ever_installed
from vllm_triage.parse.package_names import canonical

TORCH_FAMILY = ("torch", "torchvision", "torchaudio")
# Each is built for one torch, which pip would put in the place of vLLM's.
TIED_TO_TORCH = (*TORCH_FAMILY, "xformers", "triton")

# Only known modules get a `pip install`: a guessed name could fetch a stranger's package.
_SAME_NAME = (
    "accelerate addict av bitsandbytes blobfile boto3 cachetools cloudpickle datasets decord "
    "einops fastapi fastsafetensors gguf helion jinja2 librosa lmcache matplotlib mcp modelscope "
    "msgspec ninja nixl numba numpy openai outlines packaging pandas peft psutil "
    "pydantic safetensors scipy sentencepiece setuptools soundfile starlette tensorizer tiktoken "
    "tilelang timm tokenizers torch torchao torchaudio torchcodec torchvision transformers triton "
    "uvicorn uvloop xformers xgrammar xxhash"
)
_OTHER_NAME = {
    "PIL": "pillow",
    "_distutils_hack": "setuptools",
    "compressed_tensors": "compressed-tensors",
    "cpuinfo": "py-cpuinfo",
    "cutlass": "nvidia-cutlass-dsl",
    "cv2": "opencv-python-headless",
    "distutils": "setuptools",
    "flash_attn": "flash-attn",
    "flashinfer": "flashinfer-python",
    "huggingface_hub": "huggingface-hub",
    "mistral_common": "mistral-common",
    "modelopt": "nvidia-modelopt",
    "open_clip": "open-clip-torch",
    "pydantic_core": "pydantic-core",
    "pynvml": "nvidia-ml-py",
    "quark": "amd-quark",
    "qwen_vl_utils": "qwen-vl-utils",
    "runai_model_streamer": "vllm[runai]",
    "sklearn": "scikit-learn",
    "tvm_ffi": "apache-tvm-ffi",
    "typing_extensions": "typing-extensions",
    "yaml": "pyyaml",
    "zmq": "pyzmq",
}


def pip_name(module: str) -> str | None:
    if module in _SAME_NAME.split():
        return module
    name = canonical(module)
    return _OTHER_NAME.get(module) or (name if name in ever_installed() else None)


def is_known(distribution: str) -> bool:
    return distribution in (*_SAME_NAME.split(), *_OTHER_NAME.values())

"""Names that say nothing about a person or a firm: stock folders, accounts and public models."""

import re
from functools import lru_cache

from vllm_triage.privacy.words import word_set

_SYSTEM = """
    usr local opt var etc bin sbin lib libs libexec include share shared src srv mnt media run tmp
    temp dev shm proc sys root home homes user users public private default global common system
    linux gnu unknown aarch arm amd ppc le darwin macos windows win wsl ubuntu debian redhat conf
    config configs log logs spool lock cgroup fs kernel class devices bus pci net self fd vm dri kfd
    vfio infiniband ld so nix store snap homebrew linuxbrew cellar library frameworks framework
    versions applications volumes volume program programs files appdata roaming documents downloads
    desktop and settings drive mydrive my content kaggle working input inputs output outputs ssl
    certs tls secrets security limits passwd hosts drop caches driver drivers modules module stubs
    cpuinfo cdi
    targets compat current latest main master stable nightly release new old admin administrator ec
    azureuser jovyan runner app apps appuser nonroot nobody cloud sagemaker kube kubelet pods
    kubernetes serviceaccount io docker containerd container containers runtime overlay slurm slurmd
    systemd service services script scripts job jobs batch normal debug staff none
"""
_STORAGE = """
    data dataset datasets scratch pscratch sd work workspace workspaces workdir project projects
    proj group groups storage disk ssd hdd nvme raid nfs gpfs lustre fsx efs ceph cephfs beegfs weka
    afs cvmfs vol pool cluster network export software sw soft tools tool cache cached hub model
    models weights checkpoint checkpoints ckpt ckpts snapshots blobs refs adapter adapters lora
    loras results runs experiments code repo repos git github source test tests example examples
    benchmark benchmarks bench build builds install dist wheel wheels wheelhouse generic pkgs
    packages site template templates plugin plugins docs final merged step epoch target draft llm
    llms ml ai nlp inference infer serve serving server train training eval prod production staging
    api health metrics completions resolve raw simple whl tokenize detokenize pooling score rerank
    classify invocations ping version sleep session resources dir
"""
_SOFTWARE = """
    python py cp cpython pypoetry pyenv pip uv venv venvs env envs environments virtualenv
    virtualenvs conda anaconda miniconda miniforge mamba mambaforge micromamba pixi spack easybuild
    gcc gcccore llvm clang cmake compiler core toolkit cuda cu cudnn nccl nvcc ptxas nvidia hpc sdk
    hpcx ucx rdma sharp mpi openmpi rocm hip intel oneapi habana habanalabs ascend cann atb nnal
    neuron neuronx neuronxcc aws amazon efa ofi gpu gpus cpu tpu xpu npu sm gfx mi rtx gb sbsa torch
    pytorch triton inductor compile vllm flashinfer flash attn xformers deepgemm deep gemm cutlass
    lmcache mooncake nixl aiter ray sglang transformers huggingface hf modelscope xet numba outlines
    tiktoken modelinfos autotune graphs rank pg worker engine executor attention entrypoints
    compilation distributed layers kernels ops utils asyncio multiprocessing aten std cute sysdeps
    unix sysv nptl visual studio community vc auxiliary rdparty egg info
"""
_PUBLISHERS = """
    meta facebook google microsoft openai ibm mistralai moonshotai zai org thudm zhipuai baai
    unsloth thebloke redhatai neuralmagic nousresearch eleutherai allenai bigcode bigscience tiiuae
    opengvlab openbmb minimaxai bytedance tencent baidu coherelabs intfloat lmsys bartowski ailab
    astral sh psf pypa dottxt mlc pydantic numpy
"""
_MODEL_FAMILIES = word_set("""
    qwen qwq llama codellama tinyllama gemma mistral mixtral ministral magistral devstral pixtral
    voxtral deepseek phi glm chatglm gpt opt falcon granite whisper llava nemotron kimi minimax
    minicpm internvl internlm baichuan olmo smollm starcoder bge gte bert jamba hunyuan ernie eagle
    exaone bloom pythia vicuna
""")
_MODEL_WORDS = """
    instruct chat base it coder math vl vision omni audio embedding embed reranker thinking distill
    preview oss mini nano tiny small medium large pro next moe mtp awq gptq gguf fp bf nvfp mxfp int
    bnb bit bits dynamic quantized sft ft dpo rl
"""
_WORDS = word_set(_SYSTEM + _STORAGE + _SOFTWARE + _PUBLISHERS + _MODEL_WORDS) | _MODEL_FAMILIES

# Each holds a word that is also a surname.
_WHOLE_NAMES = word_set("dao-ailab triton-lang")

_HASH = re.compile(r"(?<![a-z0-9])(?=[a-f-]{0,40}\d)[0-9a-f][0-9a-f-]{9,}(?![a-z0-9])|@sha256$")
_LETTERS = re.compile(r"[^\W\d_]+")
# `s1234567` and `ml2024` are logins; `cu128` and `h100` are not.
_LOGIN = re.compile(r"(?!(?:cu|py|cp|sm|gfx|mi|rtx|gb|[abhv])\d{3,4}$)[a-z]{1,3}\d{3,}[a-z]?")
_GENERATED = re.compile(
    r"\.?tmp[a-z0-9_]{8}|\.tmp\w{6}|models--.+"
    r"|(?:pip-(?:build-env|install|modern-metadata|req-build)|nccl|psm|pymp|sem\.mp)[-_][\w-]{6,10}"
)
_SIZE = re.compile(r"[-_x]\d[\d.]{0,5}[bm](?![a-z])")
_ALIAS = re.compile(
    r"(?:user|host|name|dir|value)-\d{1,5}|email-\d{1,5}(?:@example\.com)?|192\.0\.2\.\d{1,3}"
    r"|198\.18\.[1-3]?\d\.\d{1,3}|2001:db8::[0-9a-f]{1,4}(?::\d{1,5})?"
)


def is_alias(name: str) -> bool:
    return bool(_ALIAS.fullmatch(name))


@lru_cache(maxsize=4_096)
def is_public_name(name: str) -> bool:
    """Whether it is made of well-known words and numbers, or was generated by a program."""
    folded = name.lower()
    if folded in _WHOLE_NAMES or _GENERATED.fullmatch(folded) or is_alias(name):
        return True
    words = [word for word in _LETTERS.findall(_HASH.sub("", folded)) if len(word) > 1]
    if not _MODEL_FAMILIES.isdisjoint(words[:2]) and words[0] in _WORDS and _SIZE.search(folded):
        return True
    return _WORDS.issuperset(words) and not _LOGIN.fullmatch(folded)


def names_a_model(name: str) -> bool:
    return not _MODEL_FAMILIES.isdisjoint(_LETTERS.findall(name.lower()))

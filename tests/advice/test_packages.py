import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from vllm_triage.advice.calculators import packages
from vllm_triage.knowledge.releases import all_releases, resolve
from vllm_triage.launch import Launch
from vllm_triage.library.situation import Situation

SITE = "/opt/venv/lib/python3.12/site-packages"


def failure(message="", *, frames="", version=None, **values):
    return Situation(resolve(version), Launch(), values, message, frames)


def test_pins_are_those_of_the_logs_release():
    pins = packages.pins(failure(version="0.11.0"))
    assert pins["torch_pin"] == "2.8.0"
    assert pins["transformers_pin"] == "transformers>=4.55.2,<4.57"
    assert "vllm==0.11.0" in pins["vllm_install"]


@pytest.mark.parametrize(
    ("version", "accepted", "refused"),
    [
        ("0.9.2", "4.53.0", "4.54.0"),
        ("0.19.0", "4.57.6", "5.5.3"),
        ("0.19.1", "5.5.3", "5.4.0"),
        ("0.24.0", "5.5.3", "5.27.1"),
        ("0.27.0", "5.14.1", "5.15.0"),
    ],
)
def test_transformers_is_capped_at_the_date_of_the_release(version, accepted, refused):
    pin = Requirement(packages.pins(failure(version=version))["transformers_pin"])
    assert accepted in pin.specifier
    assert refused not in pin.specifier


def test_every_release_has_an_upper_bound_on_transformers():
    assert all(
        "<" in packages.pins(failure(version=r.name))["transformers_pin"] for r in all_releases()
    )


@pytest.mark.parametrize("version", ["0.10.1.1", "0.8.5.post1"])
def test_a_reinstall_keeps_the_hotfix(version):
    assert f"vllm=={version}`" in packages.pins(failure(version=version))["vllm_install"]


@pytest.mark.parametrize(
    ("version", "platform", "module", "requirement"),
    [
        ("0.10.2", "cuda", "torchvision", "torchvision==0.23.0"),
        ("0.10.2", "cuda", "xformers", "xformers==0.0.32.post1"),
        ("0.13.0", "cuda", "xformers", "xformers torch==2.9.0"),
        ("0.10.2", "rocm", "torchvision", None),
        (None, "cuda", "torchvision", None),
    ],
)
def test_a_missing_package_never_replaces_torch(version, platform, module, requirement):
    found = packages.distribution(failure(version=version, platform=platform, dependency=module))
    assert found.get("requirement") == requirement


def test_a_delisted_package_is_never_installed():
    assert "requirement" not in packages.distribution(failure(dependency="pyairports"))
    assert packages.named_requirement(failure('install it with "pip install pyairports"')) is None


@pytest.mark.parametrize(
    ("version", "facts", "command"),
    [
        ("0.11.0", {}, None),
        ("0.15.0", {}, "pip install flashinfer-jit-cache==0.6.1 --extra-index-url https://flashinfer.ai/whl/cu129"),
        ("0.29.0", {}, "pip install flashinfer-jit-cache==0.6.18 --index-url https://flashinfer.ai/whl/cu130"),
        ("0.29.0", {"torch_version": "2.13.0+cu129"}, "pip install flashinfer-jit-cache==0.6.18 --index-url https://flashinfer.ai/whl/cu129"),
        ("0.35.0", {}, "vllm download-kernels"),
    ],
)  # fmt: skip
def test_flashinfers_kernels_come_from_its_own_index(version, facts, command):
    found = packages.flashinfer_kernels(failure(version=version, **facts))
    assert found.get("jit_cache_install") == command
    assert found["flashinfer_has_cubin"] is bool(command)


@pytest.mark.parametrize(
    ("message", "requirement"),
    [
        ("tokenizers>=0.21,<0.22 is required for a normal functioning of this module, but found tokenizers==0.22.1.", "'tokenizers>=0.21,<0.22'"),
        ("Transformers modeling backend requires transformers>=4.51.0 for this", "'transformers>=4.51.0'"),
        ("Please install flashinfer (>= 0.6.4): pip install flashinfer-python", "'flashinfer-python>=0.6.4'"),
        ("Please install FlashInfer 0.7.2 or later.", "'flashinfer-python>=0.7.2'"),
        ("Please upgrade huggingface_hub to version 0.34.", "'huggingface-hub>=0.34'"),
        ("Numba needs NumPy 2.2 or less. Got NumPy 2.3.", "'numpy<2.3'"),
        ("Please install bitsandbytes>=0.46.1; rm -rf x", "'bitsandbytes>=0.46.1'"),
        ("This requires acme-tools>=1.0", None),
        ("This requires CUDA>=12.8", None),
        ("Found transformers==4.51.0 in the environment", None),
        ("This requires torch>=2.6", None),
        ("This requires numpy>=3,<2", None),
    ],
)  # fmt: skip
def test_a_stated_range_of_a_known_package_becomes_a_requirement(message, requirement):
    assert (packages.stated_range(failure(message)) or {}).get("stated_requirement") == requirement


@pytest.mark.parametrize(
    ("version", "wanted", "requirement", "conflicts", "later"),
    [
        ("0.11.0", "transformers>=4.56", "'transformers>=4.56,<4.57'", None, None),
        ("0.11.0", "transformers>=4.57.1", "'transformers>=4.57.1,<4.58'", None, None),
        ("0.17.0", "transformers>=5.0.0", "'transformers>=5.0.0'", "transformers>=4.56.0,<5", "0.19.1"),
        ("0.11.0", "torch>=2.6", "torch==2.8.0", None, None),
        ("0.11.0", "torch<2.6", "'torch<2.6'", "torch==2.8.0", None),
    ],
)  # fmt: skip
def test_a_stated_range_is_held_against_vllms_own(version, wanted, requirement, conflicts, later):
    found = packages.stated_range(failure(f"It requires {wanted}.", version=version))
    keys = ("stated_requirement", "stated_conflicts", "stated_release")
    assert tuple(map(found.get, keys)) == (requirement, conflicts, later)


@settings(derandomize=True, max_examples=300)
@given(st.text("v12.,*<>=! '`;$(-", max_size=16))
def test_a_stated_requirement_is_one_word_that_pip_can_read(text):
    found = packages.stated_range(failure(f"requires numpy>={text}", version="0.11.0"))
    for word in shlex.split(found["stated_requirement"]) if found else ():
        assert Requirement(word).name == "numpy"


@pytest.mark.parametrize("version", [None, "0.1.dev5+gabc", "0.19.1.dev5+g95130"])
def test_a_build_that_pip_cannot_install_gets_no_pins(version):
    assert packages.pins(failure(version=version)) == {
        "vllm_install": "by running `pip install vllm`"
    }


def test_a_release_outside_the_table_gets_no_pins():
    assert set(packages.pins(failure(version="9.0.0"))) == {"vllm_install"}


def test_rocm_is_never_sent_to_the_cuda_wheel():
    pins = packages.pins(failure(version="0.20.1", platform="rocm"))
    assert "ROCm" in pins["vllm_install"]
    assert "torch_pin" not in pins


@pytest.mark.parametrize(("installed", "pinned"), [("2.8.0+cu128", True), ("2.9.0", False)])
def test_the_installed_torch_is_compared_without_its_build_tag(installed, pinned):
    pins = packages.pins(failure(version="0.11.0", torch_version=installed))
    assert pins["torch_is_pinned"] is pinned


@pytest.mark.parametrize(
    ("module", "requirement"),
    [
        ("timm", "timm"),
        ("cv2", "opencv-python-headless"),
        ("runai_model_streamer", "'vllm[runai]'"),
        ("my_plugin", None),
    ],
)
def test_only_a_known_module_gets_a_pip_name(module, requirement):
    assert packages.distribution(failure(dependency=module)).get("requirement") == requirement


@pytest.mark.parametrize(
    ("message", "requirement"),
    [
        ("Please install it with `pip install amd-quark`.", "amd-quark"),
        ("Please install x via `pip install torchao>=0.10.0` to use it.", "'torchao>=0.10.0'"),
        ("Run `pip install addict timm`", "addict timm"),
        ("Install it with: pip install helion", "helion"),
        ("If not installed, run: pip install vllm[grpc]. If already", "'vllm[grpc]'"),
        ("Please install vllm[audio] for audio support", "'vllm[audio]'"),
    ],
)
def test_the_requirement_that_a_message_names_is_quoted(message, requirement):
    assert packages.named_requirement(failure(message)) == {"requirement": requirement}


@pytest.mark.parametrize(
    "message", ["Use `uv pip install 'git+https://example.com/a'`.", "Run `pip install -e .`"]
)
def test_an_address_or_an_option_is_not_a_requirement(message):
    assert packages.named_requirement(failure(message)) is None


@settings(derandomize=True, max_examples=200)
@given(st.text("ab1>=[]'` ;$(|-.", max_size=20))
def test_no_message_adds_shell_syntax_or_an_option_to_pip(text):
    found = packages.named_requirement(failure(f"Run `pip install a{text}`"))
    requirement = found["requirement"] if found else ""
    words = shlex.split(requirement)
    assert shlex.join(words) == requirement
    assert all(word[0].isalpha() and not set(word) & set(";$(|`") for word in words)


def test_a_broken_library_is_traced_to_its_package():
    message = f"ImportError: {SITE}/flashinfer/jit/ops.so: undefined symbol: _ZN3c10"
    assert packages.library_owner(failure(message)) == {"distribution": "flashinfer-python"}


def test_a_system_library_is_named_by_its_debian_package():
    assert packages.system_package(failure(library="libGL.so.1")) == {"system_package": "libgl1"}
    assert packages.system_package(failure(library="libacme.so.1")) is None


@pytest.mark.parametrize(
    ("paths", "name"),
    [
        ([f"{SITE}/vllm/a.py", f"{SITE}/nixl_ep/b.py"], "nixl_ep"),
        ([f"{SITE}/trl/a.py", "/usr/lib/python3.12/importlib/__init__.py"], "trl"),
        (["/src/vllm/vllm/platforms/cuda.py"], "vllm"),
        ([f"{SITE}/vllm/a.py", "/app/plugin.py"], None),
    ],
)
def test_the_importer_is_the_innermost_package(paths, name):
    frames = "\n".join(f"{path} in <module>: import x" for path in paths)
    assert (packages.importer(failure(frames=frames)) or {}).get("importer") == name


def test_the_python_version_comes_from_the_paths():
    found = packages.python_minor(failure(frames=f"{SITE}/triton/runtime/build.py in _build"))
    assert found == {"python_minor": "3.12"}
    assert packages.python_minor(failure()) is None


def test_the_compilers_first_error_is_quoted_without_its_folder():
    message = (
        "Ninja build failed. FAILED: /c/cached_ops/sampling/a.o nvcc -Werror -c a.cu "
        "/src/flashinfer/math.cuh(7): error: expected a name /src/b.cuh(9): error: other"
    )
    assert packages.jit_build(failure(message)) == {
        "flashinfer": True,
        "kernel": "sampler",
        "compiler_error": "`math.cuh(7): error: expected a name`.",
    }


def test_a_build_outside_flashinfer_gets_none_of_its_advice():
    assert packages.jit_build(failure("Error building extension 'ops'")) == {"flashinfer": False}

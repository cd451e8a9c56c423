"""What a retry may change in the exact command, and what it must leave."""

import shlex

import pytest

from vllm_triage.knowledge.releases import names, resolve
from vllm_triage.launch.yaml_files import config_options
from vllm_triage.library import policy
from vllm_triage.library.tables import table
from vllm_triage.retry import obstacles
from vllm_triage.retry.invocation import Invocation, RefusedError

RELEASE = resolve("0.35.0")


def launch(command, filed=None, **variables):
    options = config_options(filed or {}, RELEASE)
    return Invocation.of(shlex.split(command), variables, RELEASE, options)


def serve(arguments="", filed=None, **variables):
    return launch(f"vllm serve acme/m {arguments}", filed, **variables)


GUARDS = [
    "--api-key a b",
    "--api_key=a",
    "--ssl-keyfile k",
    "--ssl-cert-reqs 2",
    "--host 127.0.0.1",
    "--port 9000",
    "--uds /run/s",
    "--root-path /llm",
    "--middleware acme.Gate",
    "--allowed-origins '[\"a\"]'",
    "--allowed-media-domains a.example",
    "--allowed-local-media-path /media",
    "--limit-mm-per-prompt.image 1",
    "--max-num-queued-reqs 9",
    "--h11-max-header-count 9",
    "--disable-fastapi-docs",
    "--no-trust-remote-code",
    "--served-model-name x",
    "--revision v1",
    "--tokenizer t",
    "--config c.yaml",
    "--load-format dummy",
    # No release has these, so vLLM's own advice is to drop them.
    "--apikey a",
    "--hots 127.0.0.1",
    "--hots inner",
    "--prot 9000",
    "--bind 10.0.0.1",
    "--midleware acme.Gate",
    "--require-jwt",
    "--bind localhost:8000",
    "--interface lo",
    "--max-concurrent-requests 8",
    "--bearer hunter2hunter2",
    "--acme-policy strict",
    # Inside an object.
    """--additional-config '{"ssl":true}'""",
    """--additional-config '{"gate":{"allowed_ips":[]}}'""",
    "--model-loader-extra-config.s3_secret_access_key a",
    """--hf-overrides '{"architectures":["A"]}'""",
]


@pytest.mark.parametrize("guard", GUARDS)
def test_a_guard_is_never_dropped(guard):
    with pytest.raises(RefusedError, match="it touches"):
        serve(f"{guard} --seed 1").changed({}, [guard.split()[0].partition("=")[0], "--seed"])


@pytest.mark.parametrize(
    "to_set",
    [
        {"--trust-remote-code": ""},
        {"--port": "8001"},
        {"--host": "0.0.0.0"},
        {"--model": "acme/other"},
        {"--quantization": "fp8"},
        {"--load-format": "dummy"},
        {"--allow-deprecated-quantization": ""},
        {"--enable-prompt-embeds": ""},
        {"--enable-log-requests": ""},
        {"--worker-cls": "acme.Worker"},
        {"VLLM_ALLOW_INSECURE_SERIALIZATION": "1"},
        {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"},
        {"VLLM_SERVER_DEV_MODE": "1"},
        {"HF_HUB_OFFLINE": "0"},
        {"CUDA_VISIBLE_DEVICES": "0,1"},
        {"GLOO_SOCKET_IFNAME": "eth0"},
        {"LD_PRELOAD": "x.so"},
    ],
)
def test_no_permission_address_or_model_is_set(to_set):
    with pytest.raises(RefusedError, match="it touches"):
        serve().changed(to_set, [])


@pytest.mark.parametrize(
    "name", ["VLLM_API_KEY", "VLLM_MAX_N_SEQUENCES", "VLLM_NO_USAGE_STATS", "NCCL_SOCKET_IFNAME"]
)
def test_a_guarding_variable_is_never_dropped(name):
    with pytest.raises(RefusedError, match="it touches"):
        serve(**{name: "1"}).changed({}, [name])


def test_a_guard_in_the_config_file_is_not_overridden():
    own = serve("--config c.yaml", {"port": 9000, "disable-fastapi-docs": True})
    for to_set, unset in [
        ({"--port": "1"}, []),
        ({}, ["--port"]),
        ({}, ["--disable-fastapi-docs"]),
    ]:
        with pytest.raises(RefusedError):
            own.changed(to_set, unset)


def test_another_setting_of_the_file_is_taken_back_on_the_command_line():
    own = serve("--config c.yaml", {"enable-prefix-caching": True, "dtype": "half", "seed": 3})
    changed = own.changed({}, ["--enable-prefix-caching", "--dtype"])
    assert changed.argv[3:] == [
        "--config",
        "c.yaml",
        "--no-enable-prefix-caching",
        "--dtype",
        "auto",
    ]
    with pytest.raises(RefusedError, match="file edited"):
        own.changed({}, ["--seed"])


def test_the_model_never_becomes_another_flags_value():
    own = launch("vllm serve --served-model-name a --enforce-eager acme/m")
    with pytest.raises(RefusedError):
        own.changed({}, ["--enforce-eager"])


def test_only_a_spare_stray_word_is_dropped():
    assert launch("vllm serve vllm serve m").changed({}, ["vllm", "serve"]).argv == ["vllm", "serve", "m"]  # fmt: skip
    with pytest.raises(RefusedError):
        serve("VLLM_API_KEY=a").changed({}, ["VLLM_API_KEY=a"])


def test_a_whole_feature_goes_with_its_own_addresses():
    own = serve("""--kv-transfer-config '{"kv_connector":"A","kv_ip":"10.0.0.1"}'""")
    changed = own.changed({}, ["--kv-transfer-config"])
    assert list(own.change_to(changed)[0]) == ["--kv-transfer-config"]
    with pytest.raises(RefusedError):
        own.changed({}, ["--kv-transfer-config.kv_ip"])


def test_a_key_that_only_looks_like_a_guard_can_be_set():
    rope = '{"rope_parameters":{"original_max_position_embeddings":8192}}'
    assert serve().changed({"--hf-overrides": rope}, []).argv[-1] == rope


def test_an_unknown_flag_may_be_renamed_or_go_if_its_value_is_plain():
    own = serve("--max-model-length 512 --quantisation awq --turbo --gears 3")
    changed = own.changed(
        {"--max-model-len": "512", "--quantization": "awq"},
        ["--max-model-length", "--quantisation", "--turbo", "--gears"],
    )
    assert changed.argv[3:] == ["--max-model-len", "512", "--quantization", "awq"]


def test_the_command_to_keep_has_the_key_and_the_gpus():
    changed = serve(VLLM_API_KEY="hunter2", CUDA_VISIBLE_DEVICES="3").changed({"--seed": "1"}, [])
    expected = 'CUDA_VISIBLE_DEVICES=3 VLLM_API_KEY="${VLLM_API_KEY:?}" vllm serve acme/m --seed 1'
    assert changed.command == expected


def test_an_unread_config_file_may_hide_requests():
    assert obstacles.shows_requests(serve("--config c.yaml", {"seed": 1}))
    assert not obstacles.shows_requests(serve("--config c.yaml"))


def test_a_removed_flag_about_logs_can_go():
    own = Invocation.of(["vllm", "serve", "m", "--disable-log-requests"], {}, resolve("0.20.0"), [])
    assert own.changed({}, ["--disable-log-requests"]).argv[3:] == []


def test_what_is_not_changed_stays_byte_for_byte():
    kept = ["--api-key", "a b", "$c", "--chat-template={{ x }}\n", "--hf_token", "hf_" + "a" * 34]
    own = Invocation.of(["vllm", "serve", "m", *kept, "--seed", "1"], {}, RELEASE, [])
    changed = own.changed({}, ["--seed"])
    assert changed.argv[3:] == kept
    assert "a" * 34 not in changed.command


def test_a_value_with_a_key_inside_is_not_rewritten():
    own = serve("""--additional-config '{"from":"redis://me:hunter2hunter2@db","a":1}'""")
    with pytest.raises(RefusedError, match="holds a key"):
        own.changed({}, ["--additional-config.a"])


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("vllm serve m", "vllm serve m"),
        ("env NCCL_DEBUG=INFO HF_TOKEN=a vllm serve m", "env HF_TOKEN=a env MAX_JOBS=2 vllm serve m"),
        ("sudo vllm serve m", "sudo env -u NCCL_DEBUG MAX_JOBS=2 vllm serve m"),
        (
            "docker run -e NCCL_DEBUG=INFO -e HF_TOKEN=a vllm/vllm-openai m",
            "docker run -e HF_TOKEN=a -e MAX_JOBS=2 vllm/vllm-openai m",
        ),
    ],
)  # fmt: skip
def test_variables_reach_vllm_behind_its_wrappers(command, expected):
    inherited = {} if "NCCL" in command else {"NCCL_DEBUG": "INFO"}
    changed = launch(command, **inherited).changed({"MAX_JOBS": "2"}, ["NCCL_DEBUG"])
    assert " ".join(changed.argv) == expected
    assert changed.environ == ({} if "docker" in command else {"MAX_JOBS": "2"})


@pytest.mark.parametrize(
    ("command", "is_hindered"),
    [
        ("srun vllm serve m", False),
        ("docker run --rm --name a vllm/vllm-openai m", False),
        ("docker run --name a vllm/vllm-openai m", True),
        ("docker exec a vllm serve m", True),
        ("docker compose up", True),
        ("ssh node vllm serve m", True),
        ("vllm serve m --headless", True),
    ],
)
def test_what_cannot_be_started_again(command, is_hindered):
    assert bool(obstacles.obstacle(launch(command))) == is_hindered


def test_the_search_leaves_a_flag_that_no_release_has():
    assert policy.place_in_search("--acme-gate", RELEASE) is None


def test_the_newest_releases_flags_have_been_reviewed():
    """See which of its new flags and variables guard something, then move the mark."""
    assert table("retry")["reviewed_up_to"] == names()[-1]

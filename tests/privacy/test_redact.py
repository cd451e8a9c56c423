import json

import pytest

from tests.logs import failed_start
from vllm_triage import analyze_text
from vllm_triage.library.loader import load_library
from vllm_triage.model import Environment, Event, Fix, Process, Report, Run
from vllm_triage.privacy import aliases
from vllm_triage.privacy.redact import Redactor, describe
from vllm_triage.privacy.report_fields import map_strings

CASES = [
    ("Received request 1: prompt: 'it\\'s me', params: X", "Received request 1: prompt: '<removed>', params: X"),
    ('Request 1 details: prompt: "it\'s", prompt_token_ids: [1, 2], x', 'Request 1 details: prompt: "<removed>", prompt_token_ids: [<removed>], x'),
    ('generated response output="Hi" finish_reason="stop"', 'generated response output="<removed>" finish_reason="stop"'),
    ('generated response stream=true output="Hi"', 'generated response stream=true output="<removed>"'),
    ("Generated response 1: output: 'Hi', output_token_ids: (5, 6)", "Generated response 1: output: '<removed>', output_token_ids: (<removed>)"),
    ("Prompt: 'a', Generated text: ' b'", "Prompt: '<removed>', Generated text: '<removed>'"),
    ("Prompt: my question\n\ngoes on\nKilled", "Prompt: <removed>\n\n<removed>\nKilled"),
    ("""{'messages': [{'content': 'a ] b'}], 'n': 1}""", "{'messages': [<removed>], 'n': 1}"),
    ('Request 1 JSON body: {"prompt":"a}"} ok', "Request 1 JSON body: {<removed>} ok"),
    ("prompt_token_ids=array('l', [1, 2]), n=1", "prompt_token_ids=array('l', [<removed>]), n=1"),
    ("scheduled_spec_decode_tokens={a: [7, 8]}, n=1", "scheduled_spec_decode_tokens={<removed>}, n=1"),
    ("prompt: 'cut sho\nERROR 01-02 03:04:05 'x'", "prompt: '<removed>\nERROR 01-02 03:04:05 'x'"),
    ("prompt: 'two\nlines', params: X", "prompt: '<removed>\n', params: X"),
    ("write to Ann.Lee+x@corp.example.org.", "write to email-1@example.com."),
    ('File "/home/ann/x.py", line 12', 'File "/home/user-1/x.py", line 12'),
    ("/Users/ann/x /tmp/torchinductor_ann/y /data/ann/z", "/Users/user-1/x /tmp/torchinductor_user-1/y /data/user-1/z"),
    ("/home/a/ann/x /pscratch/sd/b/bob/y /work/0123/cat/z", "/home/a/user-1/x /pscratch/sd/b/user-2/y /work/0123/user-3/z"),
    ('{"kv_ip":"gpubox"}', '{"kv_ip":"host-1"}'),
    ("prompt_token_ids: \n[1, 2], x", "prompt_token_ids: \n[<removed>], x"),
    ("messages.0.content\n  Bad [type=x, input_value='my diary']", "messages.0.content\n  Bad [type=x, input_value='<removed>']"),
    ("tcp://cache:6379 has no KV cache", "tcp://host-1:6379 has no KV cache"),
    ("/scratch/users/ann/x", "/scratch/users/user-1/x"),
    ("C:\\Users\\Ann Lee\\x 'C:\\\\Users\\\\bob\\\\y'", "C:\\Users\\user-1\\x 'C:\\\\Users\\\\user-2\\\\y'"),
    ("(venv) ann@gpubox:~$ vllm serve", "(venv) user-1@host-1:~$ vllm serve"),
    ("ann@mbp work %", "user-1@host-1 work %"),
    ("ann@gpubox ~ (main)> ls", "user-1@host-1 ~ (main)> ls"),
    ("[ann@login1 work]$ ls", "[user-1@host-1 work]$ ls"),
    ("gpu7:12:34 [0] NCCL WARN peer gpu7 left", "host-1:12:34 [0] NCCL WARN peer host-1 left"),
    ("[gpu7:123  :0:456] Caught signal 11", "[host-1:123  :0:456] Caught signal 11"),
    ("Mar  3 10:00:00 box vllm[12]: INFO", "Mar  3 10:00:00 host-1 vllm[12]: INFO"),
    ("*** JOB 5 ON gpu-a CANCELLED AT", "*** JOB 5 ON host-1 CANCELLED AT"),
    ("tcp://head:29500 MASTER_ADDR=head --host=tail", "tcp://host-1:29500 MASTER_ADDR=host-1 --host=host-2"),
    ("HTTPSConnectionPool(host='hub.corp.io', port=443)", "HTTPSConnectionPool(host='host-1', port=443)"),
    ("pull registry.acme.com/vllm from a.ns.svc.cluster.local", "pull host-1/vllm from host-2"),
    ("failed to connect to [gpu7]:4041", "failed to connect to [host-1]:4041"),
    ("ip=10.0.0.5 to 10.0.0.6:80 and 10.0.0.5.", "ip=192.0.2.1 to 192.0.2.2:80 and 192.0.2.1."),
    ("from 8.8.8.8 and [2a01:4f8::7]:80, fe80::1", "from 192.0.2.1 and [2001:db8::2]:80, 2001:db8::3"),
    ("IP: \x1b[1m10.0.0.5\x1b[22m", "IP: \x1b[1m192.0.2.1\x1b[22m"),
    ("--api-key s3cr3t-k3y --port 1\nrejected s3cr3t-k3y", "--api-key *** --port 1\nrejected ***"),
    ("Z=1 TEAM_TAG=blue NCCL_DEBUG=INFO RETRIES=3 vllm serve m", "Z=1 TEAM_TAG=value-1 NCCL_DEBUG=INFO RETRIES=3 vllm serve m"),
    ("MOTTO=two words\nVLLM_ATTENTION_BACKEND=FLASHINFER", "MOTTO=value-1\nVLLM_ATTENTION_BACKEND=FLASHINFER"),
    ("/vol/bitbucket/ann/envs/llm/lib/python3.12/site-packages/acme/x.py", "/vol/dir-1/dir-2/envs/llm/lib/python3.12/site-packages/acme/x.py"),
    ("/e/project1/lab7/ann/vllm/vllm/v1/spec_decode/x.py", "/e/project1/dir-1/dir-2/vllm/vllm/v1/spec_decode/x.py"),
    ("--model /data/ann/tuned: no /data/ann/tuned/config.json", "--model /data/dir-1/tuned: no /data/dir-1/tuned/config.json"),
    ("--model /vol/ann\n/vol/ann/env/x.py", "--model /vol/ann\n/vol/dir-1/env/x.py"),
    ("model='/vol/ann [... cut]", "model='/vol/dir-1 [... cut]"),
    ("PATH=/bin\0\0team=blue\0", "PATH=/bin\0\0team=name-1\0"),
    ("peer 0.0.0.0:1\npeer 8.8.8.8:1\npeer 0.0.0.0:1", "peer 0.0.0.0:1\npeer 192.0.2.1:1\npeer 0.0.0.0:1"),
    ("MODEL_DIR=/mnt/nfs/ann", "MODEL_DIR=/mnt/nfs/dir-1"),
    ("/data/ann/lr=1e-4/bob/x.py /home/gemma/x", "/data/dir-1/dir-2/dir-3/x.py /home/user-1/x"),
    ("C:/Users/Ann Lee/x", "C:/Users/user-1/x"),
    ("postgres://ann:a/b@db7:5432/x", "postgres://***@host-1:5432/x"),
    ("srun -A physics -p gpu x", "srun -A name-1 -p gpu x"),
    ("ChatCompletionRequest(model='m', new_field='hi', n=1, stop=['a'])", "ChatCompletionRequest(model='m', new_field='<removed>', n=1, stop=['<removed>'])"),
    ("rejected Zk3q9Xw1Lm7Tb5Rv", "rejected ***"),
    ("PASSWORD=Trueblood1", "PASSWORD=***"),
]  # fmt: skip


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_private_text_is_replaced(text, expected):
    assert Redactor().text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "[pip3] nvidia-cublas-cu12==12.8.4.1\n[pip3] nvidia-curand-cu12==10.3.9.90",
        "[conda] nvidia-curand-cu12        10.3.9.90       pypi_0    pypi",
        "vLLM API server version 0.10.1.1, Driver version: 2.26.5.0, libcudnn.so.9.1.0.70",
        "neuronxcc-2.21.33.0+f1a2 needs cuBLAS 12.8.4.1",
        "http://127.0.0.1:8000 http://0.0.0.0:8000 http://localhost:8000 [::1]:80 x[2048::2]",
        "meta-llama/Llama-3.1-8B-Instruct at https://huggingface.co/Qwen/Qwen3-8B",
        "See https://docs.vllm.ai/en/latest/ and git@github.com:vllm-project/vllm",
        'File "/root/.venv/lib/python3.12/site-packages/vllm/core.py", line 1234, in run',
        "INFO 01-02 03:04:05 [core.py:12] [rank0]: c10::Error in threading.local, scipy.io",
        "stop_token_ids=[1, 2], prompt_token_ids_len=19, prompt: None, new_token_ids=[]",
        "'limit_mm_per_prompt': {'image': 0}, Avg prompt throughput: 1.0 tokens/s",
        "out of host memory; host=host, port=port; [--host HOST] --ipc=host",
        "Command output: 'nvcc fatal', input_value='auto'",
        "ipc:///tmp/0b5c2f1e-1111-2222-3333-444455556666 vllm/vllm-openai@sha256:12ab memcpy@GLIBC_2.14",
        "/usr/local/cuda-12.9/bin/nvcc /opt/venv/bin/vllm /models/Qwen/Qwen3-8B-AWQ /dev/shm",
        "/root/.cache/huggingface/hub/models--Qwen--Qwen3-8B/snapshots/b968826d9c46dd6066d109ea",
        "[/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] POST /v1/chat/completions",
        "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True LD_LIBRARY_PATH=/usr/local/cuda/lib64",
        "kernel[grid](\n    BLOCK_SIZE=block_size,\n    HAS_BIAS=HAS_BIAS)",
        "/scratch/Qwen3-8B /scratch/miniconda3/lib/python3.11 query_2 = key_2 = value",
        "RESOURCE_EXHAUSTED: out of memory in XPUW8A16FP8LinearKernel",
        "ErrorResponse(message='The model does not exist.', code=404)",
        "non-default args: {'chat_template_content_format': 'string', 'dtype': 'half'}",
    ],
)
def test_what_a_maintainer_needs_survives(text):
    assert Redactor().text(text) == text


def test_a_name_that_is_also_a_word_goes_only_where_it_is_a_name():
    text = "/home/max/a /data/max/b max_model_len, max seq len, site-packages/x/max/y.py"
    expected = "/home/user-1/a /data/user-1/b max_model_len, max seq len, site-packages/x/max/y.py"
    assert Redactor().text(text) == expected


def test_a_prompt_in_dockers_json_leaves_valid_json():
    prompt = """say "it's", twice: 'a', b: ok"""
    line = json.dumps({"log": f"prompt: {prompt!r}, params: X\n"})
    assert json.loads(Redactor().text(line)) == {"log": "prompt: '<removed>', params: X\n"}


@pytest.mark.parametrize("shift", range(0, 80, 3))
def test_a_hard_wrap_hides_nothing(shift):
    line = "." * (80 + shift) + " /home/annlee/x ip=10.20.30.40 prompt: 'my diary', params: X"
    wrapped = "\n".join(line[start : start + 80] for start in range(0, len(line), 80))
    redacted = Redactor().text(wrapped).replace("\n", "")
    assert redacted.lstrip(".") == " /home/user-1/x ip=192.0.2.1 prompt: '<removed>', params: X"


def test_aliases_hold_across_calls_and_are_counted_once():
    redactor = Redactor()
    first = redactor.text("10.0.0.1 10.0.0.2 /home/ann")
    assert redactor.text("10.0.0.2") == "192.0.2.2"
    assert redactor.text(first) == first
    assert describe(redactor.counts).startswith("redacted 1 user name, 2 IP addresses. ")


def test_an_empty_count_does_not_promise_a_clean_log():
    assert "nothing to redact" not in describe({})
    assert "names of files and models are kept" in describe({})


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("--host", "gpubox", "host-1"),
        ("--api-key", "hunter2", "***"),
        ("TEAM_TAG", "blue sky", "value-1"),
        ("version", "0.10.1.1", "0.10.1.1"),
        ("architecture", "OPTForCausalLM", "OPTForCausalLM"),
    ],
)
def test_a_fact_is_redacted_as_its_name_and_value_would_be(name, value, expected):
    assert map_strings({"name": name, "value": value}, Redactor().text)["value"] == expected


def test_a_pasted_table_keeps_all_but_its_names_and_ends_at_the_log():
    table = (
        "NAMESPACE   NAME    READY   STATUS      RESTARTS     AGE   IP       NODE     NOMINATED NODE\n"
        "{}   llm-0   0/1     OOMKilled   3 (5m ago)   9m    <none>   {}   <none>\n"
        "ValueError: one two three four five six seven eight nine\n"
    )  # fmt: skip
    assert Redactor().text(table.format("acme", "rack7")) == table.format("name-1", "host-1")


def test_a_containers_label_goes_with_the_names_in_it():
    redactor = Redactor()
    redactor.learn('{"namespace":"acme","_HOSTNAME":"box"}')
    labels = {"containers": ["acme/llm-0", "box"]}
    assert map_strings(labels, redactor.text) == {"containers": ["name-1/llm-0", "host-1"]}


def test_our_own_advice_holds_nothing_to_redact():
    texts = [
        getattr(sentence, "text", sentence)
        for signature in load_library().all()
        for sentence in (*signature.explanation, *signature.fixes)
    ]
    assert [text for text in texts if Redactor().text(text) != text] == []


def test_a_pinned_version_is_no_variables_value():
    pins = "numpy==2.3.5\nflashinfer-python==0.7.6.post1\nxformers==0.0.32+cu128"
    assert Redactor().text(pins) == pins
    assert Redactor().text("TEAM==1.0.payments") == "TEAM=value-1"


def test_past_the_limit_values_share_an_alias(monkeypatch):
    monkeypatch.setattr(aliases, "MOST_ALIASES", 2)
    redacted = Redactor().text("10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.4 10.0.0.1")
    assert redacted == "192.0.2.1 192.0.2.2 192.0.2.0 192.0.2.0 192.0.2.1"
    assert "over 10,000 host names" in describe({"host": 10_001})


def test_every_part_of_a_report_is_redacted():
    run = Run(
        outcome="startup_failure",
        first_line=1,
        last_line=9,
        environment=Environment(
            vllm_version="10.1.2.3",
            model="/data/annlee/m",
            arguments={"--host": "gpubox", "--api-key": "hunter2", "--enforce-eager": ""},
        ),
        fixes=[Fix(text="Try.", command="vllm serve /home/annlee/m --host gpubox", basis="guess")],
        processes=[Process(label="Worker on n07", name="Worker", host="n07", first_line=1, last_line=2)],
        events=[Event(role="root", process="Worker on n07", line=2, message="x", text=["prompt: 'my", "diary'"])],
    )  # fmt: skip
    report = Report(source="/home/annlee/x.log", outcome="startup_failure", runs=[run])
    redacted = Redactor().report(report)
    for private in ("annlee", "gpubox", "hunter2", "n07", "diary"):
        assert private in report.model_dump_json()
        assert private not in redacted.model_dump_json()
    shown = redacted.runs[0]
    assert shown.events[0].process == shown.processes[0].label
    assert len(shown.events[0].text) == 2
    assert shown.environment.vllm_version == "10.1.2.3"
    assert shown.environment.arguments["--enforce-eager"] == ""


def test_a_name_that_only_the_log_marks_goes_from_its_report():
    report = analyze_text(
        "cd /home/annlee/x\n" + failed_start("OSError: cannot open /data/annlee/m")
    )
    assert "/home/" not in report.model_dump_json()
    assert Redactor().report(report).runs[0].root_cause.message.endswith("/data/user-1/m")


def test_an_exported_token_is_masked_where_an_error_repeats_it():
    log = "+ export MY_TOKEN=Zk3q9Xw1Lm7Tb5Rv\n" + failed_start(
        "OSError: Zk3q9Xw1Lm7Tb5Rv is refused"
    )
    assert analyze_text(log).runs[0].root_cause.message == "OSError: *** is refused"


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("$ vllm serve Qwen/Qwen3-8B --port 8000 --api-key Zq81xxAq123\nbash: vllm: command not found", "$ vllm serve Qwen/Qwen3-8B --port 8000 --api-key ***\nbash: vllm: command not found"),
        ('export VLLM_API_KEY="${VLLM_API_KEY:-Zq81xxAq}"\nPulling image "a"', 'export VLLM_API_KEY="***"\nPulling image "a"'),
        ("ann@gpu7:/data/acme$ docker run -v hf:/cache vllm/vllm-openai:v0.11.0", "user-1@host-1:/data/dir-1$ docker run -v hf:/cache vllm/vllm-openai:v0.11.0"),
        ("/home/20231235/s.py as user=1000", "/home/user-1/s.py as user=1000"),
        ("    token = tokens[0]", None),
        ("hip 6.2.1.0", None),
        ("IMAGE=vllm/vllm-openai:v0.11.0", None),
        ("vllm.v1.engine.io and self.model.net", None),
    ],
)  # fmt: skip
def test_what_stands_beside_a_private_value_stays(text, redacted):
    assert Redactor().text(text) == (redacted or text)

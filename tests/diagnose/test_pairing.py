"""Several starts whose stdout and stderr went to a file each."""

import io

import pytest

from tests.logs import sample_path
from vllm_triage import analyze_merged, analyze_text

STREAMS = sample_path("no-compiler").parent / "streams"
HEALTHY, NO_CACHE = "healthy-then-ctrl-c", "kv-cache-too-small"
KILLED, REFUSED = "worker-killed-while-loading", "mistyped-flag"
JOINS = {
    "merged": lambda out, err: analyze_merged([io.BytesIO(out.encode()), io.BytesIO(err.encode())]),
    "stdout first": lambda out, err: analyze_text(out + err),
    "stderr first": lambda out, err: analyze_text(err + out),
}


def stream(names, suffix):
    texts = ((STREAMS / f"{name}.{suffix}").read_text() for name in names)
    return "".join(text.replace(" 12-25 ", f" 12-1{day} ") for day, text in enumerate(texts))


def verdicts(names, join):
    runs = JOINS[join](stream(names, "out"), stream(names, "err")).runs
    return [(run.outcome, run.root_cause and run.root_cause.signature) for run in runs]


def one_by_one(names):
    return [verdict for name in names for verdict in verdicts([name], "merged")]


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize(
    "names",
    [(HEALTHY, NO_CACHE), (NO_CACHE, HEALTHY), (HEALTHY, HEALTHY, KILLED), (NO_CACHE, KILLED)],
    ids="+".join,
)
def test_each_start_keeps_its_verdict(names, join):
    assert verdicts(names, join) == one_by_one(names)


@pytest.mark.parametrize("join", ["merged", "stderr first"])
@pytest.mark.parametrize(
    "names",
    [(HEALTHY, REFUSED), (REFUSED, HEALTHY), (NO_CACHE, REFUSED, HEALTHY)],
    ids="+".join,
)
def test_a_launch_that_wrote_nothing_on_stdout_takes_no_other_starts_stdout(names, join):
    assert verdicts(names, join) == one_by_one(names)

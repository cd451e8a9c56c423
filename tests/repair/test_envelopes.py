"""Each row of `ENVELOPES` is tried with its own example, so a new one needs no test of its own."""

import re
from typing import get_args

import pytest

from tests.disguises import hard_wrapped, lines_of, plain
from tests.logs import CASES, sample
from vllm_triage import analyze_text
from vllm_triage.read.header import line_start
from vllm_triage.repair import envelopes
from vllm_triage.repair.envelopes import ENVELOPES, Envelope, GroupRole, Peeler, is_bare

LINE = "INFO 03-02 10:00:00 [core.py:1] Starting to load model acme/m..."
# With process prefixes, and without.
LOGS = ("quantization-needs-newer-gpu", "no-main-guard")
# Only the line above them tells Rust's numbered causes from srun's labels; see test_front_ends.py.
RUSTS_CAUSES = re.compile(r"(?m)^Caused by these errors.*\n(?:  \d: .*\n)+")
RECORDED = [plain(path.read_text("utf-8")) for path in CASES if path.parent.name == "recorded"]
BARE_LINES = sorted({line for text in RECORDED for line in lines_of(RUSTS_CAUSES.sub("", text))})


@pytest.fixture(autouse=True)
def _nothing_is_learned(monkeypatch):
    """A prefix that is learned from the log would hide an envelope that does not work."""
    monkeypatch.setattr(envelopes, "before_anchor", lambda _line: None)


def slip_in(name, table):
    envelope = table[name]
    if not isinstance(envelope.example, str):
        return "an example goes after the pattern"
    if not set(envelope.groups) <= set(get_args(GroupRole)):
        return f"`groups` is a tuple of {get_args(GroupRole)}"
    wrapped = envelope.example + LINE
    pattern = re.compile(envelope.pattern)
    found = pattern.match(wrapped)
    if pattern.groups != len(envelope.groups):
        return "give `groups` one role for each group of the pattern, or write `(?:...)`"
    if not found or found.end() != len(envelope.example):
        return "the pattern must match the whole example, with its last space, and no more"
    if is_bare(line_start(wrapped)):
        return "the parser takes this for vLLM's own prefix (read/header.py), and never peels it"
    if (first := next(n for n, e in table.items() if re.match(e.pattern, wrapped))) != name:
        return f"`{first}` takes the example first; move this row above it"
    if caught := next(filter(pattern.match, BARE_LINES), None):
        return f"narrow the pattern, which also cuts into vLLM's own line: {caught}"
    return None


def told(text):
    run = analyze_text(text).runs[-1]
    events = [(e.role, e.line, e.message.split("\n")[0], e.signature) for e in run.events]
    return run.outcome, run.environment.vllm_version, events, [p.name for p in run.processes]


@pytest.mark.parametrize("name", ENVELOPES)
def test_an_envelope_comes_off_by_its_own_row(name):
    assert slip_in(name, ENVELOPES) is None
    assert Peeler().peel(ENVELOPES[name].example + LINE).text == LINE


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize("name", ENVELOPES)
def test_a_log_in_an_envelope_tells_the_same(name, log):
    text = plain(sample(log))
    wrapped = "".join(f"{ENVELOPES[name].example}{line}\n" for line in lines_of(text))
    assert told(wrapped) == told(text)


@pytest.mark.parametrize("name", ENVELOPES)
def test_an_envelope_shows_where_a_terminal_has_broken_a_line(name):
    lines = lines_of(plain(sample("kv-cache-too-small")))
    text = "".join(f"{ENVELOPES[name].example}{line}\n" for line in lines)
    whole, broken = (analyze_text(t).runs[-1] for t in (text, hard_wrapped(160)(text)))
    assert broken.root_cause.message == whole.root_cause.message
    assert broken.fixes == whole.fixes


@pytest.mark.parametrize(
    ("envelope", "slip"),
    [
        (Envelope(r"\(haed, rank=\d+\) ", "(head, rank=0) "), "must match the whole example"),
        (Envelope(r"\(head, rank=\d+\)", "(head, rank=0) "), "must match the whole example"),
        (Envelope(r"\((\w+), rank=\d+\) ", "(head, rank=0) "), "one role for each group"),
        (Envelope(r"\(setup pid=\d+\) ", "(setup pid=7) "), "never peels it"),
        (Envelope(r"sky \| ", "sky | "), "`compose` takes the example first"),
        (Envelope(r"\(.*?\) ", "(head, rank=0) "), "cuts into vLLM's own line"),
    ],
)
def test_an_envelope_that_would_be_ignored_or_take_too_much_is_found_out(envelope, slip):
    assert slip in slip_in("new", ENVELOPES | {"new": envelope})

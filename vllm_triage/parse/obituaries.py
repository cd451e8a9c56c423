"""Read that something has died from a line in any wording: a script's, or an unknown launcher's.

`endings.py` knows its tellers, and so whose end they tell of. Here only the sentence can say.
"""

import re

from vllm_triage.parse.endings import REQUESTED
from vllm_triage.parse.ownership import launches_vllm
from vllm_triage.parse.signals import signal_of
from vllm_triage.parse.types import Deceased, Obituary, ParsedRun, ToldDeath, tick
from vllm_triage.read.literals import Literals

OBITUARY_LITERALS = (
    *("xited", "xit code", "xit Code", "xit status", "xit_code", "xitcode", "XIT_CODE", "XIT CODE"),
    *("eturn code", "eturncode", " rc=", "(rc=", "ailed with code", " died", " crashed", " DIED"),
    *("by signal ", "on signal ", "to signal ", "with signal ", "signal: ", " SIG", "(SIG"),
    *("terminated unexpectedly", "nexpected exit", "was sent code", " CRASHED"),
    *(" is dead", " is down", " is not running", " no longer running", " no longer alive"),
)
_LITERALS = Literals(OBITUARY_LITERALS)
_SEARCHED_CHARS = 400
_LONGEST_COMMAND_LINE = 2_000
# Python's `subprocess` and task runners quote what they ran between "Command" and these.
_AFTER_A_COMMAND = r" (?:returned non-zero|died with|failed with) "
_CLAUSE_ENDS = r"(?= ?(?:$|[.,;:!(-]|any ?more))"
_VERB = (
    r"(?i)(?<![\w-])(?:(?P<fatal>died|crashed|unexpected exit|(?:exited|terminated) "
    r"(?:unexpectedly|early|prematurely|before|during|while)"
    rf"|is (?:dead|no longer (?:running|alive)){_CLAUSE_ENDS})"
    rf"|(?P<absent>is (?:down|not running){_CLAUSE_ENDS})|exited|killed|terminated|failed"
    r"|finished|ended|stopped|was sent|exit(?=[ _]?(?:code|status))|return(?= ?code)|rc(?==))"
    r"|\bsignal(?=: )|(?<=_)exit(?=_code=)"
    # Scripts print the plain failures of their tools all the time.
    r"|(?<=vLLM )returned(?= non-zero)|returned(?= non-zero exit status 13\d)"
)
_SIGNAL = r"\b(SIG[A-Z]{3,4})\b|\bsignal:? ?'?(\d{1,2}|killed)\b"
_CODE = (
    r'(?i)(?:code|status|\brc|\bexit|exited with)(?: list)?[ :=\[("]{1,3}(-?\d{1,3})\b(?![.:]\d)'
)
_PID = r"(?i)\b(?:pid|process)[ :=\[]{1,2}(\d{1,10})\b"
# A logger's margin ends in one of these.
_MARGIN = r"^.*(?:[\]|>]:? | -{1,2} |\b(?:INFO|WARN(?:ING)?|ERROR|CRITICAL|FATAL|\w*Error)\b:?)"
_NAMES_AND_NUMBERS = r"'[^']*'|\"[^\"]*\"|`[^`]*`|\([^)]*\)|\S*[\d/]\S*"
_HOSTS = {"server", "engine", "worker", "container", "runner", "replica", "service", "pod"}
# Any other word before the verb names another program, as in "the sandbox process".
_PLAIN_WORDS = {
    *_HOSTS,
    *("vllm", "serve", "api", "openai", "inference", "model", "llm", "backend", "python", "app"),
    *("process", "child", "main", "job", "task", "command", "run", "script", "instance", "error"),
    *("the", "a", "has", "was", "with", "pid", "on", "port", "gpu", "for", "rank", "fatal"),
    *("recipe", "done"),
}
# Two words may describe vLLM, as in "local Qwen vLLM server", unless a person speaks.
_BEFORE_VLLM = r"(?i)^\W*(?:(?!(?:my|our|of|for|to|but|and|then)\b)\S+ ){1,2}(?=vllm\b)"
_TIMEOUTS_CODE = 124
_DENIES = r"(?i)\b(?:cleanly|gracefully|normally|successfully|as expected|if|when|whether)\b"
_RESTARTS = r"(?i)re-?(?:start|try|launch)"


def death_in(text: str) -> ToldDeath | None:
    """None also for a good end, and for one that somebody asked for."""
    text = text[:_LONGEST_COMMAND_LINE]
    if not _LITERALS.found_in(text):
        return None
    text = _with_command_named(text)[:_SEARCHED_CHARS]
    verb = re.search(_VERB, text)
    if verb is None or re.search(_DENIES, text[: verb.end() + 20]):
        return None
    subject, predicate = re.sub(_MARGIN, "", text[: verb.start()]), text[verb.start() :]
    deceased = _deceased(subject)
    found = re.search(_CODE, predicate)
    code = int(found[1]) if found else None
    signal = _signal_in(predicate) or signal_of(code)
    if deceased is None or signal in (*REQUESTED, "SIGPIPE") or code == _TIMEOUTS_CODE:
        return None
    is_bad = bool(signal or code) if signal or found else bool(verb["fatal"] and subject.strip())
    is_absent = verb["absent"] is not None
    is_gone = deceased == "vllm" and not found and (is_absent or verb[0].lower() == "exited")
    if not (is_bad or is_gone):
        return None
    pid = int(named[1]) if (named := re.search(_PID, subject)) else None
    return ToldDeath(deceased, signal, code or None, pid, is_bad, may_be_early=is_absent)


def note_obituary(run: ParsedRun, text: str, number: int) -> None:
    death = death_in(text)
    if death is None or (death.deceased != "vllm" and run.is_foreign_pid(death.pid)):
        return
    if death.may_be_early and not run.ready:
        return
    # A launcher that finds its server dead says so, and then prints that server's log.
    # A reporter's words stand there too, but mostly say "crashed".
    may_introduce = death.deceased == "vllm" and not (run.has_started or "crashed" in text)
    text = text[:_SEARCHED_CHARS].strip()
    introduces_log = may_introduce and not re.search(_RESTARTS, text)
    run.obituaries.append(Obituary(number, text, run.last_stamp, tick(), death, introduces_log))


def note_return(run: ParsedRun, text: str, number: int) -> None:
    """The command that launched the run is over. `--help` logs a record too, but no opening."""
    if run.openings or run.ready:
        gone = ToldDeath("vllm", None, None, None, is_bad=False, may_be_early=False)
        text = text[:_SEARCHED_CHARS]
        run.obituaries.append(Obituary(number, text, run.last_stamp, tick(), gone, False))


def _with_command_named(text: str) -> str:
    """Its arguments are no part of the sentence. Any program may run vLLM without naming it."""
    before, _, rest = text.partition("Command ")
    end = re.search(_AFTER_A_COMMAND, rest)
    if end is None:
        return text
    command, predicate = rest[: end.start()], rest[end.start() :]
    if launches_vllm(command):
        # That settles who has died, whatever a script says before it.
        return f"vLLM{predicate}"
    return f"{before}command{predicate}"


def _deceased(subject: str) -> Deceased | None:
    subject = re.sub(_BEFORE_VLLM, "", re.sub(_NAMES_AND_NUMBERS, " ", subject))
    words = set(re.findall(r"[a-z]+", subject.lower()))
    if not words <= _PLAIN_WORDS:
        return None
    return "vllm" if "vllm" in words else "server" if words & _HOSTS else "something"


def _signal_in(predicate: str) -> str | None:
    found = re.search(_SIGNAL, predicate)
    if found is None:
        return None
    return found[1] or ("SIGKILL" if found[2] == "killed" else signal_of(-int(found[2])))

"""How shells, supervisors, schedulers, CI runners, Docker and Kubernetes tell of an end: one table."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from vllm_triage.parse.jobs import EXIT_WORDS, JOB
from vllm_triage.parse.launch_names import LAUNCH
from vllm_triage.parse.signals import BY_WORD, BY_ZSH_WORD, signal_of
from vllm_triage.parse.types import Ending, tick
from vllm_triage.read.header import LEADING_BAR
from vllm_triage.read.literals import Literals

# notice: written into vLLM's own output as it dies, so it is an incident like any other.
# exit: a supervisor's line, which belongs to the run before it.
# status: part of a pasted state, which may stand anywhere.
Form = Literal["notice", "exit", "status"]


class Telling(NamedTuple):
    """A pattern's groups: `who` and `pid` say whose end it is; `code`, `signal` (a name, a shell's
    word or a number) and `state` (a key of `_STATES`) say how; `stamp` says when."""

    form: Form
    literals: tuple[str, ...]
    pattern: str
    state: str | None = None
    teller: str | None = None
    # The end is that of a job or a CI step, in which other programs ran too.
    of_job: bool = False
    # The teller runs clients and tools too, for which an error code is common. `who` is the command.
    runs_anything: bool = False
    # It tells of the past, so a state of running that stands above it still holds.
    is_event: bool = False


class Told(NamedTuple):
    telling: Telling
    ending: Ending
    who: str | None
    pid: int | None
    stamp: str | None


# Three states are no reason: it ended badly, it runs, or what held it up is over.
FAILED, RUNNING, STARTED = "failed", "running", "started"
REFUSED = "refused"
# Someone asked for these, so a server that was ready did not die of a fault.
REQUESTED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "time-limit", "cancelled")
# These explain a kill or an interruption that the log shows only as such. The most telling first.
EXPLAINED = ("oom-kill", "evicted", "node-failure", "probe", "time-limit")
_STATES = {
    state: reason
    for reason, states in {
        "oom-kill": "OOMKilled OUT_OF_ME OUT_OF_MEMORY MEMLIMIT SWAP mem vmem pmem",
        "evicted": "Evicted",
        "node-failure": "NODE_FAIL NODE",
        "time-limit": "TIMEOUT DEADLINE TIME RUNLIMIT CPULIMIT walltime cput DeadlineExceeded",
        "cancelled": "CANCELLED PREEMPTED PREEMPT OWNER ADMIN FORCE_OWNER FORCE_ADMIN",
        FAILED: "FAILED Error CrashLoopBackOff ContainerStatusUnknown",
        RUNNING: "RUNNING Running Up",
        REFUSED: "ErrImagePull ImagePullBackOff InvalidImageName CreateContainerError StartError "
        "CreateContainerConfigError RunContainerError UnexpectedAdmissionError Init:Error "
        "ContainerCannotRun ErrImageNeverPull Init:CrashLoopBackOff Init:OOMKilled "
        "Init:ErrImagePull Init:ImagePullBackOff",
    }.items()
    for state in states.split()
}


def _any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


_SHELL_WORDS = tuple(BY_WORD)
# bash pads the word to this many bytes, so a longer one runs into the command.
_PADDED_BYTES = 24
_LONG_WORDS = _any_of(word for word in BY_WORD if len(word.encode()) >= _PADDED_BYTES)
_SIGNAL = rf"(?P<signal>{_LONG_WORDS}|(?:{_any_of(BY_WORD)})(?!\w))"
_CORE = r"(?: *[(（][^()（）]{3,50}[)）])?"
_LINE_NUMBER = r"(?: ?:|,) (?:\w{1,8} \d+|(?:第 )?\d+ \w) ?[:：]"
_ZSH_SIGNAL = rf"(?P<signal>{_any_of(BY_ZSH_WORD)})"
_SLURM = r"(?:slurmstepd\S*: )?(?:error: )?"
# The id of an array, as in `1234_7`, is not that of its task, so it cannot tell whose end this is.
_SLURM_JOB = r"\*\*\* (?:JOB|STEP) (?:\d+_|(?P<who>\d+))\S* ON \S+"
_SLURM_STATES = (
    "OUT_OF_ME",
    "TIMEOUT",
    "DEADLINE",
    "NODE_FAIL",
    "PREEMPTED",
    "CANCELLED",
    "FAILED",
    "RUNNING",
)
_SLURM_STATE = rf"(?P<state>{'|'.join(_SLURM_STATES)})[A-Z+]*"
_POD_STATES = tuple(
    state for state in _STATES if state[0].isupper() and not state.isupper() and state != "Up"
)
_SURE_STATES = ("OOMKilled", "Evicted", "CrashLoopBackOff")
_REFUSING_EVENTS = ("FailedScheduling", "FailedMount", "FailedAttachVolume", "FailedCreate")
_MAKE = r"^make(?:\[\d+\])?: \*\*\* \[[^\]]{1,200}\] "
# A shell's codes for the signals from SIGILL to SIGSEGV.
_CODE_OF_A_FAULT = r"(?P<code>13[2-9])"
_UNIT = r"(?:(?P<who>[\w@.:-]{1,100})\.(?:service|scope): )?"
_PROCESS = r"(?:VLLM|vllm|python|pt_)"
_AGO = r"(?:\d+|About an?|Less than a) \w+"
# A row of `docker service ps`, up to its current state. Earlier tasks follow the latest.
_TASK = (
    r"^(?:\w+ +)?(?:\\_ +)?(?P<who>[\w-]{1,200}\.\w{1,30}) .{1,400} (?:Running|Ready|Shutdown) +"
)
_CONTAINER_EXITED = r"(?:Exited|Restarting) \((?P<code>\d{1,3})\)"

# The first row that matches a line counts.
# fmt: off
TELLINGS = (
    # Shells: bash or ksh in a script, a background job, zsh, fish, and the bare word of bash, dash and tcsh.
    Telling("notice", _SHELL_WORDS, rf"[\w./-]{{1,200}}{_LINE_NUMBER} *(?P<pid>\d{{1,10}}):? {_SIGNAL}(?:: \d+)?{_CORE} *(?P<who>[^(* ].*)?"),
    Telling("notice", _SHELL_WORDS, rf"{JOB}{_SIGNAL}{_CORE} *(?P<who>.+)?"),
    Telling("notice", tuple(f" {word} " for word in BY_ZSH_WORD), rf"^(?:zsh:|\[\d+\] +[+-]? *\d*) {_ZSH_SIGNAL}{_CORE} +(?P<who>.+)"),
    Telling("notice", ("terminated by signal SIG",), r"^fish: .{0,200}['“](?P<who>[^'“]{1,300})['”] terminated by signal (?P<signal>SIG[A-Z12]+)"),
    Telling("notice", _SHELL_WORDS, rf"(?:^ {{0,8}}|(?<=\])){_SIGNAL}(?:: \d+)?{_CORE}(?: *$|(?:(?<=\)) +| {{2,}})(?P<who>\S.*))"),
    Telling("exit", EXIT_WORDS, rf"(?:{JOB}|^zsh: )(?:{_any_of(word.lstrip() for word in EXIT_WORDS)})(?P<code>\d{{1,3}})\)? +(?P<who>\S.*)", of_job=True, runs_anything=True),
    # make, timeout, conda, PyCharm and `kubectl exec`
    Telling("notice", _SHELL_WORDS, rf"{_MAKE}{_SIGNAL}"),
    Telling("exit", ("] Error 13",), rf"{_MAKE}Error {_CODE_OF_A_FAULT}$", of_job=True),
    Telling("exit", ("command dumped core",), r"^timeout: the monitored command dumped core", FAILED),
    Telling("exit", ("`conda run ",), rf"`conda run \S*(?:python[\d.]* )?(?:{LAUNCH}).*` failed\.", FAILED),
    Telling("exit", ("finished with exit code", "terminated with exit code"), r"^(?:Process finished|command terminated) with exit code (?P<code>\d{1,3})\b", of_job=True),
    # Slurm
    Telling("notice", ("CANCELLED AT",), rf"{_SLURM}{_SLURM_JOB} CANCELLED AT(?: \d{{4}}-(?P<stamp>\d\d-\d\dT\d\d:\d\d:\d\d))?\S*(?: DUE TO (?P<state>TIME|NODE))?", "cancelled", "slurm"),
    Telling("notice", ("oom-kill event", "oom_kill event"), rf"{_SLURM}Detected \d+ oom[-_]kill event(?:.{{0,30}}?(?:StepId=|step )(?P<who>\d+)\b)?", "oom-kill", "slurm"),
    Telling("notice", ("run: error: ",), rf"^\w{{1,3}}run: error: .{{0,100}}: {_SIGNAL}", teller="slurm"),
    Telling("exit", ("run: error: ",), r"^\w{1,3}run: error: .{0,100}: Out Of Memory", "oom-kill", "slurm"),
    Telling("exit", ("run: error: ",), r"^\w{1,3}run: error: .{0,100}: Exited with exit code (?P<code>\d{1,3})", teller="slurm", of_job=True),
    Telling("exit", ("memory limit",), r"error: .{0,80}(?:exceeded memory limit \(|Exceeded job memory limit)", "oom-kill", "slurm"),
    Telling("status", ("JobState=", "State: "), rf"(?:\bJobState=|^State: ){_SLURM_STATE}(?: \(exit code (?P<code>\d{{1,3}}))?", teller="slurm", of_job=True),
    # `sacct`. A step is cancelled whenever its job ends, so only the job's own row may say that.
    Telling("status", _SLURM_STATES, rf"^ *(?P<who>\d{{1,12}}(?:_\d+)?)(?:\.\S*?[ |](?!.*CANCELLED)|[ |])(?:.{{0,300}}?[ |])?{_SLURM_STATE}(?: by \d+)?(?=[ |]*$|[ |]+\d)", teller="slurm", of_job=True),
    # Without ids, a step is known by its signal or its memory.
    Telling("status", _SLURM_STATES, rf"^ *(?!CANCELLED[ |]+\d+:(?:[1-9]|0[ |]+\d)){_SLURM_STATE}(?: by \d+)?[ |]+\d+:\d+\b", teller="slurm", of_job=True),
    # PBS and LSF
    Telling("exit", ("PBS: job killed",), r"PBS: job killed: (?P<state>\w+)", "SIGKILL"),
    Telling("status", ("Exit_status = ",), r"^\s*Exit_status = (?P<code>\d{1,3})\b", of_job=True),
    Telling("status", (": job killed",), r"^TERM_(?P<state>[A-Z_]+): job killed", "SIGKILL"),
    Telling("status", ("Exited with exit code",), r"^Exited with exit code (?P<code>\d{1,3})\b", of_job=True),
    Telling("status", ("signal termination: ",), rf"^Exited with signal termination: (?P<signal>\d{{1,2}}|{_any_of(BY_WORD)})"),
    # pm2 names SIGINT where there was no signal, and code 0 where there was one.
    Telling("exit", ("] via signal [",), r"\bApp \[(?P<who>[^\]]{1,100}):\d+\] exited with code \[(?:\d+\] via signal \[(?P<signal>SIG(?!INT)[A-Z12]+)|(?P<code>\d{1,3})\])"),
    # supervisord and systemd
    Telling("exit", (" exited: ",), r" exited: (?P<who>\S+) \((?:terminated by (?P<signal>SIG[A-Z12]+)|exit status (?P<code>\d{1,3}))"),
    Telling("exit", (" stopped: ",), r"(?:WARN|INFO) stopped: (?P<who>\S+) \((?:terminated by|exit status)", "SIGTERM"),
    Telling("status", ("Exited too quickly",), r"^(?P<who>\S{1,200}) +(?:FATAL|BACKOFF) +Exited too quickly", FAILED),
    Telling("exit", ("Main process exited",), rf"{_UNIT}Main process exited, code=(?:exited, status=(?P<code>\d{{1,3}})|\w+, status=(?P<signal>\d{{1,2}}))/"),
    Telling("exit", ("oom-kill'", "OOM killer", "systemd-oomd killed"), rf"{_UNIT}(?:Failed with result 'oom-kill'|A process of this unit has been killed by the OOM|The kernel OOM killer killed|systemd-oomd killed)", "oom-kill"),
    Telling("status", ("Active: failed",), r"Active: failed \(Result: oom-kill\)", "oom-kill"),
    Telling("status", ("Main PID: ",), r"Main PID: \d+ \(code=(?:exited, status=(?P<code>\d{1,3})|\w+, signal=(?P<signal>[A-Z12]+))"),
    # What runs an app that embeds vLLM: gunicorn, uvicorn, Ray Serve and Xinference
    Telling("exit", ("WORKER TIMEOUT",), r"WORKER TIMEOUT \(pid:(?P<pid>\d{1,10})\)", "probe"),
    Telling("exit", (") was sent SIG",), r"Worker \(pid:(?P<pid>\d{1,10})\) was sent (?P<signal>SIG(?:KILL|SEGV|ABRT|BUS|ILL))!"),
    Telling("exit", ("] died",), r"^INFO: +Child process \[(?P<pid>\d{1,10})\] died", FAILED),
    Telling("exit", ("failed health check, ",), r"Replica (?!.*(?:Router|Ingress))\S.{0,300} failed health check, (?:forcefully )?stopping it", "probe"),
    Telling("exit", (" is down.",), r"xinference\.core\.worker .{0,40}Process \S+ is down\.", FAILED),
    # The kernel, and earlyoom
    Telling("status", ("Killed process",), rf"memory: Killed process \d+ \({_PROCESS}", "oom-kill"),
    Telling("status", ("]: segfault at ", "] general protection"), rf"(?:^|\s){_PROCESS}\S{{0,15}}\[\d+\](?:: segfault at | general protection)", "SIGSEGV"),
    Telling("status", ("] trap invalid opcode",), rf"traps: {_PROCESS}\S{{0,15}}\[\d+\] trap invalid opcode", "SIGILL"),
    Telling("status", (": badness ",), rf'sending SIG[A-Z]+ to process \d+ uid \d+ "{_PROCESS}', "oom-kill"),
    # CI runners: GitHub, Azure, GitLab, Buildkite, Jenkins, CircleCI
    Telling("exit", ("completed with exit code", "exited with code '", "Job failed: ", "command exited with status", "script returned exit code", "Exited with code exit status"),
            r"(?:Process completed with exit code|##\[error\]\w+ exited with code|ERROR: Job failed: (?:command terminated with )?exit code|The command exited with status|ERROR: script returned exit code|^Exited with code exit status) '?(?P<code>\d{1,3})\b", of_job=True),
    Telling("exit", ("the maximum execution time", "than the maximum time of", "execution took longer", "steps due to timeout", "Too long with no output"),
            r"has exceeded the maximum execution time of|ran longer than the maximum time of|Job failed: execution took longer|^Cancelling nested steps due to timeout|^Too long with no output", "time-limit"),
    Telling("exit", ("operation was canceled", "received a shutdown signal", "Job failed: canceled", "Received cancellation signal"),
            r"(?:##\[error\]|^Error: )The (?:operation was canceled|runner has received a shutdown)|ERROR: Job failed: canceled|# Received cancellation signal", "cancelled"),
    # Ray repeats the job's last lines below this, so only a signal is news.
    Telling("status", ("entrypoint command failed",), rf"Job entrypoint command failed with exit code {_CODE_OF_A_FAULT}\b", of_job=True),
    # torchrun, DeepSpeed, Open MPI, notebooks, and gdb
    Telling("exit", ("failed (exitcode: -",), r"failed \(exitcode: (?P<code>-\d{1,2})\) local_rank"),
    Telling("exit", ("with return code = -",), r"\] exits with return code = (?P<code>-\d{1,2})\b"),
    Telling("exit", ("noticed that process rank",), r"^mpi\w+ noticed that process rank .{1,200} exited on signal (?P<signal>\d{1,2}) "),
    Telling("exit", ("failed (exitcode: ", "exits with return code"), r"(?:failed \(exitcode:|\] exits with return code =) (?P<code>\d{1,3})\b", of_job=True, runs_anything=True),
    Telling("exit", ("processes exited with non-zero",), r"^\w{1,10} detected that one or more processes exited with non-zero status", FAILED, of_job=True, runs_anything=True),
    Telling("exit", ("session crashed after",), r"^Your session crashed after using all available RAM", "oom-kill"),
    Telling("exit", ("appears to have died", "Restarter: restarting", "Kernel crashed while", "vscodeJupyterKernelCrash", "Kernel died while"), r"^The kernel .{0,100}appears to have died|^The Kernel crashed while executing|aka\.ms/vscodeJupyterKernelCrash|KernelRestarter: restarting kernel|(?:^|\| )Kernel died while waiting for execute reply", FAILED),
    Telling("exit", ("terminated with signal SIG",), r"^Program terminated with signal (?P<signal>SIG[A-Z12]+), "),
    Telling("exit", ("received signal SIG",), r'^(?:Program|Thread [\d.]+(?: ".{0,20}")?) received signal (?P<signal>SIG(?:SEGV|ABRT|BUS|ILL|FPE)), '),
    # Docker, Compose and Swarm, Cloud Run and ECS
    Telling("exit", (" exited with code ",), r"^\s*(?P<who>\S{1,200}) exited with code (?P<code>\d{1,3})\b", teller="compose"),
    Telling("exit", ("for container: unexpected EOF",), r"\berror waiting for container: unexpected EOF", FAILED),
    Telling("exit", ("Container called exit(",), r"^Container called exit\((?P<code>\d{1,3})\)"),
    Telling("exit", ("MiB exceeded with",), r"Memory limit of \d+ MiB exceeded with \d+ MiB used", "oom-kill"),
    Telling("status", ("Container killed due to mem",), r"Container killed due to memory usage", "oom-kill"),
    Telling("status", ('"Status":"',), rf'^\{{(?:.*"Names?":"(?P<who>[^"]{{1,200}})")?.*"Status":"(?:{_CONTAINER_EXITED}|(?P<state>Up)) {_AGO}'),
    Telling("status", ("Exited (", "Restarting ("), rf"^{_CONTAINER_EXITED} {_AGO} ago$"),
    Telling("status", ("Exited (", "Restarting (", " ago "), rf"^(?P<who>\S{{1,200}})\s(?:.{{0,400}}\s)?(?:{_CONTAINER_EXITED} {_AGO} ago|ago +(?P<state>Up) {_AGO})"),
    Telling("status", ("task: non-zero exit",), rf'{_TASK}Failed .{{1,60}}"task: non-zero exit \((?P<code>\d{{1,3}})\)', is_event=True),
    Telling("status", ("  Rejected ",), rf"{_TASK}Rejected .{{1,30}} ago", REFUSED, is_event=True),
    Telling("status", ("  Running  ",), rf"{_TASK}Running .{{1,30}} ago", RUNNING),
    Telling("status", ('"OOMKilled": true',), r'"OOMKilled": true', "oom-kill"),
    Telling("status", ('"ExitCode"',), r'"ExitCode": (?P<code>\d{1,3})\b', teller="docker"),
    Telling("status", ('"Running": true',), r'"Running": true', RUNNING),
    # Kubernetes: `get`, `describe`, YAML and JSON, events
    Telling("status", tuple(f" {state} " for state in _POD_STATES), r"^(?:\S+ +)?(?:pod/)?(?P<who>[a-z0-9][\w.-]{0,250})\s+\d+/\d+\s+(?P<state>[\w:]+)\s+\d", teller="kubernetes"),
    Telling("status", ("Reason:", "reason: ", 'reason": '), rf'^\s*(?:- )?"?[Rr]eason"?: +"?(?P<state>{"|".join(_POD_STATES)})\b'),
    Telling("status", ("Exit Code:", "exitCode"), r'^\s*(?:Exit Code|"?exitCode"?): +(?P<code>\d{1,3}),?\s*$', teller="kubernetes"),
    Telling("status", ("State: ", "running:", 'running": {'), r'^\s*(?:State: +Running|"?running"?:(?: \{)?\s*$)', RUNNING),
    Telling("status", ("OOMKilled",), r"^OOMKilled\b|\breason:OOMKilled", "oom-kill"),
    Telling("status", ("was low on resource", "ephemeral storage limit", "ephemeral local storage usage", "Usage of EmptyDir"),
            r"The node was low on resource: |exceeded its local ephemeral storage limit|Pod ephemeral local storage usage exceeds|Usage of EmptyDir volume .{1,100} exceeds", "evicted", "kubernetes"),
    Telling("status", (" probe",), r"(?:Container (?P<who>[\w.-]+) )?failed (?:startup|liveness) probe", "probe", is_event=True),
    Telling("status", ("restarting failed container",), r"Back-off restarting failed container(?: (?P<who>[\w.-]+) in pod)?", FAILED, "kubernetes", is_event=True),
    Telling("status", ("Successfully assigned", "Started container"), r"\bNormal +(?:Scheduled|Started)\b", STARTED),
    # `-o custom-columns`, whose numbers may be anything
    Telling("status", tuple(f"  {state}" for state in _SURE_STATES), rf"^(?!.* (?:Running|Warning)\b)(?P<who>[a-z0-9][\w.-]{{0,250}})(?: {{2,}}\S+){{0,8}}? {{2,}}(?P<state>{'|'.join(_SURE_STATES)})(?: |$)", teller="kubernetes"),
    # The container never ran.
    Telling("status", (*_REFUSING_EVENTS, "nodes are available", "Failed to pull image", "Allocate failed due to", "  Failed  ", "Error: secret "),
            rf"\b0/\d+ nodes are available|\bWarning +(?:{'|'.join(_REFUSING_EVENTS)}|Failed  .{{0,300}}  Error: (?!ErrImagePull|ImagePullBackOff))|Failed to pull image |Allocate failed due to|kubelet +Error: secret ", REFUSED, "kubernetes"),
    Telling("exit", ("xec format error",), r"(?:^exec \S+|user process caused|container process \S+): \"?[Ee]xec format error", REFUSED),
    Telling("exit", ("response from daemon", "no matching manifest", "no image found in image"),
            r"(?:docker: Error|^Error) response from daemon: (?!No such|[Cc]ontainer \S+ is not running|can ?not (?:get logs|stop|kill|remove))|no matching manifest for|no image found in image index", REFUSED),
    Telling("exit", ("docker: invalid", "docker: failed to", "docker: write ", "to the Docker daemon", "is not a TTY"),
            r"^docker: (?:invalid reference|failed to |write /|.{0,60} to the Docker daemon)|^the input device is not a TTY", REFUSED),
    # Podman and nerdctl, Apptainer, and Slurm's pyxis
    Telling("exit", ("OCI runtime ", "OCI permission denied", "setting up CDI devices", "Error: rootlessport"),
            r"^(?:Error:|FATA\[\d+\]) (?!.*\bexec failed).{0,400}?(?:OCI runtime |OCI permission denied|setting up CDI devices|rootlessport )", REFUSED),
    Telling("exit", ("container creation failed", "couldn't start container"), r"^FATAL: +container creation failed|\bpyxis: couldn't start container", REFUSED),
)
# fmt: on
ENDING_LITERALS = tuple(dict.fromkeys(literal for row in TELLINGS for literal in row.literals))
_LITERALS = Literals(ENDING_LITERALS)
_SEARCHED_CHARS = 2_000
# PBS adds this to a signal's number.
_PBS_SIGNAL_BASE = 256


def read_ending(text: str, number: int) -> Told | None:
    """What the line says of an end. A notice's text starts where its pattern matches."""
    for telling in _possible(text):
        if found := re.search(telling.pattern, text[:_SEARCHED_CHARS]):
            groups = found.groupdict()
            state = _STATES.get(groups.get("state") or "", telling.state)
            ending = Ending(
                _signal(groups.get("signal")) or state,
                _exit_code(groups),
                number,
                text[_start_of(telling, found) :][:_SEARCHED_CHARS].strip(),
                of_job=telling.of_job,
                told_at=tick(),
            )
            if state == FAILED:
                ending.reason, ending.failed = None, True
            pid, stamp = groups.get("pid"), groups.get("stamp")
            return Told(
                telling,
                ending,
                groups.get("who"),
                int(pid) if pid else None,
                stamp and stamp.replace("T", " "),
            )
    return None


def ended_by(ending: Ending) -> str | None:
    return ending.reason or signal_of(ending.exit_code)


def is_bad(ending: Ending, *, stop_was_asked: bool) -> bool:
    """Whether a vLLM that was up died of a fault, by this ending alone."""
    reason = ended_by(ending)
    if ending.running_again or reason in (*REQUESTED, REFUSED):
        return False
    if reason in EXPLAINED:
        return True
    if ending.exit_code and not (reason or ending.of_job):
        # vLLM itself exits with 0 when it is told to stop.
        return True
    return bool(reason or ending.exit_code or ending.failed) and not stop_was_asked


def most_telling(endings: Iterable[Ending]) -> Ending:
    """One ending from several that are about the same process. Earlier ones win a tie."""
    endings = list(endings)
    told = [ending for ending in endings if ending.text]

    def weight(ending: Ending) -> tuple[int, int]:
        if ending.reason in EXPLAINED:
            rank = EXPLAINED.index(ending.reason)
        else:
            rank = len(EXPLAINED) + (0 if ending.reason else 1 if ending.exit_code else 2)
        # A state's name says less than the message that goes with it.
        return rank, -len(ending.text) if ending.reason in (REFUSED, "evicted") else 0

    best = min(told, key=weight, default=Ending())
    coded = [ending for ending in endings if ending.exit_code is not None]
    # A code that was given, or is the process's own, beats a job's.
    code = min(coded, key=lambda e: (bool(e.text), e.of_job, not e.exit_code), default=best)
    return Ending(
        best.reason,
        code.exit_code,
        best.line,
        best.text,
        failed=any(ending.failed for ending in endings),
        of_job=code.of_job,
        source=best.source,
        running_again=any(e.running_again for e in endings) and (bool(code.text) or not coded),
    )


def _possible(text: str) -> Iterator[Telling]:
    if present := set(_LITERALS.found_in(text)):
        yield from (row for row in TELLINGS if not present.isdisjoint(row.literals))


def _start_of(telling: Telling, found: re.Match[str]) -> int:
    if telling.form == "notice":
        return found.start()
    bar = re.match(LEADING_BAR, found.string[: found.start()])
    return bar.end() if bar else 0


def _signal(word: str | None) -> str | None:
    if not word or word.isdigit():
        return None
    return BY_WORD.get(word) or BY_ZSH_WORD.get(word) or f"SIG{word.removeprefix('SIG')}"


def _exit_code(groups: dict[str, str | None]) -> int | None:
    signal, code = groups.get("signal"), groups.get("code")
    if signal and signal.isdigit():
        return -int(signal)
    if code is None:
        return None
    return _PBS_SIGNAL_BASE - int(code) if int(code) > _PBS_SIGNAL_BASE else int(code)

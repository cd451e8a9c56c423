"""What the parser makes of a log: runs, with their processes, incidents and facts."""

from collections import deque
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, NamedTuple

from vllm_triage import limits
from vllm_triage.facts import STOP_SIGNAL, UVICORN_HEARD, UVICORN_PID, Facts
from vllm_triage.model import Phase, Reach
from vllm_triage.parse.bounded import FirstAndLatest, clipped, trim
from vllm_triage.parse.choices import Choices
from vllm_triage.parse.frames import Frame
from vllm_triage.parse.launch_evidence import LaunchEvidence
from vllm_triage.parse.roles import Identity, Role, identify
from vllm_triage.read.header import ERROR_LEVELS

# traceback: Python's. lone: an exception line without its frames. launcher: an argument error or
# a command that could not start. native: a crash or kill that Python did not raise. notice: one
# process saying that another died. line: a line that a signature calls fatal. record: an error that
# vLLM logged without an exception. build: an error of a compiler or an installer. exit: the error
# with which the Rust front end ends.
IncidentForm = Literal[
    "traceback", "lone", "launcher", "native", "notice", "line", "record", "build", "exit"
]
# Whose code a traceback ran. It is "unknown" where no frame, or only a library's, is left.
Program = Literal["vllm", "client", "installer", "other", "unknown"]
# Whom a line calls dead: vLLM by name, a server or worker, or only a process, a job or nobody.
Deceased = Literal["vllm", "server", "something"]
# How a link follows the one before it: raised from it, while handling it, or quoted inside it.
LinkRelation = Literal["first", "cause", "context", "nested"]

FIRST_RECORD = "the first record of the log"
# Orders what was logged. Line numbers cannot: a paste may have put everything on one line.
# Fields that end in `_at` hold such ticks.
tick = count(1).__next__

ProcessKey = tuple[str | None, int | str]


def _key_of(name: str, pid: int | None, host: str | None) -> ProcessKey:
    """By pid, since a worker renames itself once it knows its ranks."""
    return host, name if pid is None else pid


@dataclass(slots=True, eq=False, repr=False)
class ParsedProcess:
    """One process of a run, and when it spoke."""

    name: str
    pid: int | None
    host: str | None
    first_line: int
    last_line: int
    first_stamp: str | None = None
    last_stamp: str | None = None
    # Its last start-up record that was neither a warning nor part of a shutdown.
    progress_at: int = 0
    # It logged something during start-up.
    spoke: bool = False
    # Its lines stand behind a Ray actor's prefix.
    behind_actor: bool = False

    @property
    def key(self) -> ProcessKey:
        return _key_of(self.name, self.pid, self.host)

    @property
    def identity(self) -> Identity:
        return identify(self.name)

    @property
    def is_forwarded(self) -> bool:
        return self.behind_actor or self.identity.is_forwarded

    @property
    def is_sibling(self) -> bool:
        """Others of its kind may run beside it."""
        identity = self.identity
        is_second_engine = identity.role == "engine" and bool(identity.rank)
        return self.is_forwarded or identity.is_rank_label or is_second_engine

    def opening(self, mark: str | None) -> str:
        """How a run remembers that this process logged it. Ray's actors share their names."""
        return f"{mark} {self.key if self.is_forwarded else self.name}"


@dataclass(slots=True)
class Link:
    """One exception of a chain. Its frames stay text until something asks for them."""

    relation: LinkRelation = "first"
    frame_lines: list[str] = field(default_factory=list)
    # None while the exception's line has not come; "" for what is no exception.
    type: str | None = None
    message_lines: list[str] = field(default_factory=list)
    line: int = 0
    # Its first frames are cut off; and frames between others are.
    lacks_top: bool = False
    has_gap: bool = False


@dataclass(slots=True)
class Ending:
    """How a process ended, as told by something other than vLLM."""

    # A signal's name, or another value of the report's `ended_by`.
    reason: str | None = None
    exit_code: int | None = None
    line: int = 0
    text: str = ""
    # It ended badly, but the line gives no exit code.
    failed: bool = False
    # The code is that of a job or a CI step, in which other programs ran too.
    of_job: bool = False
    # Set where files are merged.
    source: str | None = None
    # The pasted state is that of a container which runs again, so the ending may be an older one.
    running_again: bool = False
    told_at: int = 0


class ToldDeath(NamedTuple):
    deceased: Deceased
    signal: str | None
    exit_code: int | None
    pid: int | None
    # Otherwise the line says only that vLLM is gone.
    is_bad: bool
    # "Is not running" is also true of a server that has yet to come up.
    may_be_early: bool


class Obituary(NamedTuple):
    """A line that tells of an end, in words that no row of the endings' table knows."""

    line: int
    text: str
    stamp: str | None
    told_at: int
    death: ToldDeath
    # The lines below it are those of the run that it tells of.
    introduces_log: bool


class Origin(NamedTuple):
    """What an incident's frames, heading and place in the code say about it."""

    # Each link's frames, outermost first.
    frames: list[list[Frame]]
    program: Program
    reach: Reach
    # The process that ran the frames; "guest" for a child that is neither engine nor worker.
    role: Role | None = None
    phase: Phase | None = None
    # The top of the stack is missing, and could have shown a start-up.
    phase_is_guess: bool = False
    names_vllm: bool = False
    # The frames lead through the building of an engine, so it is no later than the start-up.
    builds_engine: bool = False
    ends_front_end: bool = False
    # The frames are those of a request, whatever level it was logged at.
    in_request: bool = False
    # A native abort as Python shuts down, or an error in taking the engine down.
    at_exit: bool = False
    # Its first frame is vLLM's and begins no process, so a handler there may have printed it.
    may_be_caught: bool = False
    # A script's last own statement calls vLLM, or the frames that would tell are left out.
    calls_engine: bool = False
    # Code that the engine's step does not depend on caught it, and printed it.
    caught_aside: bool = False
    # The frames lead through the model, its runner or the scheduler.
    runs_model: bool = False
    # It ended a server's event loop, and what follows looks like a stop that was asked for.
    broke_event_loop: bool = False

    @property
    def ends_a_launch(self) -> bool:
        """The front end died before it had a server or an engine."""
        early = self.phase in ("import", "config")
        return self.ends_front_end and (early or (self.builds_engine and self.phase is not None))


@dataclass(slots=True, eq=False, repr=False)
class Tally:
    """Counts the incidents that are alike, also those that were dropped."""

    count: int = 0


@dataclass(slots=True, eq=False, repr=False)
class Incident:
    """Anything that may be a failure, with the state of its run when it began."""

    form: IncidentForm
    process: ParsedProcess
    first_line: int
    links: list[Link]
    stamp: str | None = None
    # Set if the incident's own lines carry vLLM's header, so it was logged rather than uncaught.
    level: str | None = None
    # The file that logged it, such as `core.py:9`.
    where: str | None = None
    heading: str = ""
    # 0 unless the heading has a line of its own.
    heading_line: int = 0
    phase: Phase = "import"
    after_ready: bool = False
    after_stop: bool = False
    served_at: int = 0
    # The next line refuses a request, with a status of 4xx.
    precedes_4xx: bool = False
    # Known from the line alone, for what is no traceback.
    ends_front_end: bool = False
    # For a notice of a shell or a scheduler.
    ending: Ending | None = None
    count: int = 1
    # Set once it is filed, and so complete.
    tally: Tally | None = None
    origin: Origin | None = None
    trimmed: bool = False
    logged_at: int = field(default_factory=tick)

    @property
    def chars(self) -> int:
        return sum(sum(map(len, link.frame_lines + link.message_lines)) for link in self.links)

    @property
    def is_whole_traceback(self) -> bool:
        """Then it begins with the frame that caught the error."""
        link = self.links[-1]
        is_cut = link.lacks_top or link.has_gap or link.relation == "nested"
        return self.form == "traceback" and not is_cut

    def shrink(self) -> None:
        """Keep little more than the ends of each traceback and the start of its message."""
        self.trimmed |= trim(self.links, (2, 2))
        for link in self.links:
            self.trimmed |= trim(link.frame_lines, (30, 90)) | trim(link.message_lines, (10, 5))
            link.frame_lines[:] = [clipped(line, 250) for line in link.frame_lines]
            link.message_lines[:] = [clipped(line, 1_000) for line in link.message_lines]


@dataclass(slots=True, eq=False, repr=False)
class Alike:
    """The tellings of one error that are only counted, and the latest of them."""

    tally: Tally
    count: int = 0
    latest: Incident | None = None

    def add(self) -> None:
        self.count += 1
        self.tally.count += 1


class NotedLine(NamedTuple):
    """A line outside any incident, kept for signatures to search."""

    number: int
    text: str
    process: ParsedProcess
    level: str | None
    where: str | None
    stamp: str | None
    phase: Phase
    after_ready: bool
    after_stop: bool
    served_at: int
    logged_at: int

    @property
    def is_error_record(self) -> bool:
        """vLLM dumps a failed step's input at that level too."""
        return self.level in ERROR_LEVELS and "dump_input" not in (self.where or "")

    def as_incident(self, form: IncidentForm) -> Incident:
        return Incident(
            form,
            self.process,
            self.number,
            [Link(type="", message_lines=[self.text.strip()], line=self.number)],
            self.stamp,
            self.level,
            self.where,
            phase=self.phase,
            after_ready=self.after_ready,
            after_stop=self.after_stop,
            served_at=self.served_at,
            logged_at=self.logged_at,
        )


class Milestone(NamedTuple):
    line: int
    stamp: str | None
    reached_at: int


@dataclass(slots=True, eq=False, repr=False)
class Streak:
    """Lines of one sort, with nothing between them that shows the server at work."""

    count: int = 0
    line: int = 0
    text: str = ""
    last_stamp: str | None = None
    last_at: int = 0

    def extend(self, line: int, text: str, stamp: str | None) -> None:
        if not self.count:
            self.line, self.text = line, clipped(text, limits.KEPT_LINE_CHARS)
        self.count += 1
        self.last_stamp, self.last_at = stamp, tick()


@dataclass(slots=True, eq=False, repr=False)
class Install:
    """What pip, uv, Poetry or a compiler wrote before vLLM spoke."""

    names_vllm: bool = False
    errors: list[Incident] = field(default_factory=list)
    # The installer's own closing line.
    gave_up: Incident | None = None
    # Lines that still belong to the last error.
    lines_wanted: int = 0


@dataclass(slots=True, eq=False, repr=False)
class ParsedRun:
    """All that the parser keeps of one run, or of the part of it that one file holds."""

    first_line: int
    last_line: int
    container: str = ""
    source: str = "-"
    is_vllm: bool = False
    # A few lines that someone cut out and asks about, which may well not name vLLM.
    is_snippet: bool = False
    has_records: bool = False
    has_stderr: bool = False
    # The starts before it showed only their stdout; and with this run, their stderr begins.
    follows_stdout: bool = False
    begins_stderr: bool = False
    is_server: bool = False
    front_end_pid: int | None = None
    # A uvicorn that is not vLLM's writes here too.
    has_other_app: bool = False
    # It logged HTTP requests, so it is no batch script, even if nothing else says what it is.
    takes_requests: bool = False
    # How its last access line of a success spelled the status.
    ok_literal: str = ""
    # Its Rust front end writes access lines, as from 0.34.
    logs_rust_answers: bool = False
    # A script's last progress bar had not reached its end.
    mid_batch: bool = False
    # By a trainer's bar. None without one.
    has_steps_left: bool | None = None
    # pytest has told of an error, and goes on to print what the test wrote before it.
    precedes_its_start: bool = False
    # The last error that it printed, with no traceback, while such a bar stood.
    batch_error: NotedLine | None = None
    # Which of "banner", "arguments" and "engine" have been logged; a second one opens a new run.
    openings: set[str] = field(default_factory=set)
    # Its openings with their time stamps. If another run has one too, the log was pasted twice.
    identities: set[str] = field(default_factory=set)
    facts: Facts = field(default_factory=Facts)
    launch: LaunchEvidence = field(default_factory=LaunchEvidence)
    first_stamp: str | None = None
    last_stamp: str | None = None
    phase: Phase = "import"
    phases: dict[Phase, Milestone] = field(default_factory=dict)
    ready: Milestone | None = None
    # Only its engine is known to be up, which is enough unless it turns out to be a server.
    is_ready_as_script: bool = False
    # Its engine's last step when an app around it came up. Without a later one, the log is cut.
    step_before_app: Phase | None = None
    stop: Milestone | None = None
    # The stop was asked for by a signal, rather than being one that also follows a crash.
    signalled_stop: Milestone | None = None
    # The launcher of several API servers tells of these, and then signals the others itself.
    lost_children: Streak = field(default_factory=Streak)
    # The line on which a terminal last echoed Ctrl-C.
    ctrl_c_line: int | None = None
    worker_signalled_at: int = 0
    # The engine says that its stop has cut requests short.
    aborted: Streak = field(default_factory=Streak)
    http_stop: Milestone | None = None
    # No engine logged a stop of its own, before uvicorn's or after it.
    http_stopped_alone: bool = False
    # The pid of the front end, if its records of level INFO are shown.
    informing_server: int | None = None
    # When a request was last answered, or a batch finished.
    served_at: int = 0
    batch_done_at: int = 0
    # Weaker than that: a health check passed, or a progress bar moved.
    alive_at: int = 0
    last_bar_at: int = 0
    last_bar_line: int = 0
    last_bar_count: str | None = None
    # All the server errors, and those since the last request that succeeded.
    server_errors: Streak = field(default_factory=Streak)
    failed_answers: Streak = field(default_factory=Streak)
    # Kept until a request succeeds. Those before it are skipped with the routine lines, uncounted.
    last_refusal: Streak = field(default_factory=Streak)
    failed_health_checks: Streak = field(default_factory=Streak)
    hang_warnings: Streak = field(default_factory=Streak)
    # Its last line of statistics, if that shows requests and no tokens.
    standstill: Streak = field(default_factory=Streak)
    # What Python, torch and a worker write as their program exits.
    closing_lines: Streak = field(default_factory=Streak)
    failed_probes: Streak = field(default_factory=Streak)
    # The shell's last word on the launch is that it has suspended it.
    suspended: Milestone | None = None
    ended: bool = False
    ended_stamp: str | None = None
    # The last stamp of the run before it, if that was still starting.
    unfinished_before: str | None = None
    # It logged no banner, and was refused or lost its server's front end while it started.
    start_is_over: bool = False
    # The front end started an engine there, which has neither built itself nor died yet.
    engine_spawned: Milestone | None = None
    # The lines from which its budgets count: that of fully parsed lines, and that of foreign ones.
    parsed_from: int = 0
    heard_line: int = 0
    # What a supervisor wrote between the run's lines.
    exits: deque[Ending] = field(default_factory=lambda: deque(maxlen=8))
    obituaries: deque[Obituary] = field(default_factory=lambda: deque(maxlen=8))
    # systemd units that were started, and whether vLLM was running by then.
    units: dict[str, bool] = field(default_factory=dict)
    install: Install = field(default_factory=Install)
    choices: Choices = field(default_factory=Choices)
    processes: dict[ProcessKey, ParsedProcess] = field(default_factory=dict)
    incidents: FirstAndLatest[Incident] = field(
        default_factory=lambda: FirstAndLatest(limits.INCIDENTS)
    )
    # The first that ended a process, and the first of each sort: no flood may push these out.
    pinned: list[Incident] = field(default_factory=list)
    first_death: Incident | None = None
    last_incident_at: int = 0
    last_noted_at: int = 0
    tallies: dict[tuple[object, ...], Tally] = field(default_factory=dict)
    repeats: dict[tuple[object, ...], Incident] = field(default_factory=dict)
    alike: dict[tuple[Tally, int], Alike] = field(default_factory=dict)
    noted: FirstAndLatest[NotedLine] = field(
        default_factory=lambda: FirstAndLatest(limits.NOTED_LINES)
    )
    last_lines: deque[NotedLine] = field(default_factory=lambda: deque(maxlen=5))
    dump_input: list[str] = field(default_factory=list)
    too_many_processes: bool = False
    has_cut_arguments: bool = False
    # The first noted line whose dropped end holds what a signature looks for.
    cut_line: int = 0
    dropped_error_lines: int = 0
    # How much text its incidents and noted lines have brought, dropped ones included.
    chars: int = 0

    def process(self, name: str, pid: int | None, host: str | None, line: int) -> ParsedProcess:
        key = _key_of(name, pid, host)
        record = self.processes.get(key)
        if record is None:
            if len(self.processes) >= limits.PROCESSES and pid is not None:
                self.too_many_processes = True
                return self.process("others", None, None, line)
            record = self.processes[key] = ParsedProcess(name, pid, host, line, line)
        elif len(name) > len(record.name):
            record.name = name
        return record

    def logged_arguments_of(self, process: ParsedProcess) -> bool:
        return process.pid is not None and process.opening("arguments") in self.openings

    def has(self, process: ParsedProcess) -> bool:
        return self.processes.get(process.key) is process

    def is_other_server(self, process: ParsedProcess) -> bool:
        """An older server may still write into the same file."""
        identity = process.identity
        is_alone = identity.serves_http and not (identity.has_siblings or process.behind_actor)
        return is_alone and self.front_end_pid not in (None, process.pid)

    def may_be_other_app(self, process: ParsedProcess) -> bool:
        """Another uvicorn shares the log, and its lines bear no prefix."""
        return self.has_other_app and process.pid is None

    def is_other_app(self, process: ParsedProcess) -> bool:
        """For one of uvicorn's lines. It names its pid as it starts and as it ends."""
        return self.may_be_other_app(process) and self.facts.get(UVICORN_PID) != self.front_end_pid

    def is_foreign_pid(self, pid: int | None) -> bool:
        """Only vLLM's own server names all its processes."""
        is_known = any(process.pid == pid for process in self.processes.values())
        return None not in (pid, self.front_end_pid) and not is_known

    @property
    def shows_start(self) -> bool:
        """False for an excerpt that begins while vLLM is up, or shows no progress at all."""
        return any(phase != "serving" for phase in self.phases) or UVICORN_HEARD in self.facts

    @property
    def has_started(self) -> bool:
        return bool(self.phases or self.has_records)

    @property
    def answers_http(self) -> bool:
        return self.is_server or self.takes_requests

    @property
    def would_log_its_stop(self) -> bool:
        """It is a server's, and shows both vLLM's records of level INFO and uvicorn's lines."""
        return self.is_server and bool(self.openings) and UVICORN_HEARD in self.facts

    @property
    def is_serving(self) -> bool:
        return self.ready is not None and not self.ended

    @property
    def is_over(self) -> bool:
        """Its front end has ended, or one of its processes has died."""
        return self.ended or self.first_death is not None

    @property
    def last_trouble_at(self) -> int:
        """A noted line may yet turn out to be a failure."""
        told_at = self.obituaries[-1].told_at if self.obituaries else 0
        suspended_at = self.suspended.reached_at if self.suspended else 0
        seen_at = max(self.failed_probes.last_at, suspended_at, told_at)
        return max(self.last_incident_at, self.last_noted_at, seen_at)

    @property
    def stands_still(self) -> bool:
        """A hung server still opens streams with 200, and engine V1 logs a standstill only once."""
        is_of_v1 = "Waiting: " in self.standstill.text
        return self.standstill.last_at > self.served_at or (self.answers_http and is_of_v1)

    @property
    def hung_at(self) -> int:
        """When it last showed that it waits in vain."""
        return max(self.hang_warnings.last_at, self.standstill.last_at)

    @property
    def launcher_gave_up(self) -> bool:
        return self.lost_children.count > 0

    @property
    def runs_under_ray(self) -> bool:
        return any(process.is_forwarded for process in self.processes.values())

    @property
    def http_stopped_first(self) -> bool:
        """No engine was left to log its own stop before uvicorn did."""
        return self.http_stop is not None and self.http_stop is self.stop

    def engine_stopped_alone(self, death: Incident) -> bool:
        """A server that was signalled too says so, or stops before it misses its engine."""
        is_at_work = self.takes_requests if self.is_server else self.mid_batch or self.aborted.count
        is_whole = is_at_work and self.shows_start
        if not (is_whole and death.after_stop) or self.signalled_stop or self.launcher_gave_up:
            return False
        was_missed = self.http_stop is not None and death.logged_at < self.http_stop.reached_at
        return was_missed or STOP_SIGNAL in self.facts

    @property
    def batch_is_surely_cut(self) -> bool:
        """Old releases count prompts against all samples, so with `n=4` a bar ends at 25%."""
        done, _, total = (self.last_bar_count or "0/0").partition("/")
        return self.mid_batch and not (int(done) and int(total) % int(done) == 0)

    @property
    def last_step_at(self) -> int:
        return max((step.reached_at for step in self.phases.values()), default=0)

    @property
    def last_work_at(self) -> int:
        return max(self.served_at, self.alive_at, self.last_bar_at, self.last_step_at)

    def parse_fully_from(self, line: int) -> None:
        self.parsed_from = self.heard_line = line

    @property
    def awaits_a_record(self) -> bool:
        """Whether vLLM's next log record would end a flood of other lines."""
        parsed = self.heard_line + limits.FOREIGN_LINES - self.parsed_from
        return parsed < limits.FULLY_PARSED_LINES and not self.is_serving

    def hear(self, line: int) -> None:
        """Parse every line again. Those of a flood since the last one spent no budget."""
        if self.awaits_a_record:
            self.parsed_from += max(line - self.heard_line - limits.FOREIGN_LINES, 0)
            self.heard_line = line

    def all_incidents(self) -> list[Incident]:
        latest = filter(None, (alike.latest for alike in self.alike.values()))
        kept = {*self.pinned, *self.incidents, *latest}
        return sorted(kept, key=lambda incident: incident.logged_at)

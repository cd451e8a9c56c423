"""Keep a container's current run: where one ends and the next begins, and what is filed in it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from vllm_triage import limits
from vllm_triage.parse import progress, restarts
from vllm_triage.parse.commands import Commands
from vllm_triage.parse.launch_evidence import LaunchEvidence
from vllm_triage.parse.origin import origin_of
from vllm_triage.parse.repeats import for_the_reader, keep_as_latest, without_numbers
from vllm_triage.parse.roles import UNPREFIXED
from vllm_triage.parse.surroundings import Surroundings
from vllm_triage.parse.types import FIRST_RECORD, Incident, Origin, ParsedRun, Tally, tick
from vllm_triage.read.consumer import Repeated
from vllm_triage.read.header import signed_seconds
from vllm_triage.read.literals import Literals

_PINNED = 60
# Room that is kept for deaths, however many sorts of error a server lives through.
_PINNED_DEATHS = 20
_RANKS_APART_SECONDS = 2


@dataclass(slots=True, eq=False, repr=False)
class Shared:
    """What all the containers of one input have in common."""

    source: str
    on_run: Callable[[ParsedRun], None]
    # Literals of the lines that are worth keeping once a run is serving.
    worth_keeping: Literals
    surroundings: Surroundings = field(default_factory=Surroundings)
    # The start of a line, to the frames of the traceback that such a line continues.
    fast_lines: dict[str, list[str]] = field(default_factory=dict)
    commands: Commands = field(default_factory=Commands)
    repeated: Repeated | None = None
    runs_begun: int = 0

    @property
    def wants_next_line(self) -> bool:
        pastes, statuses = self.surroundings.pastes, self.surroundings.statuses
        return self.commands.wants_next_line or statuses.in_section or pastes.wants_next_line


class Runs:
    def __init__(self, shared: Shared, container: str, first_line: int) -> None:
        self._shared = shared
        self._container = container
        self.current = self._new_run(first_line)
        self.orchestrator: str | None = None
        self._was_vllm = False
        self._has_spoken = False
        self._first_record: str | None = None
        self._first_record_at = 0

    @property
    def any_is_vllm(self) -> bool:
        return self._was_vllm or self.current.is_vllm

    def needs_every_line(self, number: int) -> bool:
        run = self.current
        return number - run.heard_line < limits.FOREIGN_LINES and not run.is_serving

    def attention(self, number: int) -> progress.Attention:
        if self.current.is_serving and not self.current.step_before_app:
            return "serving"
        return "start-up" if self.needs_every_line(number) else "flood"

    def begin(self, first_line: int) -> ParsedRun:
        before, self.current = self.current, self._new_run(first_line)
        self.current.last_line = max(before.last_line, first_line)
        before.last_line = max(min(before.last_line, first_line - 1), before.first_line)
        if before.openings and not (before.ready or before.is_over):
            self.current.unfinished_before = before.last_stamp
        self.current.follows_stdout = restarts.is_only_stdout(before)
        self.current.begins_stderr = restarts.lacks_its_stderr(before)
        self.current.choices = before.choices.for_next_start()
        before.launch.orchestrator = self.orchestrator
        self._was_vllm |= before.is_vllm
        self._has_spoken = False
        self._shared.repeated = None
        self._shared.runs_begun += 1
        self._shared.on_run(before)
        return self.current

    def claim_commands(self, line: int, *, is_first_word: bool = False) -> None:
        """vLLM speaks at this line. Only its first word can follow the command that started it."""
        if self._has_spoken and not is_first_word:
            return
        self._has_spoken = True
        launch, commands = self.current.launch, self._shared.commands
        launch.pasted = (*self._commands_before(line), *launch.pasted)
        launch.mentioned, commands.mentioned = launch.mentioned or commands.mentioned, None
        commands.forget(line, self._container)

    def launch_so_far(self, opened: Sequence[Incident]) -> LaunchEvidence:
        """As it would be if the log ended here."""
        run = self.current
        line = min((incident.first_line for incident in opened), default=run.last_line)
        dies = any(self._dies_unannounced(origin_of(incident)) for incident in opened)
        waiting = self._commands_before(line) if dies or not self._has_spoken else ()
        pasted = (*waiting, *run.launch.pasted)
        return replace(run.launch, pasted=pasted, orchestrator=self.orchestrator)

    def _commands_before(self, line: int) -> tuple[str, ...]:
        return self._shared.commands.before(line, self._container, is_restart=self._was_vllm)

    def _dies_unannounced(self, origin: Origin) -> bool:
        run = self.current
        return origin.ends_a_launch and not (run.openings or run.ended)

    def starts_second_paste(self, record: str, stamp: str, opened: Iterable[Incident]) -> bool:
        """The log's very first record has come again, time stamp and all."""
        run = self.current
        if self._first_record is None:
            self._first_record, self._first_record_at = record, tick()
            run.identities.add(FIRST_RECORD)
            return False
        if record != self._first_record or not self.needs_every_line(run.last_line):
            return False
        # The logo begins and ends with the same record, and so many ranks may log it at once.
        since = (i for i in (*run.pinned, *opened) if i.logged_at > self._first_record_at)
        has_failed = any(incident.level or incident.form != "lone" for incident in since)
        return has_failed or abs(signed_seconds(stamp, run.last_stamp) or 0) > _RANKS_APART_SECONDS

    def file(self, incident: Incident) -> None:
        """Add a finished incident to its run, which may turn out to be a new one."""
        origin = None if restarts.is_routine(self.current, incident) else origin_of(incident)
        if restarts.is_next_launch(self.current, incident):
            self.begin(incident.first_line)
        run = self.current
        if not run.has(incident.process):
            self._take_over(incident)
        is_first_word = origin is not None and self._dies_unannounced(origin)
        self.claim_commands(incident.first_line, is_first_word=is_first_word)
        if incident.form == "launcher" and ": error: " in incident.links[-1].message_lines[0]:
            run.launch.refusal = incident.links[-1].message_lines[0]
        if incident.form == "launcher" and not incident.ends_front_end:
            # uvicorn announces its start-up as complete before it binds the port.
            progress.unmark_ready(run)
            incident.phase, incident.after_ready = "http", False
        run.is_vllm |= origin.names_vllm if origin else True
        run.has_stderr |= incident.level is None
        if origin and origin.ends_front_end:
            progress.mark_ended(run, run.last_line)
            is_unannounced = not (run.openings or run.ready)
            is_whole = incident.form == "launcher" or restarts.ends_a_servers_start(origin)
            run.start_is_over |= is_unannounced and is_whole
        is_childs = restarts.is_a_childs_death(incident)
        if is_childs:
            run.engine_spawned = None
        is_death = is_childs or incident.form in ("native", "launcher", "exit")
        is_death |= origin is not None and origin.ends_front_end
        self._store(incident, is_death=is_death)

    def _take_over(self, incident: Incident) -> None:
        """It was read before the run that it belongs to was known to have begun."""
        run, process = self.current, incident.process
        name = process.name if process.pid else UNPREFIXED
        incident.process = run.process(name, process.pid, process.host, incident.first_line)
        incident.phase, incident.served_at = "import", 0
        incident.after_ready = incident.after_stop = False
        if incident.level:
            run.has_records, run.last_stamp = True, run.last_stamp or incident.stamp
        incident.stamp = run.last_stamp
        run.first_stamp = run.first_stamp or incident.stamp

    def _store(self, incident: Incident, *, is_death: bool) -> None:
        run, link = self.current, incident.links[-1]
        message = link.message_lines[0] if link.message_lines else ""
        words = (without_numbers(text[:300])[:120] for text in (incident.heading, message))
        sort = (incident.process, incident.after_ready, link.type, *words)
        incident.tally = run.tallies.get(sort) or Tally()
        incident.tally.count += 1
        if len(run.tallies) < limits.COUNTED_ERRORS:
            run.tallies[sort] = incident.tally
        run.last_incident_at = tick()
        is_flood = incident.tally.count > limits.ALIKE_INCIDENTS and incident.after_ready
        if is_flood and not is_death and (alike := keep_as_latest(run, incident, incident.tally)):
            self._shared.repeated = for_the_reader(incident, alike)
            return
        # One wrapper may stand around a request's error and around the engine's death.
        causes = tuple((each.type, *each.message_lines[:2]) for each in incident.links)
        key = (incident.tally, incident.heading, causes, incident.served_at)
        if first := run.repeats.get(key):
            first.count += 1
            return
        if len(run.repeats) >= limits.INCIDENTS[1]:
            run.repeats.clear()
        run.chars += incident.chars
        if run.chars > limits.RUN_CHARS:
            incident.shrink()
        run.repeats[key] = incident
        run.incidents.append(incident)
        if is_death:
            run.first_death = run.first_death or incident
        room = _PINNED if is_death else _PINNED - _PINNED_DEATHS
        if len(run.pinned) < room and (is_death or incident.tally.count == 1):
            run.pinned.append(incident)

    def _new_run(self, line: int) -> ParsedRun:
        run = ParsedRun(line, line, self._container, self._shared.source)
        run.parse_fully_from(line)
        return run

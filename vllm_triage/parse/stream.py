"""Parse the lines of one container into runs."""

import re
from typing import Protocol

from vllm_triage import facts, limits
from vllm_triage.parse import endings, ownership, progress, restarts
from vllm_triage.parse.answers import refuses_a_request
from vllm_triage.parse.bounded import clipped
from vllm_triage.parse.commands import prompt_of
from vllm_triage.parse.deaths import find_death
from vllm_triage.parse.incidents import OpenIncidents, Slot
from vllm_triage.parse.jobs import finished_job, suspends_a_job
from vllm_triage.parse.launch_names import launches_vllm
from vllm_triage.parse.listings import lists_it_as_gone
from vllm_triage.parse.noting import Line, is_from_stderr, note
from vllm_triage.parse.obituaries import death_in, note_obituary, note_return
from vllm_triage.parse.origin import bare_heading, is_vllm_heading
from vllm_triage.parse.roles import UNPREFIXED
from vllm_triage.parse.routine import note_routine
from vllm_triage.parse.runs import Runs, Shared
from vllm_triage.parse.speakers import Label, Speakers
from vllm_triage.parse.surroundings import SURROUNDING_LITERALS
from vllm_triage.parse.tracebacks import (
    FRAME,
    OTHER_FRAME,
    OpenIncident,
    continues_an_exit,
)
from vllm_triage.parse.types import (
    FIRST_RECORD,
    Ending,
    Incident,
    IncidentForm,
    Link,
    ParsedProcess,
    ParsedRun,
)
from vllm_triage.read.header import TRACEBACK, UVICORN_INFO, authors
from vllm_triage.read.literals import Literals

# A class with its module, or a name that only exceptions have. pytest puts its marks before it.
_LONE_EXCEPTION = re.compile(
    r"(?: {1,3}|E {3,}|(?:FAILED|ERROR) \S{1,300}\.py::.{1,300}? - )?"
    r"((?:\w{1,60}\.){0,10}(?:\w{1,60}Error|\w{0,60}Exception|KeyboardInterrupt)"
    r"|(?:[a-z_]\w{1,60}\.){1,10}[A-Z]\w{3,60}): (?=\S)"
)
# A record whose frames are cut off. Without a header, it may as well be a script's output.
_BARE_EXCEPTION = re.compile(r"((?:\w{1,60}\.){0,10}\w{1,60}Error)$")
_ANY_SURROUNDING = Literals(SURROUNDING_LITERALS)
_STATUS_START = r"(?:Init )?Containers:\s*$|\s*(?:Last State|Exit Code|Reason): {2}"


def _is_native_death(body: str) -> bool:
    if found := find_death(body):
        return found[0].form == "native" and not _LONE_EXCEPTION.match(body)
    told = endings.read_ending(body, 0)
    return told is not None and told.telling.form == "notice"


def _finishes_the_launch(body: str) -> bool:
    job = finished_job(body)
    return job is not None and launches_vllm(job)


def _tells_of_an_end(body: str, *, may_quote_a_tool: bool) -> bool:
    if find_death(body) or endings.read_ending(body, 0) or finished_job(body):
        return True
    death = death_in(body)
    if death is None:
        return False
    return death.deceased != "something" or (death.signal is not None and not may_quote_a_tool)


class Observer(Protocol):
    """Hears of every line with the process that wrote it."""

    def line(self, run: ParsedRun, author: ParsedProcess | Incident, text: str) -> None: ...


class Stream:
    def __init__(
        self, shared: Shared, container: str, first_line: int, observer: Observer | None
    ) -> None:
        self._shared = shared
        self._observer = observer
        self._container = container
        self.runs = Runs(shared, container, first_line)
        self.open = OpenIncidents(shared.fast_lines, self._file)
        # The same as `runs.current`, one look-up closer for the lines of a flood.
        self.run = self.runs.current
        self.speakers = Speakers(self.run)
        # Each process's latest record: its location and time, and its first line with its number.
        self._headings: dict[ParsedProcess, tuple[str | None, str, int]] = {}
        # The run's time stamp before the latest record, and whether it was vLLM's by then.
        self._previous_stamp: str | None = None
        self._previous_is_vllm = False
        self._last_own_line = 0

    def feed(self, raw: str, start: re.Match[str], host: str | None, number: int) -> None:
        """One line: `start` is LINE_START's match in it, and `raw` the line with its envelopes."""
        prefixes, rank, level, stamp, location = start.groups()
        body = start.string[start.end() :]
        self.run.last_line = number
        label = (prefixes, rank, host)
        process = self.speakers.known(label) or self._meet(label, number)
        has_collided = self.speakers.owed and level in (None, "ERROR")
        if (has_collided or (level == "ERROR" and not prefixes)) and _LONE_EXCEPTION.match(body):
            process = self.speakers.raiser((process, location), stamp, self.open)
        if self.open.exit_slot and not start.end():
            if continues_an_exit(body):
                process, location = self.open.exit_slot
            else:
                self.open.close(self.open.exit_slot)
        if self.open.by_slot and " HTTP/1." in body and refuses_a_request(body):
            self.open.note_refusal(process, number)
        if not (
            self.open.by_slot and self._continue((process, location), raw, body, stamp, number)
        ):
            if stamp:
                self._take_record(start.string, stamp, number)
                if level == "INFO" and process.identity.serves_http:
                    self.run.informing_server = process.pid
            elif self.run.ended and not prefixes and restarts.is_next_install(self.run, body):
                self._begin_run(number)
            process = self._in_this_run(process, number)
            is_routine = bool(body) and note_routine(self.run, body, process, number)
            if body and not is_routine:
                self._read((process, location), body, level, stamp, number)
            if is_routine or stamp or prefixes or body.startswith(UVICORN_INFO):
                self._last_own_line = number
        if self._observer:
            process = self._in_this_run(process, number)
            opened = self.open.by_slot.get((process, location))
            text = start.string[start.end(1) :]
            self._observer.line(self.run, opened.incident if opened else process, text)

    def _take_record(self, record: str, stamp: str, number: int) -> None:
        if self.runs.starts_second_paste(record, stamp, self.open):
            self._begin_run(number)
            self.run.identities.add(FIRST_RECORD)
        self._shared.surroundings.statuses.end_section()
        run = self.run
        run.hear(number)
        self._previous_stamp, self._previous_is_vllm = run.last_stamp, run.is_vllm
        run.is_vllm = run.has_records = True
        run.last_stamp = stamp
        run.first_stamp = run.first_stamp or stamp

    def _begin_run(self, first_line: int) -> None:
        self.open.close_all()
        self.runs.begin(first_line)
        self._enter_current_run()

    def _file(self, incident: Incident) -> None:
        if self.open.by_slot and restarts.may_part_runs(self.run, incident):
            # What began before it may be the end of this run, or the true start of the next.
            self.open.close_messages(lambda other: other.logged_at < incident.logged_at)
        self.runs.file(incident)
        if self.run is not self.runs.current:
            self._enter_current_run()

    def _enter_current_run(self) -> None:
        self.run = self.runs.current
        self.speakers = Speakers(self.run)
        self._headings.clear()

    def _in_this_run(self, process: ParsedProcess, number: int) -> ParsedProcess:
        """The line itself may have begun a run, in which its process is a new one."""
        if process.first_line >= self.run.first_line:
            return process
        self.run.is_server |= process.identity.serves_http
        record = self.run.process(process.name, process.pid, process.host, number)
        record.behind_actor = process.behind_actor
        return record

    def _meet(self, label: Label, number: int) -> ParsedProcess:
        """A process that the run does not know may be the first of the next run."""
        named = authors(label[0])
        if len(named) == 1:
            name, pid, host = named[0].name, named[0].pid, named[0].host or label[2]
            if restarts.may_be_next_server(self.run, name, pid, host):
                self.open.close_messages(restarts.may_end_a_run)
                if restarts.is_next_server(self.run, name, host):
                    self._begin_run(number)
        return self.speakers.meet(label, number)

    def _continue(self, slot: Slot, raw: str, body: str, stamp: str | None, number: int) -> bool:
        """Offer the line to the incident that its process has open."""
        opened = self.open.by_slot.get(slot)
        if opened is None:
            self.open.close_finished(slot[0])
            return False
        incident = opened.incident
        if not opened.in_frames:
            another_record = stamp is not None and stamp != incident.stamp
            if another_record or self._starts_something(opened, body):
                self.open.close(slot)
                return False
        elif not (incident.level or body.startswith(" ")) and _is_native_death(body):
            # Where a paste has lost its indentation, any line would pass for a frame's.
            self.open.close(slot)
            return False
        if opened.take(body, number):
            if not opened.in_frames:
                self.open.leave_fast_lane(opened)
            elif body.startswith("  ") and not self._observer:
                self.open.enter_fast_lane(opened, raw, body)
            return True
        if not opened.in_frames or TRACEBACK in body:
            self.open.close(slot)
        return False

    def _starts_something(self, opened: OpenIncident, body: str) -> bool:
        """Whether a line that follows a message is no part of it."""
        if opened.incident.level is not None:
            return body == opened.incident.heading != ""
        if re.match(_STATUS_START, body) or is_vllm_heading(body):
            return True
        if body.startswith((" ", "what():")) or "died with <Signals" in body:
            return False
        message = opened.link.message_lines
        announces_more = message[-1].endswith(":")
        if opened.incident.form == "lone" and _LONE_EXCEPTION.match(body):
            return not (opened.chained or announces_more)
        if (prompt := prompt_of(body)) is not None:
            # Otherwise it is a command that the message suggests.
            runs_on = announces_more or not (prompt or opened.blanks)
            return "@" in prompt or not runs_on
        # A compiler that was killed is part of the build's message, not a death of vLLM.
        building = "inja" in message[0] and body == "Killed"
        may_quote_a_tool = len(message) > 1 or announces_more
        return not building and _tells_of_an_end(body, may_quote_a_tool=may_quote_a_tool)

    def _read(
        self, slot: Slot, body: str, level: str | None, stamp: str | None, number: int
    ) -> None:
        process, location = slot
        if level is None and restarts.lacks_its_stderr(self.run) and is_from_stderr(body):
            self._begin_run(number)
        if TRACEBACK in body or FRAME.match(body) or OTHER_FRAME.match(body):
            self._open_traceback(slot, body, level, number)
            return
        record = f"{level} {location} {stamp}" if level else None
        previous = self._headings.get(process)
        # A reporter's dots stand for frames, and leave the heading above them in force.
        if body != "..." and (level is None or previous is None or previous[0] != record):
            self._headings[process] = (record, body[:300], number)
        process = self._follow_cues(body, process, stamp, number)
        slot = (process, location)
        if level or slot[0].name != UNPREFIXED:
            self._shared.surroundings.pastes.stop()
        is_taken = level is None and self._read_surroundings(slot, body, number)
        self._shared.commands.pass_over(body if level is None else f"{level} {body[-300:]}")
        if is_taken:
            return
        if level not in ("DEBUG", "INFO") and self._open_other(slot, body, level, number):
            # `grep` leaves a record's heading and its exception, and drops the frames between.
            above = previous[1] if previous and (level is None or previous[0] == record) else ""
            if above and (opened := self.open.by_slot.get(slot)):
                opened.incident.heading = bare_heading(above)
            return
        line = Line(number, body, self._in_this_run(process, number), level, location)
        note(
            self.run, line, self._shared.worth_keeping, starting=self.runs.needs_every_line(number)
        )

    def _follow_cues(
        self, body: str, process: ParsedProcess, stamp: str | None, number: int
    ) -> ParsedProcess:
        """Apply the line's cues, and return its process, which a new run makes anew."""
        for found in progress.find_cues(body, self.runs.attention(number)):
            cue = found[0]
            # The front end's last traceback may still be open when the next launch speaks.
            if cue.mark in (*progress.OPENINGS, *progress.PRELUDES):
                self.open.close_messages()
            elif not self.run.openings and (cue.phase == "weights" or cue.mark == "uvicorn"):
                self.open.close_messages(restarts.may_end_a_run)
            if progress.opens_new_run(self.run, cue, process, body):
                if stamp:
                    # The record has been counted already, but it belongs to the next run.
                    self.run.last_stamp = self._previous_stamp
                    self.run.has_records = self._previous_stamp is not None
                    self.run.is_vllm &= self._previous_is_vllm or self.run.incidents.total > 0
                self._begin_run(number)
            if self.run.first_stamp is None and stamp:
                self.run.first_stamp = self.run.last_stamp = stamp
                self.run.is_vllm = self.run.has_records = True
            if cue.phase or cue.mark not in (None, *progress.PRELUDES):
                is_first_word = cue.mark in progress.OPENINGS and not self.run.openings
                self.runs.claim_commands(number, is_first_word=is_first_word)
            process = self._in_this_run(process, number)
            progress.apply_cue(self.run, found, body, process, progress.milestone(self.run, number))
        return process

    def _incident(
        self, form: IncidentForm, slot: Slot, link: Link, level: str | None, number: int
    ) -> Incident:
        run = self.run
        return Incident(
            form,
            slot[0],
            number,
            [link],
            run.last_stamp,
            level,
            slot[1],
            phase=run.phase,
            after_ready=run.ready is not None,
            after_stop=run.stop is not None,
            served_at=run.served_at,
        )

    def _open_traceback(self, slot: Slot, body: str, level: str | None, number: int) -> None:
        self._shared.surroundings.statuses.end_section()
        self.run.hear(number)
        incident = self._incident("traceback", slot, Link(), level, number)
        record, heading, line = self._headings.pop(slot[0], (None, "", 0))
        if record == f"{level} {slot[1]} {incident.stamp}":
            incident.heading = heading
        elif level is None:
            incident.heading = bare_heading(heading)
        incident.heading_line = line if incident.heading else 0
        margin, is_start, _ = body.partition(TRACEBACK)
        if not is_start:
            opened = OpenIncident(incident)
            opened.take(body, number)
        elif re.search(r"─|Exception Group|^\w+ {2,}$|^\s*$", margin[:300]):
            opened = OpenIncident(incident, body)
        else:
            incident.heading = incident.heading or margin[:300].strip()
            opened = OpenIncident(incident, body, margin[:300])
        self.open.open(slot, opened)

    def _open_other(self, slot: Slot, body: str, level: str | None, number: int) -> bool:
        """Start an incident at a death notice or a lone exception line."""
        starts_rust = self.run.ready is None and facts.RUST_FRONT_END in self.run.facts
        if found := find_death(body, starts_rust=starts_rust and slot[0].name == UNPREFIXED):
            death, text = found
            is_anothers = ownership.is_another_apps(death, self.run, slot[0])
            if is_anothers or (level == "WARNING" and death.form != "notice"):
                return False
            link = Link(type="", message_lines=[clipped(text, limits.KEPT_LINE_CHARS)], line=number)
            if death.form == "launcher":
                self.open.close_all()
            incident = self._incident(death.form, slot, link, level, number)
            incident.ends_front_end = death.ends_front_end
            is_whole = death.ends_front_end or death.form not in ("native", "exit")
            if is_whole and "validation error" not in text:
                self._file(incident)
            else:
                self.open.open(slot, OpenIncident(incident))
            return True
        lone = _LONE_EXCEPTION.match(body) or (_BARE_EXCEPTION.match(body) if level else None)
        if lone and level != "WARNING":
            message = clipped(body[lone.end() :], limits.KEPT_LINE_CHARS)
            link = Link(type=lone[1], message_lines=[message], line=number)
            self.open.open(slot, OpenIncident(self._incident("lone", slot, link, level, number)))
            return True
        return False

    def _read_surroundings(self, slot: Slot, body: str, number: int) -> bool:
        """Take what a line that is not vLLM's says, and say whether it became an incident."""
        surroundings = self._shared.surroundings
        self._follow_the_shell(body, number)
        if self._shared.wants_next_line or _ANY_SURROUNDING.found_in(body):
            if prompt_of(body):
                # The shell has its turn again, so what ran before has said everything.
                self.open.close_messages()
            self._shared.commands.read(
                body,
                number,
                self._container,
                from_vllm=slot[0].name != UNPREFIXED,
                busy=self.run.is_serving,
            )
            surroundings.read_machine(body[:1_000])
            if slot[0].name == UNPREFIXED:
                surroundings.pastes.read(body)
            surroundings.statuses.follow(body[:1_000], number)
            ownership.note_started_unit(self.run, body)
        if surroundings.statuses.read_one_line_json(body, number):
            return False
        told = endings.read_ending(body, number)
        if told is None:
            if not slot[0].identity.is_vllm:
                note_obituary(self.run, body, number, is_awaited=self._is_runners_turn(number))
            return False
        form = told.telling.form
        if launches_vllm(told.who or ""):
            self._shared.commands.background.note_end(told.ending)
        # Compose's line may stand beside a launch that it did not make.
        if told.telling.teller != "compose":
            surroundings.orchestrator = surroundings.orchestrator or told.telling.teller
        # In a journal, even the kernel's lines stand in order.
        if form == "status" and not (self.runs.orchestrator == "systemd" and not told.who):
            surroundings.statuses.take(told)
            return False
        job = ownership.own_job(self._shared.source, surroundings.job)
        if not ownership.is_about_vllm(told, self.run, job):
            return False
        if form != "notice":
            self._take_exit(told.ending, number)
            return False
        link = Link(type="", message_lines=[told.ending.text], line=number)
        incident = self._incident("native", slot, link, None, number)
        incident.ending, incident.ends_front_end = told.ending, True
        # Slurm says when it stopped the job, which may be hours after the last record.
        incident.stamp = told.stamp or incident.stamp
        self._file(incident)
        return True

    def _is_runners_turn(self, number: int) -> bool:
        """The launch ran in the foreground, and no other program has spoken since vLLM did."""
        is_next = number == self._last_own_line + 1
        return is_next and self._shared.commands.foreground.awaited in self.run.launch.pasted

    def _follow_the_shell(self, body: str, number: int) -> None:
        """Take what shows a launch's end only by the lines around it."""
        commands = self._shared.commands
        commands.background.look_for_its_log(body, number)
        if ending := commands.foreground.echoed_code(body, number):
            self._take_exit(ending, number)
        if commands.foreground.command_ended_by(body) in self.run.launch.pasted:
            # Quoted, the prompt would say nothing but the user's name.
            note_return(self.run, "the shell's prompt came back", number)
        elif _finishes_the_launch(body) or lists_it_as_gone(body, self.run):
            note_return(self.run, body, number)
        elif "vllm" in body and self.run.has_started and launches_vllm(body[:2_000]):
            # `fg` and `bg` print the command again.
            is_suspended = suspends_a_job(body)
            self.run.suspended = progress.milestone(self.run, number) if is_suspended else None

    def _take_exit(self, ending: Ending, number: int) -> None:
        if ending.reason == endings.REFUSED and self.run.has_started:
            self.open.close_messages()
            if not self.run.ended:
                # A second launch was refused, most likely because this one is still up.
                return
            self._begin_run(number)
        self.runs.claim_commands(number)
        self.run.exits.append(ending)
        if self.run.is_vllm:
            progress.mark_ended(self.run, number)

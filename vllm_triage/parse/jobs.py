"""How an interactive shell reports on a job that ran in its background."""

import re

from vllm_triage.parse.types import Ending

# bash 5.2's words for a job that ended with an error code, and for one that ended with 0.
_STATES = {
    "en": ("Exit", "Done"),
    "de": ("Exit", "Fertig"),
    "es": ("Salida", "Hecho"),
    "fr": ("Termine", "Fini"),
    "it": ("Uscita", "Completato"),
    "ja": ("終了", "終了"),
    "ko": ("나감", "완료"),
    "pl": ("Kod wyjścia", "Zakończono"),
    "pt_BR": ("Fim da execução com status", "Concluído"),
    "ru": ("Выход", "Завершён"),
    "tr": ("Çıkış", "Bitti"),
    "uk": ("Вихід", "Завершено"),
    "nl": ("Exit", "Klaar"),
    "vi": ("Thoát", "Xong"),
    "cs": ("Ukončena", "Dokončena"),
    "sv": ("Avslut", "Klart"),
    "zh_CN": ("退出", "已完成"),
    "zh_TW": ("結束", "已完成"),
    "zsh": ("exit", "done"),
}
# The job's number, the mark of the latest two jobs, and perhaps a pid.
JOB = r"^\[\d+\] {0,8}[+-]?\s{1,8}(?:\d+\s{1,8})?"
# These stand before the code. The last is POSIX's, as in dash and ksh.
EXIT_WORDS = (*dict.fromkeys(f" {failed} " for failed, _ in _STATES.values()), " Done(")
_DONE = "|".join(done for _, done in _STATES.values())
_FINISHED = rf"(?:{JOB}(?:{_DONE}) +|^fish: Job \d+, '(?=.*' has ended$))(?P<command>.*)"
_SUSPENDED = rf"(?:{JOB}|^zsh: )(?:Stopped|suspended) |(?:\^Z)?fish: Job \d+, '.*' has stopped$"
VIEWER_LITERALS = (" cat ", " tail ")
_SHOWS_A_FILE = r"[$#%>❯] +(?:cat|tail) (?:\S+ ){0,3}(?:\S*/)?(?P<name>[^\s/|]+)$"
# A few bare prompts may stand between a job's notice and the next command.
_LINES_TO_A_COMMAND = 4


def finished_job(text: str) -> str | None:
    """Its command. A pipeline has its last program's code, so `| tee` hides any failure."""
    found = re.match(_FINISHED, text[:2_000]) if text.startswith(("[", "fish: ")) else None
    return found["command"] if found else None


def suspends_a_job(text: str) -> bool:
    """Ctrl-Z does, and so does a terminal to a job that reads from it."""
    return re.match(_SUSPENDED, text) is not None


class Background:
    """A user learns that a job has ended, and only then shows its log."""

    def __init__(self) -> None:
        self._notice: Ending | None = None
        self.ending_above = Ending()

    @property
    def wake_literals(self) -> tuple[str, ...]:
        return VIEWER_LITERALS if self._notice else ()

    def note_end(self, notice: Ending) -> None:
        self._notice = notice

    def look_for_its_log(self, text: str, line: int) -> None:
        notice = self._notice
        if notice is None:
            return
        if line - notice.line > _LINES_TO_A_COMMAND:
            self._notice = None
        elif found := re.search(_SHOWS_A_FILE, text[:500]):
            written = re.split(r"[\s/>]", notice.text.replace("nohup", "nohup.out", 1))
            self.ending_above = notice if found["name"] in written else self.ending_above

"""Tell servers apart by a name that stands before or above their lines, in no known format.

Such a name may also be a worker node's, a stream's or a logger's. So it counts only once a server's
front end has written behind it, and another server has written or failed behind another name.
"""

import re

from vllm_triage import limits
from vllm_triage.read.header import FIRST_LETTERS, HEADER, LEVEL, USAGE_START
from vllm_triage.repair.times import ISO_TIME, MONTH_OR_WEEKDAY

# A line with none of these is no heading, and can be skipped.
HEADING_LITERALS = (" <==", "==== START logs", "docker logs ", "podman logs ", "kubectl ")
_FLAG = r"(?:-[nc]|--(?:namespace|container|context|tail|since)) \S+|-\S+"
# `tail` over each of several files, `kubectl cluster-info dump`, and the command that was typed.
_HEADING = (
    r"==> (?P<file>\S{1,300}) <==\s*$"
    r"|==== START logs for container (?P<container>\S+) of pod (?P<pod>\S+) ====\s*$"
    rf"|(?:.{{0,200}}[$#%+] )(?:sudo )?(?:docker|podman|kubectl)(?: (?:{_FLAG})){{0,4}} logs"
    rf"(?: (?:{_FLAG})){{0,6}} (?:pod/)?(?P<typed>\w[\w./-]*)"
)
# What changes from line to line, from stdout to stderr, or with a restart.
_UNSTEADY = (
    rf"{ISO_TIME}|(?<!\d)20\d\d[-/]?\d\d[-/]?\d\d(?:[T_-]?\d\d[:_-]?\d\d[:_-]?\d\d)?(?!\w)"
    r"|\b\d+(?:\.\d+)?m?s\b|\.log\.\d+|\.[oe]\d+\b"
    rf"|\b(?:{MONTH_OR_WEEKDAY}|AM|PM|[DIWEF](?!-)|DBG|INF|WRN)\b"
    rf"|(?i:(?<![a-z])(?:{LEVEL}|warn|(?:std)?(?:out|err)|output|log|txt)(?![a-z])"
    r"|(?<![a-z])(?:attempt|(?:re)?try|restart|run|pid|thread|process|w)[_-]?\d+)"
)
# A number alone is mostly a time, a pid or a line, unless a word says what it counts.
_WORD = (
    r"(?i:gpu|replica|server|instance|shard|port)[ =:]\d{1,5}\b(?![:.-]\d)"
    r"|\b\d{1,3}(?:\.\d{1,3}){3}\b|\b(?=[\d_.@-]{0,60}[A-Za-z])\w(?:[\w.@-]{0,99}[^\W_])?"
)
# These are all on stdout, so two streams of one server cannot both have them.
_OF_A_FRONT_END = (
    rf"\((?:APIServer|ApiServer_\d+) pid=\d+\) {HEADER}|(?={HEADER}).{{20,40}}api_server\.py:"
    r'|(?:\(\w+ pid=\d+\) )?INFO: +\S+ - "POST /v1/'
)
_OF_A_FAILURE = rf'File "[^"]{{0,200}}/vllm[/"]|^{USAGE_START}|\bERROR \d\d-\d\d \d\d:'


def heading_in(line: str) -> str | None:
    """The name that this line gives to those below it."""
    found = re.match(_HEADING, line[:600])
    return found and name_in(" ".join(filter(None, found.groups()[::-1])))


def name_in(words: str) -> str:
    """Its parts are divided by slashes, and each is a literal of the words."""
    return "/".join(re.findall(_WORD, re.sub(_UNSTEADY, " ", words[:400])))


def is_of_a_front_end(text: str) -> bool:
    return text.startswith(FIRST_LETTERS) and re.match(_OF_A_FRONT_END, text) is not None


class Signers:
    """The servers behind one outer label. The first goes on under that label, since by the time
    that a second one speaks, its lines have been read."""

    def __init__(self) -> None:
        self.first = ""
        self.others: set[str] = set()
        # An id that is new on every line is no name.
        self.names_recur = False

    def is_one(self, name: str, text: str) -> bool:
        """Whether the name is a server's, by this line and those before."""
        if name == self.first:
            self.names_recur = True
        elif not self.first:
            # A launch may die before its front end has spoken, and a script has none.
            if is_of_a_front_end(text) or re.search(_OF_A_FAILURE, text[:400]):
                self.first = name
        elif self.names_recur and len(self.others) < limits.CONTAINERS and is_of_a_front_end(text):
            self.others.add(name)
        return name == self.first or name in self.others

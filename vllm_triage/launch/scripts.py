"""Find vLLM's launches in a shell script, or in the one that `sh -c` is given."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vllm_triage.launch.container import container_of
from vllm_triage.launch.declared import Declared, in_command
from vllm_triage.launch.shell import find_container
from vllm_triage.launch.words import ASSIGNMENT, Word, literal, split
from vllm_triage.parse.launch_names import launches_vllm
from vllm_triage.privacy.secrets import mask_secrets

_SHELL = re.compile(r"(?:.*/)?(?:ba|da|z)?sh")
_MENTIONS = ("echo", "printf", "command", "which", "type", "pkill", "pgrep")
# No other command is worth splitting into words.
_OF_INTEREST = re.compile(r"vllm|docker|podman|nerdctl|^(?:export|source|\.)\s")
# Each repetition of a group takes memory, so a command is matched piece by piece.
_PIECE = re.compile(
    r"""\\\r?\n|\\.|'[^']*'|"[^"\\]*(?:\\.[^"\\]*){0,50000}"|[^\n;&|#'"\\]+|['"\\]|(?<=\S)#"""
    r"|(?P<end>#.*|[\n;&|]+)"
)
# What only the shell can work out. Each stands as a variable while the words are split.
_OPAQUE = re.compile(
    r"""'[^'\n]*'|\\.|(?P<code>"\$@"|"\$\{(?:@|\w+\[@\])[^}\n]{0,99}\}"|\$[@*]"""
    r"|\$\{(?!\w+(?::?-[\w./:-]*|:\?)?\})(?:[^{}\n]|\{[^{}\n]{0,99}\}){1,300}\}"
    r"|\$\((?!pwd\))(?:[^()\n]|\((?:[^()\n]|\([^()\n]{0,99}\)){0,200}\)){1,300}\)"
    r"|`(?!pwd`)[^`\n]{1,300}`)"
)
_STAND_IN = re.compile(r"\$\{__shell_(\d+)\}")


def in_script(text: str) -> Iterator[Declared]:
    exported: dict[str, str] = {}
    under = "Slurm" if "#SBATCH" in text else None
    under = under or ("an environment manager" if re.search(r"\bactivate\b", text) else None)
    is_sourcing, departure = False, None
    for number, _, words in _commands(text):
        texts = [word.text for word in words or ()]
        if not words or texts[0] in _MENTIONS or "--help" in texts:
            continue
        if texts[0] == "export":
            exported |= dict(each.partition("=")[::2] for each in texts if ASSIGNMENT.match(each))
        elif texts[0] in ("source", "."):
            is_sourcing |= not texts[-1].endswith("activate")
        elif "install" in texts and any(re.search(r"(?:^|/)vllm\b(?![_-][a-z])", t) for t in texts):
            departure = "the script installs a vLLM of its own"
        elif found := in_line(words, pasted=True):
            own = found.runs_under if found.runs_under and under != "Slurm" else under
            yield found._replace(
                variables=found.variables if found.container else dict(exported),
                name=f"line {number}",
                runs_under=own,
                is_in_script=True,
                hides_variables=found.hides_variables or is_sourcing,
                departure=found.departure or (None if found.container else departure),
            )


def unread_lines(text: str) -> list[int]:
    """Those that seem to start vLLM, in words that cannot be told apart."""
    return [
        number
        for number, command, words in _commands(text)
        if words is None and _seems_to_launch(command)
    ]


def _seems_to_launch(command: str) -> bool:
    runs_image = re.search(r"\brun ", command.rpartition("vllm-openai")[0])
    return bool(runs_image or launches_vllm(command)) and not command.startswith(_MENTIONS)


def in_line(words: Sequence[Word], *, pasted: bool) -> Declared | None:
    """Also where `docker run` hands a script to a shell."""
    if found := in_command(words, pasted=pasted):
        return found
    if not (started := find_container(words)):
        return None
    starter, command = started
    frame = Declared((), None, starter.variables(), container_of(starter), "docker")
    return next(in_shell(command, frame), None)


def is_shell(words: Sequence[Word]) -> bool:
    return len(words) > 2 and bool(_SHELL.fullmatch(words[0].text))


def in_shell(words: Sequence[Word], frame: Declared) -> Iterator[Declared]:
    """`frame` is the container in which these words run."""
    if not is_shell(words):
        return
    script = next((word for word in words[1:] if not word.text.startswith("-")), words[-1])
    for found in in_script(script.text.replace("$$", "$")):
        yield frame._replace(
            arguments=found.arguments,
            starter=found.starter and found.starter._replace(is_part_of_script=True),
            variables={**frame.variables, **found.variables},
            is_in_script=True,
            hides_variables=found.hides_variables,
            departure=found.departure,
        )


def _commands(text: str) -> Iterator[tuple[int, str, list[Word] | None]]:
    """Each simple command that may matter, with its line and its words."""
    originals: list[str] = []

    def hidden(found: re.Match[str]) -> str:
        if found["code"] is None:
            return found[0]
        originals.append(mask_secrets(found[0]))
        return f"${{__shell_{len(originals) - 1}}}"

    def original(found: re.Match[str]) -> str:
        return originals[int(found[1])] if int(found[1]) < len(originals) else found[0]

    def restored(word: Word) -> Word:
        text = _STAND_IN.sub(original, word.text)
        if not word.expands:
            return word if text == word.text else literal(text)
        return replace(word, text=text, shell=_STAND_IN.sub(original, word.shell))

    text = _OPAQUE.sub(hidden, text) + " \n"
    line, counted, start = 1, 0, 0
    for end in (piece for piece in _PIECE.finditer(text) if piece.lastgroup):
        command = text[start : end.start()].strip().removeprefix("$ ")
        if _OF_INTEREST.search(command):
            line, counted = line + text.count("\n", counted, start), start
            words = split(command)
            yield line, command, words and list(map(restored, words))
        start = end.end()

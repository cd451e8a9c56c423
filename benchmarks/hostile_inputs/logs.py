"""Logs that are too long, too deep or too varied, and end in a real failure."""

import itertools
import random
from collections.abc import Callable, Iterator

from hostile_inputs.pieces import (
    BANNER,
    ERROR,
    FRAME,
    INFO,
    INPUT,
    LAST_RUN,
    MB,
    START,
    TRACEBACK,
    Case,
    Pieces,
    repeated,
    save,
    stamp,
    word,
)


def cases(scale: float) -> Iterator[Case]:
    for name, body in bodies(scale).items():
        yield Case(
            name, lambda body=body: save(INPUT, itertools.chain([START], body(), [LAST_RUN]))
        )


def bodies(scale: float) -> dict[str, Callable[[], Pieces]]:
    """What stands between a banner and the last run."""
    many, big = range(int(100_000 * scale)), 50 * MB * scale
    chained = "\nThe above exception was the direct cause of the following exception:\n\n"
    depth = int(200_000 * scale)
    return {
        "one 200 MB line": lambda: repeated("x", 4 * big),
        "one 200 MB line of records": lambda: repeated(INFO + "Loading ", 4 * big),
        "one 200 MB line of frames": lambda: repeated(TRACEBACK[:-1] + FRAME[:-1], 4 * big),
        "50 MB of CRs": lambda: repeated("\r", big),
        "50 MB of progress bars": lambda: repeated("\rLoading:  40%|##  | 2/5 [00:19<00:27, 9.31s/it]", big),
        "50 MB of lines that end in CR": lambda: repeated(INFO + "Compiling\r", big),
        "50 MB of line ends": lambda: repeated("\n", big),
        "50 MB of escapes": lambda: repeated("\x1b[\x1b]0;\x1b[1;", big),
        "a traceback that never ends": lambda: [TRACEBACK, *repeated(FRAME, big)],
        "a message that never ends": lambda: [ERROR + "OSError: x\n", *repeated(ERROR + "more\n", big)],
        "100,000 pids": lambda: (f"(Worker pid={n}) {TRACEBACK}(Worker pid={n}) {FRAME}" for n in many),
        "100,000 containers": lambda: (f"vllm-{n}  | {INFO}hello\n" for n in many),
        "100,000 restarts": lambda: (
            f"{BANNER.format(stamp(n + 1))}{TRACEBACK}{FRAME}KeyError: '{word(n)}'\n" for n in many
        ),
        "100,000 servers that vanish": lambda: (BANNER.format(stamp(n + 1)).replace("=1)", f"={n + 2})") for n in many),
        "500 servers at once, with children and deaths": lambda: (
            f"{BANNER.format(stamp(n + 1)).replace('=1)', f'={n % 500 + 1})')}(Worker pid={n + 999}) {INFO}hello\n"
            f"Process Worker:\n{TRACEBACK}{FRAME}KeyError: 1\nKilled\n"
            for n in many[: len(many) // 5]
        ),
        "100,000 different exceptions": lambda: (f"{TRACEBACK}{FRAME}KeyError: '{word(n)}'\n" for n in many),
        "100,000 nested causes": lambda: (f"{TRACEBACK}{FRAME}KeyError: {n}\n{chained}" for n in many),
        "runs with the largest tracebacks": lambda: (
            BANNER.format(stamp(n + 1)) * (n % 200 == 0)
            + TRACEBACK + f"  {word(n) * 4000}"[:3900].join(["", *["\n"] * 600]) + f"KeyError: '{word(n)}'\n"
            for n in range(int(400 * scale))
        ),
        "200 runs with long tracebacks": lambda: (
            BANNER.format(stamp(n + 1)) * (n % 40 == 0) + TRACEBACK + FRAME * 150 + f"KeyError: '{word(n)}'\n"
            for n in range(int(8_000 * scale))
        ),
        "quotes that never close": lambda: [f'msg="{INFO}a"\n' * 2, *repeated('msg="' + '\\"x" ' * 20_000 + "\n", big / 5)],
        "lists that never close": lambda: repeated(FRAME[:-1] + "['a', '[\"" * 20_000 + "\n", big / 5),
        "deeply nested JSON": lambda: ['{"log": ' * depth + "1" + "}" * depth + "\n"] * 5,
        "deeply nested arguments": lambda: [
            INFO + "non-default args: " + "{'a': [" * depth + "\n",
            f"{TRACEBACK}{FRAME}KeyError: 1\n",
        ],
        "stacked envelopes and prefixes": lambda: repeated("> a | " * 2000 + "(A pid=1) " * 2000 + "\n", big / 5),
        "100,000 unknown prefixes": lambda: (f"[{word(n // 2)}] {FRAME}" for n in many),
        "random bytes": lambda: (random.Random(n).randbytes(MB) for n in range(int(big / MB) or 1)),
    }  # fmt: skip

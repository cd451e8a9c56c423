"""Errors that another logger or native code writes, with no exception and no traceback."""

import re

# Native code prints these, and so does a script that has caught them, without an exception's name.
DEVICE_ERRORS = (
    "CUDA error: ",
    "CUDA Error: ",
    "HIP error: ",
    "Failed: Cuda error ",
    "CUDA out of memory. Tried",
    "], thread: [",
    # Ascend's runtime and its operators.
    "EZ9999: ",
    "Operation setup failed!",
)
# glog's records begin with a level and the month, which is 00 before it is set up.
GLOG_MONTHS = tuple(f"{month:02}" for month in range(13))
# A stray error holds one of these, so they wake the reader.
STRAY_LITERALS = (
    *("ERROR", "CRITICAL", "FATAL", "node_manager.cc:", "NCCL WARN", "panicked at"),
    *(f"E{month}" for month in GLOG_MONTHS),
    *DEVICE_ERRORS,
)
_MARGIN_CHARS = 120
# A logger's name, a host or a month may stand before the level; a sentence is longer.
_WORDS_BEFORE_A_LEVEL = 3
_LEVEL = r"(?<![\w'\"=/-])(?:DEBUG|INFO|WARN(?:ING)?|(ERROR|CRITICAL|FATAL))(?![\w'\"=/-])"
_OF_NATIVE_CODE = (
    # TensorFlow fails to register CUDA's libraries in every process that imports it.
    r"^E\d{4} [\d:. ]+\w+\.cc:\d+\] (?!Unable to register)"
    r"|^\(raylet\) (?:\[[\d :,-]+ E [\d ]+\] \(raylet\) )?node_manager\.cc:"
    r"|\] (?:\S+ )?NCCL WARN |^thread '[^']*' (?:\(\d+\) )?panicked at "
)


def tells_of_device(text: str) -> bool:
    return any(map(text.__contains__, DEVICE_ERRORS))


def is_stray_error(text: str) -> bool:
    margin = text[:_MARGIN_CHARS]
    if tells_of_device(text[:300]):
        return True
    if not any(map(margin.__contains__, STRAY_LITERALS)):
        return False
    level = re.search(_LEVEL, margin)
    if level and level[1]:
        before = re.findall(r"[A-Za-z_][\w.]+", margin[: level.start()])
        return len(before) <= _WORDS_BEFORE_A_LEVEL
    return re.search(_OF_NATIVE_CODE, margin) is not None

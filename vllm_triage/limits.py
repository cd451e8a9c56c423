"""Bounds that keep memory flat and time linear on any input. `docs/limits.md` explains them.

A bound that can drop input or results belongs here, and its note in `dropped.py`.
"""

MIB = 1 << 20

BLOCK_BYTES = MIB
LINE_BYTES = 4 * MIB
# Start-up names the user, the hosts and the keys, so its lines are enough to learn them from.
LOG_HEAD_BYTES = MIB // 2
# An archive is refused once it has unpacked to this size at more than this ratio.
BOMB_BYTES = 1024 * MIB
BOMB_RATIO = 1000
DECOMPRESSOR_BYTES = 128 * MIB
# A tar or zip archive is read once, and its text is held in memory, compressed.
ARCHIVE_ENTRIES = 20_000
ARCHIVE_BYTES = 8 * 1024 * MIB
ARCHIVE_HELD_BYTES = 32 * MIB
ARCHIVE_NAME_CHARS = 300
TAR_HEADER_BYTES = MIB
ZIP_DIRECTORY_BYTES = 4 * MIB
PIPED_ZIP_BYTES = 32 * MIB
# How much of either side shows whether two pieces of a rotated log share a launch, and how far
# into the later one vLLM's first line is looked for.
SEAM_BYTES = 65_536
SEAM_SEARCH_BYTES = 4 * MIB

# A log's first lines show whether it is an export, wrapped, or newest first.
SNIFFED_LINES = 400
SNIFFED_CHARS = 200_000
# Where those show no order in time, this many may.
ORDER_LINES = 4_000
# An export or a log that is newest first is held whole, to be put in order.
HELD_BYTES = 32 * MIB
# JSON that has shown no log record after this many lines is something else.
EXPORT_HEAD_LINES = 1_000
EXPORT_DEPTH = 32
RECORD_BRACKETS = 100_000
MARGINS = 16
# Where several servers write to one log, this many later lines may show whose a line was.
HINDSIGHT_LINES = 10_000

# A start-up's routine lines are skipped, as they are while serving, after this many in one step
# of it, or after this many in a row that are not vLLM's.
FULLY_PARSED_LINES = 20_000
FOREIGN_LINES = 1_000
KEPT_LINE_CHARS = 4_000
ARGUMENT_CHARS = 100_000
# Each pair is how many of the first and of the latest are kept.
TRACEBACK_LINES = (200, 400)
MESSAGE_LINES = (150, 50)
CHAIN_LINKS = (8, 8)
INCIDENTS = (60, 120)
NOTED_LINES = (1_500, 1_000)
RUNS = (200, 10)
# Runs between those are diagnosed only to be counted, and past this many not at all.
COUNTED_RUNS = 10_000
# After this many tellings of one error, a running vLLM's others are counted and the last is kept.
ALIKE_INCIDENTS = 30

# Tracebacks are cut further once a run, or the runs held for the report, have this much text.
RUN_CHARS = 4 * MIB
RECENT_RUNS_CHARS = 16 * MIB
MESSAGE_CHARS = 2_000
MATCHED_CHARS = 50_000
OPEN_TRACEBACKS = 256
PROCESSES = 1_024
CONTAINERS = 64
DISTINCT_CAUSES = 1_000
COUNTED_ERRORS = 1_000
REQUEST_FAULTS = 20
SHOWN_TRACEBACKS = 48
SHOWN_PROCESSES = 256
PASTED_STATUSES = 500
PASTED_CONFIG_CHARS = 1 << 18

# A saved report's objects, fields and items of lists are counted by its punctuation. These must
# admit the largest that we write: as many runs, processes and errors as the limits above keep.
REPORT_BYTES = 64 * MIB
REPORT_OBJECTS = 150_000
REPORT_FIELDS = 1_500_000
REPORT_ITEMS = 180_000
REPORT_TEXT_BYTES = MIB

LAUNCH_FILE_BYTES = 4 * MIB
LAUNCHES = 200
LAUNCH_WORDS = 2_000
LAUNCH_CHARS = 200_000
# Of one kind, and also how many are mended in turn.
LAUNCH_FAULTS = 25
EXPLAINED_FLAGS = 8
CONFIG_BYTES = MIB
CONFIG_VALUES = 20_000
YAML_VALUES = 200_000
YAML_DEPTH = 100

MODEL_FILES = 5_000
MODEL_JSON_BYTES = 32 * MIB
# What one of its JSON files, or one header, may take once it is parsed.
PARSED_JSON_BYTES = 64 * MIB
HEADERS_BYTES = 128 * MIB

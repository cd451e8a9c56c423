"""Which of a model's files, or which field in one, a traceback points at."""

import re

from vllm_triage.advice.calculators import Computed, calculator
from vllm_triage.library.situation import Situation

_MESSAGE_CHARS = 2_000
_NO_NUMBER = (
    r"TypeError: (?:unsupported operand|'[<>]=?' not supported|.*invalid combination of arg)"
    r".*\b(?:NoneType|str)\b|TypeError: '(?:NoneType|str|float)' object cannot be interpreted"
)
_READERS = {
    "model.safetensors.index.json": r" in filter_duplicate_safetensors_files\b",
    "tokenizer_config.json": r" in get_tokenizer_config\b|\(tokenizer_config_handle\)",
    "tokenizer.json": r"\(tokenizer_(?:file_)?handle\)",
    "special_tokens_map.json": r"\(special_tokens_map_handle\)",
    "added_tokens.json": r"\(added_tokens_handle\)",
    "vocab.json": r"\(vocab_handle\)",
}
_CONFIG_FIELD = (
    r"\b(head_dim|(?:hidden|intermediate|vocab)_size|max_position_embeddings|rope_theta"
    r"|num_(?:hidden_layers|attention_heads|key_value_heads)|partial_rotary_factor)\b"
)


@calculator("config_field")
def config_field(situation: Situation) -> Computed | None:
    """The only field of the model's configuration in a statement that wanted a number."""
    if not re.match(_NO_NUMBER, situation.message[:_MESSAGE_CHARS]):
        return None
    statement = situation.frames.rstrip().rpartition("\n")[2].partition(": ")[2]
    # What is assigned to has no value yet.
    fields = set(re.findall(_CONFIG_FIELD, re.sub(r"^[\w.]+ = ", "", statement)))
    return {"config_field": fields.pop()} if len(fields) == 1 else None


@calculator("json_file")
def json_file(situation: Situation) -> Computed | None:
    """The model's file whose reader was the last to call `json`."""
    callers = [line for line in situation.frames.splitlines() if "/json/" not in line]
    named = (name for name, code in _READERS.items() if re.search(code, "".join(callers[-1:])))
    return {"json_file": name} if (name := next(named, None)) else None

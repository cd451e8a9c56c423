"""Find what people asked and what the model answered, by the field or label in front of it."""

import re
from collections.abc import Iterator

from vllm_triage.privacy.clues import QUOTE, Clue, Searchable, line_before, line_end
from vllm_triage.privacy.nesting import Records, closing_bracket, closing_quote
from vllm_triage.privacy.secrets import MASK
from vllm_triage.privacy.spans import HEADER, NEW_RECORD, Span

PROMPT, TOKEN_IDS = "prompt", "token-ids"
REMOVED = "<removed>"
NOTHING_TO_REMOVE = ("", REMOVED, MASK)

_FIELD = Clue(
    (
        *("token_ids", "spec_decode_tokens", "prompt", "messages", "response_body", "json body"),
        *("text", "output", "generated", "delta_", "current_", "previous_", "model_output"),
        *("content", "input", "quer", "documents", "arguments", "suffix", "question", "answer"),
        "reasoning",
    ),
    r"""(?x)(?<![a-z])(?:
        (?P<ids>token_ids|input_ids|spec_decode_tokens)
      | (?P<text>(?<![-.])(?<!per_)prompts?|messages|response_body|JSON[ ]body
          |(?<![\w.-])(?:(?:prompt|output|generated|delta|current|previous|input)_text|model_output
              |reasoning_content|reasoning|content|text|query|question|answer)
          |(?:(?<=:[ ])|(?<=response[ ])|(?<=stream=true[ ])|(?<=stream=false[ ]))output
          |input_value|Prompt|Output|Generated[ ]text
          |(?<=['"])(?:inputs?|queries|documents|arguments|text_[12]|suffix)(?=\\{0,3}['"]))
    )(?P<key>\\{0,3}['"])?(?::[ ]{0,8}|=|[ ]=[ ])""",
    leads=True,
)
_SETTINGS = ("stop_", "allowed_", "eos_", "bad_words_")
_OPENING = re.compile(
    rf"(?:\r?\n ?(?=\[\d+,))?(?:[bf]?(?P<quote>{QUOTE})"
    r"|(?:array\('\w', |tensor\(|ConstantList\()?(?P<bracket>[\[({]))"
)
_IN_A_REQUEST = re.compile(r"Request\b|\b(?:messages|prompt|content|body)\b")
_IN_A_SETTING = re.compile(r"Config\b|Args\b")
_DIGIT = re.compile(r"\d")

# Text without quotes follows these, and may go on for lines.
_LABELS = (
    Clue(
        (
            *("prompt:", "prompt =", "generated", "model output", "model_output", "input prompt"),
            *("user prompt", "system prompt", "user input", "error placeholder", "delta_text"),
            *("cur_text", "current_text", "previous_text", "output_text", "input_text"),
        ),
        r"(?:(?<![a-z] )(?<!\w)(?:Prompt|Generated(?: text|(?=: .))|Model output"
        r"|(?:Input|User|System) prompt)|\b(?:model_output|user input|error placeholder"
        r"|(?:delta|cur|current|previous|generated|output|input)_text))"
        r"(?::| =) {0,8}(?![ '\"\[]|None\b|str\b)",
        leads=True,
        # `model_output = ` alone is a line of vLLM's source.
        needs=("prompt:", "generated:", "text:", "text =", "output:", "input:", "placeholder:"),
    ),
    Clue(
        ("question:", "answer:", "user:", "assistant:", "human:", "query:", "response:"),
        r"(?:^|(?<=[\]|)] ))(?:Question|Answer|User|Assistant|Human|Query|Response): (?=[^\W\d])",
        leads=True,
    ),
    Clue(
        ("prompt:", "prompt=", "prompt #", "prompt 0"),
        r"(?:(?<=[\]:] )prompt(?:: |=)|\bPrompt #?\d{1,6}: )(?!None\b)(?=\w[\w']{0,40},? \w)",
        leads=True,
    ),
    Clue(('"""', "'''"), r"(?i:prompt|content|query|question|message)s? ?= ?f?(?:\"{3}|'{3})"),
    # What a parser of tool calls or of reasoning is working on is the model's answer.
    Clue(("_parser.py:",), r"DEBUG [^\n\]]{0,120}_parser\.py:\d{1,6}\] (?:[\w ]{1,80}?(?::| =) )?"),
)
_LABEL_END = re.compile(rf"[\r\n]|\\n\"|, Generated text:| ?(?:{HEADER})|\Z")
_LOG_LINE = re.compile(
    rf"{HEADER}|\d\d:\d\d|it/s|(?i:error|killed|exit|signal|fault)|^ *File \"|^[\w./ -]{{1,40}}: "
)
_MOST_LINES = 200

_TAGS = {
    "<|im_start|>": "<|im_end|>",
    "<|end_header_id|>": "<|eot_id|>",
    "<start_of_turn>": "<end_of_turn>",
    "<|message|>": "<|end|>",
    "<｜User｜>": "<｜Assistant｜>",
    "[INST]": "[/INST]",
    "<tool_call>": "</tool_call>",
    "<think>": "</think>",
}
# Anything shorter is a sentence about the tags: "expected <think> and </think>".
_SHORTEST_TAGGED = 10
_QUOTED = (
    Clue(("parsed value '",), r"Parsed value '(.{1,4000}?)' of parameter "),
    Clue(
        ("-prompt", "--quick", "--chat-template"),
        r"--(?:(?:system-)?prompt|quick|chat-template)[ =](?:\"([^\" ]* [^\"]*)|'([^' ]* [^']*))",
    ),
    Clue((";base64,",), r";base64,([\w+/=]{16,})"),
    Clue(("?prompt=", "&prompt=", "?text=", "&text="), r"[?&](?:prompt|text)=([^\s&\"']+)"),
    Clue((".generate(", ".chat("), r"\.(?:generate|chat)\(\[?f?(?=[\"'])(?:\"([^\"]*)|'([^']*))"),
)


def find_prompts(searchable: Searchable) -> Iterator[Span]:
    records = Records(searchable.text)
    spans = (
        *_in_fields(searchable, records),
        *_after_labels(searchable),
        *_between_tags(searchable, records),
        *_in_sentences(searchable),
    )
    return (span for span in spans if span.value.strip() not in NOTHING_TO_REMOVE)


def _in_fields(searchable: Searchable, records: Records) -> Iterator[Span]:
    text, end = searchable.text, 0
    for field in searchable.matches(_FIELD):
        opening = _OPENING.match(text, field.end())
        if field.start() < end or not opening or not _holds_content(field, opening):
            continue
        start = opening.end()
        if opening["quote"]:
            end = closing_quote(text, start, records.end_after(start), opening["quote"])
        else:
            end = closing_bracket(text, start, records.end_after(start))
        if not field["ids"] or _DIGIT.search(text, start, end):
            yield Span(start, end, TOKEN_IDS if field["ids"] else PROMPT, text[start:end])


def _holds_content(field: re.Match[str], opening: re.Match[str]) -> bool:
    text, name = field.string, field["text"]
    if field["ids"]:
        return bool(opening["bracket"]) and not text.endswith(_SETTINGS, 0, field.start())
    if name in ("content", "text", "query") and field[0].endswith(" = "):
        return False
    if name == "input_value":
        return _is_refused_text(text[max(field.start() - 600, 0) : field.start()], opening)
    if name == "Output" and line_before(text, field.start(), 2).strip(" ").isalpha():
        return False
    if opening["quote"]:
        return True
    # Outside a request, a list called `content` or `text` is somebody's debug output.
    return opening["bracket"] != "(" and bool(
        field["key"] or name not in ("content", "text", "output", "Output", "query")
    )


def _is_refused_text(before: str, opening: re.Match[str]) -> bool:
    """pydantic quotes what it refused: a request's text, or else a setting that a fix needs."""
    if _IN_A_REQUEST.search(before):
        return True
    is_word = re.match(r"[\w./-]*\\*['\"]", opening.string[opening.end() : opening.end() + 80])
    return not _IN_A_SETTING.search(before) and not (opening["quote"] and is_word)


def _after_labels(searchable: Searchable) -> Iterator[Span]:
    text, end = searchable.text, 0
    labels = (match for clue in _LABELS for match in searchable.matches(clue))
    for label in sorted(labels, key=re.Match.start):
        start = label.end()
        if start < end:
            continue
        end = next(_LABEL_END.finditer(text, start)).start()
        yield Span(start, end, PROMPT, text[start:end])
        for line in _further_lines(text, end, line_before(text, label.start(), 200)):
            yield line
            end = line.end


def _further_lines(text: str, position: int, prefix: str) -> Iterator[Span]:
    """The lines up to the next that a program wrote. vLLM repeats its prefix on each of them."""
    for _ in range(_MOST_LINES):
        if not text.startswith(("\n", "\r\n"), position):
            return
        start = text.index("\n", position) + 1
        start += len(prefix) if text.startswith(prefix, start) else 0
        position = line_end(text, start)
        line = text[start:position]
        if (NEW_RECORD.match(line) and not line.startswith("#")) or _LOG_LINE.search(line[:200]):
            return
        yield Span(start, position, PROMPT, line)


def _between_tags(searchable: Searchable, records: Records) -> Iterator[Span]:
    text = searchable.text
    for opening, closing in _TAGS.items():
        start = text.find(opening) if searchable.may_hold(opening) else -1
        while start >= 0:
            start += len(opening)
            following = text.find(opening, start)
            limit = min(records.end_after(start), len(text) if following < 0 else following)
            end = text.find(closing, start, limit)
            if end - start >= _SHORTEST_TAGGED:
                yield Span(start, end, PROMPT, text[start:end])
            start = following


def _in_sentences(searchable: Searchable) -> Iterator[Span]:
    for clue in _QUOTED:
        for match in searchable.matches(clue):
            group = match.lastindex or 0
            yield Span(*match.span(group), PROMPT, match[group])

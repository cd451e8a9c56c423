"""Tell what a person wrote below a traceback from the rest of the exception's message."""

import re

from vllm_triage.parse.types import Link

# Python and torch word these in one line.
_ONE_LINE = (
    r"(?:Key|Attribute|Index|Name|ZeroDivision|Overflow|UnboundLocal|ModuleNotFound|FileNotFound"
    r"|Permission|OutOfMemory|JSONDecode|Type|Timeout|EngineDead)Error$|Interrupt$"
)
_CLOSING_WORDS = ("See root cause above", "for the root cause", "Failed core proc(s)")
_PERSONAL = (
    r"(?:^|[\s(])(?:I|[Ii]['’](?:m|ve|d)|i (?:am|have|get|got|use|run|tried|think)|[Mm]y"
    r"|[Aa]ny(?:one|body)|[Ss]omeone|[Tt]hanks?|[Aa]ny (?:ideas?|help|suggestions?|hints?|advice)"
    r"|[Pp]lease help)(?=[\s,.!?]|$)"
    r"|^(?:Hi|Hello|Hey|PS|EDIT|Edit|UPDATE|cc)\b|^(?:How|What|Why|Is there|Is this) .*\?\s*$"
    r"|^(?:Can|Could|Would) you\b"
    # A library asks only what the user did or meant.
    r"|^(?!.*\b(?:[Yy]our?|[Mm]aybe|[Pp]erhaps|installed|running|missing)\b)[A-Za-z]+,? .*\?\s*$"
    r"|^(?:\*\*\w|- \[[ xX]\]|!\[|---$|_No response_|Before submitting a new)"
    # Chinese, Japanese, Korean or Cyrillic. A compiler's translated lines begin with a path.
    r"|^[\u0400-\u04ff\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]"
)
_COMPARING = (
    r"(?i)\b(?:(?:it|this|model) (?:works|worked)|no luck|same (?:error|problem|issue|result)"
    r"|(?:is|are|runs?|loads?|works?) fine)\b"
)
_REPORTING = (
    r"(?i)\b(?:works|worked|happens|happened|tried|reproduce[ds]?"
    r"|(?:the|this) (?:error|log|traceback) above)\b"
    r"|^(?:vllm version|env(?:ironment)?|pip list|expected behaviou?r)\b"
)
# A paragraph that a library adds says what to do, quotes what was found, or announces more.
_ADVICE = r"(?i:\b(?:your?|please|try|use|set|consider|make sure|see|check|install|must|should)\b)"
_OF_A_LIBRARY = rf"[`/=_(\[{{<\"'\d]|:\s*$|\w(?:Error|Exception)\b|{_ADVICE}"
# A message that was wrapped, and so goes on below, hardly ever stops at one of these.
_LAST_WORDS = (
    "'",
    '"',
    ")",
    "}",
    "of range",
    "by zero",
    "not defined",
    "root cause.",
    "cause above.",
)
_SENTENCE = r"[A-Z][a-z]* [\w.-]+,? \S+"


def is_prose(text: str, link: Link, *, after_blank: bool) -> bool:
    """For a line without vLLM's header that follows the exception's."""
    last = link.message_lines[-1].rstrip()
    if text.startswith((" ", "\t")) or last.endswith(":"):
        return False
    text = text[:300]
    if re.search(_PERSONAL, text) or re.search(_COMPARING, text):
        return True
    is_second = len(link.message_lines) == 1
    is_whole = is_second and (
        re.search(_ONE_LINE, link.type or "") or any(w in last for w in _CLOSING_WORDS)
    )
    if not after_blank:
        is_over = is_whole and last.endswith(_LAST_WORDS)
        return bool(is_over and re.match(_SENTENCE, text) and not re.search(_ADVICE, text))
    if is_second and (is_whole or not re.search(_OF_A_LIBRARY, text)):
        return True
    return re.search(_REPORTING, text) is not None

"""Removes everything from a streamed completion that is not meant for the caller.

The output does not depend on how the completion is split into tokens: text that may be the start of markup is
withheld until it is decided. Markdown and SSML pass through to the text normalizer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import regex

from offhook.gateway.agents.llm.stage_directions import is_stage_direction
from offhook.gateway.agents.llm.tags import TAG_PATTERN, Tag, TagKind

HANG_UP_MARKER = "[HANG UP]"
_END = "\0"  # Appended to a complete completion, so that patterns can match its end.

type _Match = regex.Match[str]
type _Rule = tuple[regex.Pattern[str], Callable[[SpeechFilter, _Match], bool]]

_CANDIDATE_START = regex.compile(r"[<◁＜\[{(（【*_`\n]|(?<![A-Za-z0-9_])[a-z]|(?<=^\s{0,8})[A-Z]")
_TAG = regex.compile(TAG_PATTERN)
_FINAL_CHANNEL = r"<\|channel\|>final ?<\|message\|>"  # gpt-oss labels its answer so. Other channels are hidden.
_CHANNEL_END = regex.compile(rf"{_FINAL_CHANNEL}|<channel\|>")
_FENCE_END = regex.compile("```")
_COMMENT_END = regex.compile("-->")
_NESTING_TOKEN = regex.compile(r'(?s)\\.|["()\[\]{}]')
_ANSWER_LABEL = regex.compile(r"\n\**(?:Final )?(?:[Aa]nswer|[Rr]esponse|[Rr]eply):")
_JSON_START = regex.compile(r'\s*\[?\s*\{\s*"')
_ANY_TEXT = regex.compile("")
_PROSE_FENCE_LABELS = ("text", "txt", "plaintext", "markdown", "md")


@dataclass
class _HiddenBlock:
    """Text from `search_offset` up to the first match of `pattern` for which `is_end` is true."""

    search_offset: int
    pattern: regex.Pattern[str]
    is_end: Callable[[_Match], bool] = bool
    rescan_pattern: regex.Pattern[str] | None = None
    """If the block never ends and its text starts with this, the text is scanned for speech after all."""

    def find_end(self, text: str) -> int | None:
        """Return the offset after the block, or None if it is still open. `text` must only grow between calls."""
        while (match := self.pattern.search(text, self.search_offset, partial=True)) and not match.partial:
            self.search_offset = match.end()
            if self.is_end(match):
                return match.end()
        self.search_offset = match.start() if match else len(text)
        return None


class _BracketCounter:
    def __init__(self) -> None:
        self._depth = 0
        self._is_in_string = False

    def is_balanced_after(self, token: _Match) -> bool:
        if token[0] == '"':
            self._is_in_string = not self._is_in_string
        elif not self._is_in_string:
            self._depth += (token[0] in "([{") - (token[0] in ")]}")
        return self._depth == 0


class SpeechFilter:
    def __init__(self, *, may_start_in_reasoning: bool = False) -> None:
        """Some chat templates open the reasoning tag in the prompt, so that a completion has only the closing tag.

        With `may_start_in_reasoning`, all text is withheld until that tag or the end of the completion.
        """
        self.is_finished = False
        """Whether the model has ended its turn. Further tokens are ignored."""
        self.requests_hang_up = False
        self.started_in_reasoning = False
        """Whether the first reasoning tag was a closing one."""
        self.has_words = False
        self._has_returned_speech = False
        self._text = ""
        self._offset = 0
        self._speech = ""
        self._previous_char = "\n"
        self._has_reasoning_tag = False
        self._block: _HiddenBlock | None = None
        if may_start_in_reasoning:
            self._open_tag_block(Tag("think", is_closing=False, is_empty=False), _ANY_TEXT)

    def push(self, token: str) -> str:
        """Add `token`, and return the text that is now known to be speech. Return nothing before the first word."""
        self._text += token.replace(_END, "")
        return self._scan_text(is_complete=False)

    def flush(self) -> str:
        """End the completion, and return the rest of its speech."""
        self._text += _END
        return self._scan_text(is_complete=True).removesuffix(_END)

    def _scan_text(self, *, is_complete: bool) -> str:
        while not self.is_finished and self._skip_block(is_complete):
            candidate = _CANDIDATE_START.search(self._text, self._offset)
            self._speak_until(candidate.start() if candidate else len(self._text))
            if not (candidate and self._apply_rules(is_complete)):
                break
        if not self.has_words:
            return ""
        self._has_returned_speech = True
        speech, self._speech = self._speech, ""
        return speech

    def _skip_block(self, is_complete: bool) -> bool:
        """Return False while a hidden block is open."""
        if block := self._block:
            if (end := block.find_end(self._text)) is not None:
                self._offset = end
            elif not (is_complete and block.rescan_pattern and block.rescan_pattern.match(self._text, self._offset)):
                return False
            self._block = None
        return True

    def _apply_rules(self, is_complete: bool) -> bool:
        """Consume the markup or the character at the current offset. Return False if more text is needed to decide."""
        for pattern, handle_match in _select_rules(self._text[self._offset]):
            if match := pattern.match(self._text, self._offset, partial=not is_complete):
                if match.partial:
                    return False
                if handle_match(self, match):
                    return True
        self._speak_until(self._offset + 1)
        return True

    def _speak_until(self, end: int) -> None:
        text = self._text[self._offset : end]
        self._offset = end
        self._speech += text
        self._previous_char = text.rstrip(" *_")[-1:] or self._previous_char
        self.has_words = self.has_words or any(map(str.isalnum, text))

    def _open_tag_block(self, opening: Tag, rescan_pattern: regex.Pattern[str] | None) -> None:
        def is_end(match: _Match) -> bool:
            self._record_tag(tag := Tag.from_match(match))
            return tag.closes(opening)

        self._block = _HiddenBlock(self._offset, _TAG, is_end, rescan_pattern)

    def _record_tag(self, tag: Tag) -> None:
        if tag.kind is TagKind.REASONING and not self._has_reasoning_tag:
            self._has_reasoning_tag = True
            self.started_in_reasoning = tag.is_closing
            if tag.is_closing:  # Discard as much of the reasoning as has not been returned yet.
                self._speech = ""
                self.has_words = self._has_returned_speech

    # Each handler returns False to leave its match to the later rules.

    def _drop_match(self, match: _Match) -> bool:
        self._offset = match.end()
        return True

    def _end_turn(self, _: _Match) -> bool:
        self.is_finished = True
        return True

    def _hang_up(self, match: _Match) -> bool:
        self.requests_hang_up = True
        return self._end_turn(match)

    def _hide_channel(self, match: _Match) -> bool:
        self._block = _HiddenBlock(match.end(), _CHANNEL_END)
        return True

    def _hide_until_answer(self, match: _Match) -> bool:
        self._offset = match.end()
        self._block = _HiddenBlock(match.end(), _ANSWER_LABEL, rescan_pattern=_ANY_TEXT)
        return True

    def _hide_comment(self, match: _Match) -> bool:
        self._block = _HiddenBlock(match.end(), _COMMENT_END)
        return True

    def _hide_brackets(self, match: _Match) -> bool:
        self._block = _HiddenBlock(match.start("bracket"), _NESTING_TOKEN, _BracketCounter().is_balanced_after)
        return True

    def _handle_fence(self, match: _Match) -> bool:
        if match["label"].lower() not in ("", *_PROSE_FENCE_LABELS):
            self._block = _HiddenBlock(match.end("label"), _FENCE_END)
        self._offset = match.end("label")
        return True

    def _handle_tag(self, match: _Match) -> bool:
        tag = Tag.from_match(match)
        is_square = match[0].startswith("[")
        has_hidden_content = tag.kind in (TagKind.REASONING, TagKind.TOOL_CALL)
        may_be_prose = is_square and match[0][1:-1].isalpha()
        if may_be_prose and not has_hidden_content:
            return False
        if tag.kind is TagKind.SSML:
            self._speech += match[0]
        self._offset = match.end()
        self._record_tag(tag)
        if tag.kind is TagKind.TURN_END:  # A model that runs on would write the caller's next turn.
            self.is_finished = self.has_words
        elif has_hidden_content and not (tag.is_closing or tag.is_empty):
            # Without a closing tag, [thinking] was a stage direction, and a tool call ended with its JSON.
            json_start = _JSON_START if tag.kind is TagKind.TOOL_CALL else None
            self._open_tag_block(tag, _ANY_TEXT if may_be_prose else json_start)
        return True

    def _handle_span(self, match: _Match) -> bool:
        next_char = match["next"].replace(_END, "\n")
        if is_stage_direction(match["open"], match["content"].rstrip(), self._previous_char, next_char):
            self._offset = match.end("close")
        else:
            self._speak_until(match.end("open"))
        return True


_ROLE = r"(?i:assistant|model|system)"
_SPAN_CONTENT = r"(?P<content>\p{L}[^*_()\[\]（）【】>\n\0]{0,160}+)"
_SPAN = (
    rf"(?:(?P<open>[(\[（【]|<(?! )) ?{_SPAN_CONTENT}(?P<close>[)\]）】>]|(?=\0))"
    rf"|(?<![\p{{Cased}}\d*_])(?P<open>\*{{1,3}}+|_{{1,2}}+)(?:(?<=(?:^|\s)\*) )?{_SPAN_CONTENT}"
    r"(?P<close>(?P=open)|(?=\0))) {0,8}+(?P<next>[^ ])"
)
_RULES: list[_Rule] = [
    (regex.compile(pattern), handler)
    for pattern, handler in (
        (r"(?i)[\[<] ?hang[ _\-]?up ?[\]>]", SpeechFilter._hang_up),
        (_FINAL_CHANNEL, SpeechFilter._drop_match),
        (r"<\|channel\|?>", SpeechFilter._hide_channel),
        # The header of the model's own turn, and then that of a turn which it invents for the caller.
        (rf"(?:<\|(?:im_start|start|start_header_id)\|>|<start_of_turn>){_ROLE}", SpeechFilter._drop_match),
        (r"(?<=^\s{0,8})(?:Assistant|Agent|AI):", SpeechFilter._drop_match),
        (r"\n(?:User|Human):|<\|im_start\|>user", SpeechFilter._end_turn),
        (r"(?<=^\s{0,8})(?:Thought|Thinking|Reasoning):", SpeechFilter._hide_until_answer),
        (r"<!--", SpeechFilter._hide_comment),
        (r"```(?P<label>[A-Za-z_]{0,20}+)[^A-Za-z_]", SpeechFilter._handle_fence),
        # JSON, a labelled aside, and a call in Python's syntax.
        (r"""(?P<bracket>\{)\s{0,40}+["'}]|(?P<bracket>\[)\s{0,40}+\{""", SpeechFilter._hide_brackets),
        (
            r"(?i)(?P<bracket>[(\[])(?:think\w{0,3}|thoughts?|reasoning|internal|tool|function)(?:[ _]\w{1,9})?:",
            SpeechFilter._hide_brackets,
        ),
        (r"(?P<bracket>\[)[A-Za-z_][\w.]{0,60}+\(", SpeechFilter._hide_brackets),
        (r"(?:functions\.)?[a-z][a-z0-9]{0,30}+_\w{1,60}+(?P<bracket>[({])", SpeechFilter._hide_brackets),
        (TAG_PATTERN, SpeechFilter._handle_tag),
        (_SPAN, SpeechFilter._handle_span),
    )
]


@cache
def _select_rules(first_char: str) -> list[_Rule]:
    return [rule for rule in _RULES if rule[0].match(first_char, partial=True)]

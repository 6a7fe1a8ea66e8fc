"""Classifies the tags and special tokens that models use for reasoning, tool calls and turn boundaries."""

from enum import Enum, auto
from typing import NamedTuple, Self

import regex

TAG_PATTERN = (
    r"[<◁＜](?P<name> ?[|｜]?[/\\]? ?\p{L}[\w▁:.|｜\-]{0,60}+(?: (?:calls?|monologue|process))?)"
    r"(?:(?: [\w:\-]{1,30}+)?=[^<>\n\0]{0,200}+| ?/| )?(?:[>▷＞]|(?<=<[^<]{3,})(?=\0))"
    r"|\[(?P<name>/?[A-Za-z_]{3,40}+)\]"
)

_REASONING_NAME = regex.compile(
    r"think|thought|reason|reflect|scratch|analy[sz]|monolog|internal|inner|rationale|deliberat|^(?:cot|plan(?:ning)?)$"
    r"|思考|推理|생각|denk|pens[aeé]|razon|raison|ragion|racioc|мысл|размышл"
)
_TOOL_NAME = regex.compile(r"tool|func|invoke|python|^(?:action|observation|parameters?|arguments|json)$")
_TURN_END_NAME = regex.compile(r"(?:im|turn|text|endoftext|eot(?:id)?|eos|sentence|return|user)")
_SSML_NAME = regex.compile(r"break|sub|sayas|speak|p|s|emphasis|prosody|phoneme|voice|lang|mark|audio")
_POSITION_WORDS = {"begin", "start", "end", "of"}


class TagKind(Enum):
    REASONING = auto()
    TOOL_CALL = auto()
    TURN_END = auto()
    SSML = auto()
    OTHER = auto()


class Tag(NamedTuple):
    name: str
    """In lower case, without punctuation or words such as "begin", so that it equals its closing tag's name."""
    is_closing: bool
    is_empty: bool

    @classmethod
    def from_match(cls, match: regex.Match[str]) -> Self:
        """Parse a match of TAG_PATTERN."""
        written = match["name"].strip().lower()
        words = regex.findall(r"\p{L}+", written)
        has_only_trailing_bar = written.endswith("|") and not written.startswith("|")  # Gemma's <tool_call|>.
        is_closing = "/" in written or "\\" in written or "end" in words or has_only_trailing_bar
        name = "".join(word for word in words if word not in _POSITION_WORDS)
        return cls(name, is_closing, match[0].endswith("/>"))

    @property
    def kind(self) -> TagKind:
        if _SSML_NAME.fullmatch(self.name):
            return TagKind.SSML
        if _REASONING_NAME.search(self.name):
            return TagKind.REASONING
        if _TOOL_NAME.search(self.name):
            return TagKind.TOOL_CALL
        if _TURN_END_NAME.fullmatch(self.name) and (self.is_closing or self.name not in ("text", "sentence")):
            return TagKind.TURN_END
        return TagKind.OTHER

    def closes(self, opening: Self) -> bool:
        """Tool tags nest, so their names must match. Any reasoning tag closes any other."""
        return self.is_closing and (self.name == opening.name or self.kind is opening.kind is TagKind.REASONING)

"""Distinguishes stage directions such as *sighs softly* from emphasis and parentheses that use the same delimiters.

Dropping real words is worse than speaking a direction, so an ambiguous span is dropped only if it is detached from
the sentences around it.
"""

import regex

MAX_WORD_COUNT = 8

# Words that are almost always a direction when they open a delimited span.
_DIRECTION_START = regex.compile(
    r"""(?:\w+ly\s|an?\s\w+\s|\w+\s(?=sigh|chuckl))?
    (?: (?i:sigh(?:s|ing)?|chuckl(?:es?|ing)|giggl(?:es?|ing)|ahem|clear(?:s|ing)\s(?:\w+\s)?throat)
      | laugh(?:s|ing)|laughter|smil(?:es|ing)|grins|smirks|nods|winks|shrugs|gasps|groans|whispers|yawns|sniffs
      | (?:in|ex)hales|frowns|hesitates|mutters|murmurs|snorts|sobs|gulps|pauses|nodding|grinning|whispering
      | takes\sa\s(?:\w+\s)?breath|(?:adjusts|leans|taps|waves|glances|shakes|scratches|rubs)\s\w+
      | suspira|sonríe|risas?|soupire|sourit|rires?|seufzt|lacht|lächelt|sospira|sorride|risos|sorri
      | вздыхает|сме[её]тся|улыбается|笑|微笑|叹(?:了口)?气|轻笑|ため息|웃음|한숨
    )\b""",
    regex.VERBOSE,
)
# Words that also occur in real sentences: "you can *pause* your plan".
_AMBIGUOUS_WORD = regex.compile(
    r"""\b(?:laugh\w*|smil\w+|grin(?:s|ning)?|smirk\w*|nod(?:s|ding)?|wink\w*|shrug\w*|gasp\w*|groan\w*|whisper\w*
      | yawn\w*|sniff\w*|(?:in|ex)hales?|frown\w*|hesitat\w+|cough\w*|paus\w+|breath(?:es)?|hums|beat|silence|music
      | typing|ringing|rings|static|inaudible|applause|thinks|thinking|waits|waiting|listens|listening|hangs\sup
      | adjusts|leans|taps|waves|glances|(?:checks|looks\sat)\s(?:the\s)?(?:calendar|schedule|notes|system|computer)
      | warmly|softly|gently|cheerful(?:ly)?|excited(?:ly)?|sympathetically|apologetically|(?:tone|voice)$
    )\b""",
    regex.VERBOSE | regex.IGNORECASE,
)
_INFLECTED_START = regex.compile(r"[a-z]{2,}(?:s|ing|ly|ed)\b")
_VERB_PHRASE = regex.compile(r"(?!(?:this|always|thanks|unless|less|plus|perhaps)\b)[a-z]{3,}s \w")
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…\n]")


def is_stage_direction(delimiter: str, content: str, previous_char: str, next_char: str) -> bool:
    """Classify the span `content`, which `delimiter` opened.

    `previous_char` and `next_char` are its neighbours, spaces aside. Either is a newline at the completion's edge.
    """
    if any(map(str.isdigit, content)):
        return False
    word_count = len(content.split())
    may_be_name = word_count > 1 or delimiter == "**"
    if _DIRECTION_START.match(content if may_be_name else content.lower()):
        return True
    has_ambiguous_word = word_count <= MAX_WORD_COUNT and bool(_AMBIGUOUS_WORD.search(content))
    starts_sentence = bool(_SENTENCE_END.match(previous_char))
    is_detached = starts_sentence and (next_char in "\n*[" or (next_char.isalpha() and not next_char.islower()))
    if delimiter in "[【":
        is_link = next_char == "("
        return not is_link and (has_ambiguous_word or is_detached or bool(_INFLECTED_START.match(content)))
    if _SENTENCE_END.match(content[-1]):
        return False
    if has_ambiguous_word and (is_detached or (delimiter in "(<" and content.lower() in ("pause", "coughs", "beat"))):
        return True
    if delimiter not in "*_":
        return False
    if not previous_char.isalnum() and (content == "coughs" or _VERB_PHRASE.match(content)):
        return True
    # Emphasis that opens a sentence is capitalized, so this finds directions in any language that has capitals.
    is_phrase = word_count > 1 or content.endswith("s")
    return is_detached and content[0].islower() and (is_phrase or next_char != "\n")

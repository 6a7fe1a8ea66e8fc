"""Web and e-mail addresses."""

from offhook.text.addresses import build_address_rules
from offhook.text.english.numbers import spell_characters
from offhook.text.patterns import Regex
from offhook.text.rewriter import Rule

_MARKS = {"-": "dash", ":": "colon", "?": "question mark", "=": "equals", "%": "percent", "#": "hash", "~": "tilde"}
_SPELLED = Regex(r"(?i)[^aeiouy]+|io|ai|us|uk|ca|au|de|es|eu|ru|edu|api|faq|id")


def _spell_address_part(part: str) -> str:
    return _MARKS.get(part) or (spell_characters(part) if len(part) == 1 or _SPELLED.fullmatch(part) else part)


ADDRESSES = [*build_address_rules(_spell_address_part), Rule(r"www\.(?=[A-Z])", "W W W dot ")]

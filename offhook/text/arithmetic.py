"""Tells a subtraction from a range, a date or a phone number, in any language."""

from collections.abc import Callable

from offhook.text.patterns import Match
from offhook.text.rewriter import Rule

_MINUS = r"[\-–−]"
_OPERAND = r"[$€£¥]?[0-9](?:[0-9]|[.,][0-9]){0,15}+(?: ?[%€])?"
_PREVIOUS_OPERAND = r"[$€£¥]?[0-9][0-9.,]{0,15}(?: ?[%€])?"  # Lookbehinds match backwards, so it must backtrack.
_OPERATOR = r"[\-–−+×x*÷/]"
_NEXT_OPERAND = rf"(?= ?{_MINUS} ?{_OPERAND})"


def build_subtraction_rules(
    number: str, spell: Callable[[Match], str], *, minus: str, equals: str, question: str
) -> list[Rule]:
    """Return rules that read a dash as `minus` in an equation, after another operator, or after `question`.

    `number`, `equals` and `question` are patterns, and `spell` spells a match of `number`. The rules must precede those
    for ranges and phone numbers, which they preempt by consuming the left operand.
    """
    equation = rf"(?: ?{_OPERATOR} ?{_OPERAND}){{0,6}}+\)? ?(?:=|{equals}) ?{_MINUS}?[$€£¥]?[0-9?？]"
    expression = rf"(?:[0-9] ?[+×*÷] ?|(?:{question}) ?)(?:{_PREVIOUS_OPERAND} ?{_MINUS} ?){{0,6}}"
    short_operand = r"(?![0-9]{3}-[0-9]{3})"  # "What is 555-0142?" is about a phone number.
    return [
        Rule(rf"{number}{_NEXT_OPERAND}(?={equation})", spell),
        Rule(rf"{short_operand}{number}{_NEXT_OPERAND}", spell, when=rf"(?<={expression})"),
        Rule(rf"{_MINUS}(?= ?{_OPERAND}{equation})", minus, when=r"(?<=(?:[0-9%€)]|\b[a-z]) ?)"),
        Rule(rf"{_MINUS}(?= ?{_OPERAND})", minus, when=rf"(?<={expression}{_PREVIOUS_OPERAND} ?)"),
    ]

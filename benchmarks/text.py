"""Measures the normalizer's CPU time for typical text and for the slowest known inputs.

Usage: python -m benchmarks.text
"""

import gc
import random
import string
from time import process_time

from offhook.text.lexicon import Lexicon
from offhook.text.normalizer import TextNormalizer, normalize_text
from offhook.text.sentences import split_windows

CHARS = 2000
ENTRIES = 10_000
REPLY = "Thanks for calling. Your balance is $4.75, and it is due on Jan. 5. Is there anything else? " * CHARS


def measure_row(name: str, text: str, lexicon: Lexicon) -> str:
    normalizer = TextNormalizer("English", lexicon)
    times_ms = []
    for window, last in split_windows(text[:CHARS], last=True):
        started_at = process_time()
        normalizer.push(window, last=last)
        times_ms.append(1000 * (process_time() - started_at))
    return f"| {name} | {sum(times_ms):.0f} | {max(times_ms):.1f} |"


def main() -> None:
    rng = random.Random(0)
    entries = {"".join(rng.choices(string.ascii_lowercase, k=8)): "word" for _ in range(ENTRIES)}
    started_at = process_time()
    large_lexicon = Lexicon(entries)
    build_s = process_time() - started_at
    normalize_text(REPLY[:CHARS], "English", large_lexicon)
    gc.freeze()  # As the gateway does.
    print(f"| Text | ms for {CHARS:,} characters | Slowest window, ms |\n|---|---|---|")
    print(measure_row("A reply with a price and a date in every three sentences", REPLY, Lexicon()))
    print(measure_row(f"The same, with a lexicon of {ENTRIES:,} entries", REPLY, large_lexicon))
    numbers = "".join(rng.choice(string.digits) + rng.choice(" /") for _ in range(CHARS))
    print(measure_row("Only short numbers", numbers, Lexicon()))
    print(measure_row("Rare symbols, each one new", "1".join(chr(0x2200 + index) for index in range(CHARS)), Lexicon()))
    print(f"\nThat lexicon is built in {build_s:.2f} s.")


if __name__ == "__main__":
    main()

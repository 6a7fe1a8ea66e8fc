"""Scores the normalizer on the text normalization test cases of NVIDIA's NeMo text processing.

Usage: python -m benchmarks.normalization NEMO_CHECKOUT [--errors LANGUAGE]

A hash of each input assigns it to the development half or the held-out half. `--errors` lists only development cases.
"""

import argparse
import hashlib
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import regex

from offhook.language_codes import CODES
from offhook.text.lexicon import Lexicon
from offhook.text.normalizer import normalize_text

SPOKEN_FIRST_LANGUAGES = ("German", "Russian")  # Their lines are `spoken~written`; the others' are `written~spoken`.
IGNORED = regex.compile(
    r"(?<=hundred|thousand|illion) and(?= )|[\s\p{Terminal_Punctuation}\p{Quotation_Mark}\p{Dash}]", regex.VERSION1
)


class Case(NamedTuple):
    category: str
    written: str
    references: Sequence[str]

    @property
    def is_held_out(self) -> bool:
        return hashlib.sha256(self.written.encode()).digest()[0] % 2 == 1


class Result(NamedTuple):
    case: Case
    output: str

    @property
    def is_match(self) -> bool:
        return canonicalize_text(self.output) in map(canonicalize_text, self.case.references)


def canonicalize_text(text: str) -> str:
    """Remove case, spacing, punctuation and the optional "and" of English numbers."""
    return IGNORED.sub("", unicodedata.normalize("NFC", text).casefold()).replace("ё", "е").replace("〇", "零")


def read_cases(checkout: Path, language: str) -> Iterator[Case]:
    """Yield one case per distinct input of each file, with all of its references."""
    directory = checkout / "tests/nemo_text_processing" / CODES[language] / "data_text_normalization"
    for path in sorted(directory.glob("test_cases_*.txt")):
        if "with_audio" in path.name:  # Candidate lists for audio-based rescoring, in another format.
            continue
        references_by_input: dict[str, list[str]] = {}
        for line in filter(None, path.read_text("utf-8").splitlines()):
            fields = line.split("~")
            written, *references = reversed(fields) if language in SPOKEN_FIRST_LANGUAGES else fields
            references_by_input.setdefault(written, []).extend(references)
        for written, references in references_by_input.items():
            yield Case(path.stem.removeprefix("test_cases_"), written, references)


def evaluate_language(checkout: Path, language: str) -> list[Result]:
    return [
        Result(case, "".join(segment.text for segment in normalize_text(case.written, language, Lexicon())))
        for case in read_cases(checkout, language)
    ]


def format_row(name: str, results: Sequence[Result]) -> str:
    development = [result for result in results if not result.case.is_held_out]
    held_out = [result for result in results if result.case.is_held_out]
    columns = (
        [result.is_match for result in held_out],
        [not regex.search("[0-9]", result.output) for result in held_out],
        [result.is_match for result in development],
    )
    return f"| {name} | {len(held_out):,} | " + " | ".join(f"{sum(flags) / len(flags):.0%}" for flags in columns) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="a clone of github.com/NVIDIA/NeMo-text-processing")
    parser.add_argument("--errors", choices=CODES, help="list this language's mismatches in the development half")
    arguments = parser.parse_args()
    languages = [arguments.errors] if arguments.errors else CODES
    results = {language: evaluate_language(arguments.checkout, language) for language in languages}
    if missing := [language for language in languages if not results[language]]:
        parser.error(f"{arguments.checkout} has no test cases for {', '.join(missing)}")
    if arguments.errors:
        for result in results[arguments.errors]:
            if not (result.case.is_held_out or result.is_match):
                print(result.case.category, result.case.written, result.output, *result.case.references, sep="\t")
        return
    print("| Language | Held-out cases | Match | No digit left | Match, development half |\n|---|---|---|---|---|")
    for language in languages:
        print(format_row(language, results[language]))
    print(format_row("All", [result for language in languages for result in results[language]]))


if __name__ == "__main__":
    main()

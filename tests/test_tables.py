"""Property tests of valid and malformed tables."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offhook.errors import OffhookError
from offhook.gateway.agents.relay.voice_mapper import read_voice_map
from offhook.loadtest.speech.prompts import read_prompts
from offhook.tables import DELIMITERS, encode_csv, read_rows
from offhook.text.lexicon import read_lexicon

CELLS = st.text('aé ,;\t|"\n').map(lambda cell: f"x{cell}x")
FRAGMENTS = ["text", "say", "name", "voice", "a", *',;\t|"\r\n []{}:\0\ufeff', '{"text":', '"\\ud800"', "[" * 5000]


@given(st.lists(st.tuples(CELLS, CELLS), max_size=4), st.sampled_from(DELIMITERS), st.sampled_from([0, csv.QUOTE_ALL]))
def test_table_round_trips(rows, delimiter, quoting):
    csv.writer(file := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows([("Say", "Text"), *rows])
    assert [(say, text) for _, (text, say) in read_rows(file.getvalue(), ["text"], ["say"])] == rows


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@given(
    header=st.sampled_from(["", "text\n", "text,say,name,voice\n"]),
    fragments=st.lists(st.sampled_from(FRAGMENTS), max_size=15),
    name=st.sampled_from(["a.csv", "a.txt", "a.jsonl"]),
)
def test_any_file_is_parsed_or_rejected_with_its_name(directory, header, fragments, name):
    (path := directory / name).write_text(header + "".join(fragments), "utf-8")
    for read in (read_lexicon, read_voice_map, read_prompts):
        try:
            read(path)
        except OffhookError as error:
            assert name in str(error)


def test_encoded_cells_are_never_formulas():
    formulas = ["=1+1", "+1-202-555-0142", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1", "+1\n"]
    texts = ["+12025550142", "-1.5", "a=b", 'é, "x"\ny', ""]
    rows = list(csv.reader(io.StringIO(encode_csv([formulas, texts]).decode())))
    assert rows == [[f"'{cell}" for cell in formulas], texts]

from collections import Counter

from corpus_samples import (
    HEADER,
    format_csv,
    format_tsv,
    read_pairs,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from fedmt.config.corpus import CorpusPart
from fedmt.corpus.archives import File
from fedmt.corpus.context import ReadContext
from fedmt.corpus.languages import CorpusLanguages
from fedmt.corpus.readers.delimited import read_delimited


def test_literal_quotation_marks_neither_drop_nor_merge_rows(write_file):
    rows = [
        ('"Ingo', '"Come'),
        ('hano"', 'here"'),
        ("Ego", '"Yes'),
        ('Oya"', "No"),
        ('"A" na "B"', "A and B"),
    ]
    assert list(read_pairs(write_file("a.tsv", format_tsv([HEADER, *rows])))) == rows


CELL_STRATEGY = st.text('ab ",;\n', min_size=1, max_size=8).map("x{}".format)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(CELL_STRATEGY, CELL_STRATEGY), min_size=1, max_size=6), st.sampled_from("\t,;"))
def test_csv_writer_output_round_trips(rows, delimiter):
    content = format_csv([HEADER, *rows], delimiter=delimiter).encode()
    context = ReadContext(CorpusLanguages("run", "eng"), CorpusPart(files="a"), Counter(), [])
    table = read_delimited(context, File.from_bytes("a.tsv" if delimiter == "\t" else "a.csv", content))
    assert [tuple(row) for _, row in table.rows] == [HEADER, *rows]

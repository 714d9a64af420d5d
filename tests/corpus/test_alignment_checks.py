from random import Random

import numpy as np
import pytest
from corpus_samples import PAIRS, SWAPPED_PAIRS, generate_pairs, open_corpus

from fedmt.config.corpus import Corpus
from fedmt.corpus.alignment_checks import detect_alignment_problems
from fedmt.corpus.languages import CorpusLanguages
from fedmt.corpus.pairs import FilePairs


def list_problems(sources, translations):
    pairs = zip(sources, translations, strict=False)
    return [
        str(problem)
        for problem in detect_alignment_problems(FilePairs("", pairs), CorpusLanguages("run", "eng"))
    ]


def test_row_shift_is_detected_and_located():
    sources, translations = map(list, zip(*generate_pairs(601), strict=True))
    assert list_problems(sources, translations) == []
    del translations[200]
    assert list_problems(sources, translations) == [
        "pairs 201 to 600 seem misaligned: the translations would fit better one row lower"
    ]


def test_shuffled_column_is_detected():
    sources, translations = map(list, zip(*generate_pairs(100), strict=True))
    Random(0).shuffle(translations)
    assert list_problems(sources, translations) == [
        "pairs 1 to 100 seem misaligned: the lengths of their two sides are unrelated"
    ]


def test_swapped_range_is_detected():
    rows = (PAIRS * 17)[:100] + (SWAPPED_PAIRS * 17)[:100]
    assert list_problems(*zip(*rows, strict=True)) == ["pairs 101 to 200 seem to be the other way round"]


@pytest.mark.parametrize("shift", [1, -1, 2, -7])
@pytest.mark.parametrize("start", [0, 75, 1950])
def test_a_shifted_range_of_50_lines_is_located_by_line_number(write_file, start, shift):
    sources, translations = map(list, zip(*generate_pairs(2000), strict=True))
    translations[start : start + 50] = np.roll(translations[start : start + 50], shift)
    files = [
        write_file(f"a.{language}", "\n" * 30 + "\n".join(lines))
        for language, lines in (("run", sources), ("eng", translations))
    ]
    (problem,) = open_corpus(Corpus.model_validate(files)).alignment_problems
    assert (problem.row_label, problem.first, problem.last) == (
        "line",
        pytest.approx(start + 31, abs=5),
        pytest.approx(start + 80, abs=5),
    )
    assert problem.cause.endswith("higher" if shift > 0 else "lower")


def test_word_lists_and_sorted_files_have_no_shifted_range():
    random = Random(0)
    words = [("a" * random.randint(3, 12), "b" * random.randint(3, 12)) for _ in range(5000)]
    for pairs in words, sorted(generate_pairs(5000), key=lambda pair: len(pair[1])):
        assert list_problems(*zip(*pairs, strict=True)) == []

import pytest
from corpus_samples import (
    PAIRS,
    get_read_error,
    read_pairs,
)

SOURCES, TRANSLATIONS = ("".join(f"{pair[side]}\n" for pair in PAIRS) for side in (0, 1))


@pytest.mark.parametrize(
    "names",
    [("t.run", "t.eng"), ("run_Latn.dev", "eng_Latn.dev"), ("Kirundi.txt", "English.txt"), ("rn/a", "en/a")],
)
def test_files_named_by_language_are_paired_in_either_order(write_file, names):
    files = [write_file(names[0], SOURCES), write_file(names[1], TRANSLATIONS + "\n\n")]
    assert list(read_pairs(files)) == list(read_pairs(files[::-1])) == PAIRS


def test_only_lf_ends_a_line_in_a_file_with_lf_endings(write_file):
    files = [write_file("t.run", "a\u2028b\x85c\rd\x0ce\r\nf\r\n"), write_file("t.eng", "one\ntwo")]
    assert list(read_pairs(files)) == [("a b c d e", "one"), ("f", "two")]


def test_missing_and_merged_verses_are_dropped_from_both_sides(write_file):
    source = write_file("t.run", "rimwe\n\nkabiri gatatu kane\n<range>\n<range>\n\ngatanu\n")
    pairs = read_pairs([source, write_file("t.eng", "one\n\ntwo\nthree\nfour\nlost\nfive\n")])
    assert list(pairs) == [("rimwe", "one"), ("gatanu", "five")]
    assert pairs.dropped == {"merged verses": 3, "empty side": 1}


def test_unequal_line_counts_are_rejected_with_both_counts(write_file):
    message = get_read_error([write_file("t.run", "\n" + SOURCES), write_file("t.eng", TRANSLATIONS)])
    assert "t.run has 7 lines but" in message
    assert "t.eng has 6" in message


def test_swapped_source_and_translation_files_are_rejected(write_file):
    source_file, translation_file = write_file("a.txt", SOURCES), write_file("b.txt", TRANSLATIONS)
    assert list(read_pairs({"source": source_file, "translation": translation_file})) == PAIRS
    assert "seem swapped" in get_read_error({"source": translation_file, "translation": source_file})

import json

import pytest
from corpus_samples import HEADER, PAIRS, SWAPPED_PAIRS, format_tsv, get_read_error, read_pairs

from fedmt.errors import FedmtError


@pytest.mark.parametrize(
    "header",
    [
        ("run", "eng"),
        ("RN", "en-US"),
        ("run_Latn", "eng_Latn"),
        (" Rundi ", "ENGLISH"),
        ("Ikirundi", "Icongereza"),
        ("Kirundi_Transcription", "English_Translation"),
        ("Text (Kirundi)", "Texte anglais"),
        ("sentence_run_Latn", "sentence_eng_Latn"),
        ("Kirundi (rn)", "englishText"),
    ],
)
def test_language_columns_are_detected_in_any_spelling_and_order(write_file, header):
    rows = [("id", header[1], "English notes", "Source", header[0])]
    rows += [(index, english, "fine", "radio", source) for index, (source, english) in enumerate(PAIRS)]
    assert list(read_pairs(write_file("a.tsv", format_tsv(rows)))) == PAIRS


@pytest.mark.parametrize(
    "header", [("source", "target"), ("Sentence", "English"), ("Kirundi (draft)", "English (checked)")]
)
def test_two_column_header_need_not_name_both_languages(write_file, header):
    assert list(read_pairs(write_file("a.tsv", format_tsv([header[::-1], *SWAPPED_PAIRS])))) == PAIRS


@pytest.mark.parametrize("language", ["qaa", "Runyankole", "Hill dialect"])
def test_unlisted_language_is_matched_by_its_name(write_file, language):
    rows = [("eng", "notes", language.upper()), *((english, "", source) for source, english in PAIRS)]
    assert list(read_pairs(write_file("a.tsv", format_tsv(rows)), language)) == PAIRS


def test_script_subtag_distinguishes_columns_of_one_language(write_file):
    path = write_file("a.tsv", format_tsv([("srp_Cyrl", "srp_Latn", "eng"), ("Кућа", "Kuća", "House")]))
    assert read_pairs(path, "sr-Latn").source == ["Kuća"]
    assert "2 columns may contain srp" in get_read_error(path, "srp")


def test_id_column_of_row_numbers_is_not_indonesian(write_file):
    assert "cannot determine" in get_read_error(
        write_file("a.tsv", "id\ten\tjv\n1\tHouse\tOmah\n2\tWater\tBanyu\n"), "ind"
    )
    assert list(read_pairs(write_file("b.tsv", "en\tid\nHouse\tRumah\n"), "ind")) == [("Rumah", "House")]


def test_glossary_row_with_language_names_is_not_a_header(write_file):
    rows = [
        ("Icongereza", "English"),
        ("Ikirundi", "Kirundi"),
        ("Ndavuga Ikirundi", "I speak English"),
        *PAIRS,
    ]
    assert list(read_pairs(write_file("a.tsv", format_tsv(rows)))) == rows


def test_language_columns_set_the_direction_of_each_row(write_file):
    rows = [("sourceLang", "targetLang", "sourceString", "targetString")]
    rows += [("en", "rn_BI", "Water", "Amazi"), ("rn", "en", "Inka", "Cow"), ("en", "fr", "Cow", "Vache")]
    pairs = read_pairs(write_file("a.tsv", format_tsv(rows)))
    assert (list(pairs), pairs.dropped) == ([("Amazi", "Water"), ("Inka", "Cow")], {"other languages": 1})


def test_language_codes_in_every_row_are_not_a_header(write_file):
    assert "cannot determine" in get_read_error(
        write_file("a.tsv", format_tsv(("rn", "en", *pair) for pair in PAIRS))
    )


@pytest.mark.parametrize("header", [("French", "English"), ("Kinyarwanda", "English"), ("French", "Swahili")])
def test_column_of_another_language_is_rejected(write_file, header):
    assert "cannot determine which columns contain run and eng" in get_read_error(
        write_file("a.tsv", format_tsv([header, *PAIRS]))
    )


def test_ambiguous_header_error_lists_the_columns_and_the_setting(write_file):
    rows = [
        ("Kirundi", "English", "English text"),
        *((source, "draft", english) for source, english in PAIRS),
    ]
    path = write_file("a.tsv", format_tsv(rows))
    assert "1 'Kirundi', 2 'English', 3 'English text'" in get_read_error(path)
    assert "`columns: [A, B]`" in get_read_error(path)
    for columns in ["kirundi", "English text"], [1, 3], ["Kirundi", 3]:
        assert list(read_pairs({"files": path, "columns": columns})) == PAIRS
    assert "no unique column named 'Anglais'" in get_read_error(
        {"files": path, "columns": ["Kirundi", "Anglais"]}
    )
    assert "no column 4" in get_read_error({"files": path, "columns": [1, 4]})


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.tsv", format_tsv((*pair, "x") for pair in PAIRS)), ("a.json", json.dumps(dict(PAIRS)))],
)
def test_cells_that_may_be_corpus_text_appear_only_in_the_private_message(write_file, name, content):
    with pytest.raises(FedmtError) as error_info:
        read_pairs(write_file(name, content))
    assert "Umwana" not in str(error_info.value)
    assert "Umwana" in error_info.value.private


def test_column_numbers_determine_the_order(write_file):
    assert (
        list(read_pairs({"files": write_file("a.tsv", format_tsv(SWAPPED_PAIRS)), "columns": [2, 1]}))
        == PAIRS
    )


def test_exclude_drops_rows_by_column_value(write_file):
    rows = [(*HEADER, "Domain"), (*PAIRS[0], "Jokes "), (*PAIRS[1], "daily")]
    path = write_file("a.tsv", format_tsv(rows))
    pairs = read_pairs({"files": path, "exclude": {"domain": "jokes"}})
    assert (list(pairs), pairs.dropped) == ([PAIRS[1]], {"excluded": 1})
    assert "no column 'Topic'" in get_read_error({"files": path, "exclude": {"Topic": "jokes"}})

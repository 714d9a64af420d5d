"""Sentence splitting, and what is kept out of the model."""

import time
from itertools import chain, zip_longest

import pytest
from hypothesis import given, strategies

from fedmt.inference.markup_projection import project_runs
from fedmt.inference.patterns import find_literals
from fedmt.inference.segmentation import Sentence, split_text


def list_sentences(text, language="run", max_length=1000):
    pieces = split_text(text, language, lambda sentence: len(sentence) > max_length)
    return [piece.text for piece in pieces if isinstance(piece, Sentence)]


@pytest.mark.parametrize(
    ("language", "separator", "sentences"),
    [
        ("khm", " ", ["ខ្ញុំអានសៀវភៅ។", "គាត់ទិញត្រី សាច់ ។ល។ នៅផ្សារ។", "យើងដេក។"]),
        ("bod", " ", ["ང་སློབ་གྲྭར་འགྲོ།", "ཁོང་དེབ་ཀློག་གི་འདུག། །", "ཆར་པ་མི་འདུག།"]),
        ("amh", " ", ["ልጁ መጣ።", "ውሃ ጠጣ፡፡", "ከዚያ ሄደ::", "ደህና ነው፧"]),
        ("amh", " ", ['እሱ "የት ነህ?" ብሎ ጠየቀ።', "እኔ መለስኩ።"]),
        ("spa", " ", ["El Sr. Gil vive en la Avda. Norte.", "¿Viene Ud. hoy?"]),
        ("spa_Latn", " ", ["La Dra. Paz llega hoy.", "Trae pan."]),
        ("ell", " ", ["Τι ώρα είναι;", "Είναι αργά."]),
        ("hye", " ", ["Նա տանն է:", "Մենք կարդում ենք։", "Ուշ է:"]),
        ("zho", "", ["今天下雨。", "我在家。"]),
        ("eng", " ", ['"Are you coming?" Tom asked.', "She paid $2.50 at www.example.org/a?b=1 today."]),
        ("not-a-code", "\n", ["One line", "another line"]),
    ],
)
def test_sentences_are_split_at_their_languages_marks(language, separator, sentences):
    assert list_sentences(separator.join(sentences), language) == sentences


@pytest.mark.parametrize("marks", ['""', "“”", "«»", ("« ", " »"), "''", "„“"])
def test_a_quoted_paragraph_has_the_same_sentences(marks):
    sentences = ["Ndaje.", "Uri he?", "Ndi ng'aha."]
    assert list_sentences(marks[0] + " ".join(sentences) + marks[1]) == sentences


@pytest.mark.parametrize(
    "text",
    ["* * *", "-----", "2024", "12:30", "🙂🙂", "https://example.org/a?id=7", "{name}: %s", "<br/>", "$5"],
)
def test_a_text_without_words_is_kept_whole(text):
    assert split_text(text, "run", lambda _: False) == [text]


@pytest.mark.parametrize(
    "text", ["- Ndaje.", "3. Ndaje.", "## Ndaje.", "<p>Ndaje.</p>", "**Ndaje.** 👍🏽", "(Ndaje.)"]
)
def test_decoration_is_not_given_to_the_model(text):
    assert list_sentences(text) == ["Ndaje."]


@pytest.mark.parametrize(
    "literal",
    [
        *("2.5", "38,500", "10\u202f000", "12:30", "2027-01-08", "-4", "$5", "50%", "٣٤", "COVID-19", "H5N1"),
        *("https://example.org/a_(b)?c=1", "www.example.org", "example.org/a", "a.b+c@example.org"),
        *("{name}", "{{name}}", "${x}", "{0:.2f}", "%s", "%1$s", "%(count)d", "%.2f", "@user", "&amp;"),
    ],
)
def test_a_literal_is_found_without_the_punctuation_after_it(literal):
    assert [match.text for match in find_literals(f"Raba {literal}, kandi ({literal}).")] == [literal] * 2


@given(
    strategies.lists(
        strategies.sampled_from(
            ["ab", "Cd", " ", ". ", "\n", '"', "<b>", "<br>", "🙂", "\ufffc", "7", "{x}", "(", ")", "-"]
        ),
        max_size=30,
    ).map("".join)
)
def test_the_pieces_concatenate_to_the_text(text):
    pieces = [
        piece
        if isinstance(piece, str)
        else "".join(chain(*zip_longest(piece.runs, piece.markup, fillvalue="")))
        for piece in split_text(text, "run", lambda sentence: len(sentence) > 9)
    ]
    assert "".join(pieces) == text


@pytest.mark.parametrize("text", ["gunabo, reyazigu sinare " * 150, "語" * 700, "a {long_placeholder} " * 40])
def test_a_long_sentence_is_split_without_loss(text):
    chunks = list_sentences(text, max_length=100)
    assert max(map(len, chunks)) <= 100
    assert "".join(chunks).replace(" ", "") == text.replace(" ", "")
    assert all(chunk.count("{") == chunk.count("}") for chunk in chunks)


@pytest.mark.parametrize(
    "unit", ["{", "<a ", "a@", "1,", "a.", '"', "%", "www.", "A", ". ", "\ufffca", "។", "1 111"]
)
def test_the_longest_line_is_split_in_linear_time(unit):
    start_time = time.process_time()
    list_sentences(unit * (100_000 // len(unit)))
    assert time.process_time() - start_time < 10  # quadratic time would be minutes


@pytest.mark.parametrize(
    ("runs", "run_translations", "translation", "expected"),
    [
        (
            ["the ", "red", " car"],
            ["la", "rouge", "voiture"],
            "la voiture rouge.",
            ["la voiture ", "rouge", "."],
        ),
        (["Raba ", "hano", "."], ["see", "here", "."], "Look over here.", ["Look over ", "here", "."]),
        (["Ndaje ", " ", "ubu"], ["came", "", "now"], "I came now", ["I came ", " ", "now"]),
        (["a 2", ".5 b"], ["a 2", ".5 b"], "a 2.5 b", ["a 2.5", " b"]),
        (["one ", "two", " three"], ["", "word", ""], "word", ["", "word", ""]),
    ],
)
def test_markup_is_placed_around_the_matching_words(runs, run_translations, translation, expected):
    assert project_runs(translation, runs, run_translations) == expected

"""Literals, names, case and loops, on models that have seen none of them."""

import dataclasses
import re
import shutil
from collections import Counter

import pytest
from support import TESTS, train_tiny

import fedmt
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.inference.generator import Prompt
from fedmt.inference.proxies import ProxyVocabulary

SOURCES = [source for source, _ in generate_demo_pairs("target")[:40]]
LITERALS = [
    "2.5",
    "38\u00a0500",
    "12:30",
    "{name}",
    "%s",
    "https://example.org/a?b=1",
    "a@example.org",
    "👍🏽",
    "Niyonzima",
]


def insert_text(source, text):
    return source.replace(" ", f" {text} ", 1)


@pytest.fixture(scope="module")
def translator(trained_run):
    return fedmt.load_translator(trained_run, "cpu")


@pytest.fixture(scope="module", params=["trained", "format-1", "bahdanau"])
def any_translator(request, tmp_path_factory, translator):
    directory = tmp_path_factory.mktemp("model")
    if request.param == "format-1":
        return fedmt.load_translator(shutil.copytree(TESTS / "fixtures/format-1", directory / "run"), "cpu")
    if request.param == "bahdanau":
        model = {"name": "bahdanau", "width": 16, "embedding": 16, "vocabulary": 450}
        return fedmt.load_translator(train_tiny(directory, model=model), "cpu")
    return translator


@pytest.mark.parametrize("beam", [1, 4])
def test_every_literal_is_placed_exactly_once(any_translator, beam):
    sources = [insert_text(source, literal) for source, literal in zip(SOURCES, LITERALS, strict=False)]
    results = any_translator.translate_texts(sources, beam)
    assert [result.text.count(literal) for result, literal in zip(results, LITERALS, strict=True)] == [
        1
    ] * len(LITERALS)
    assert not any("appended" in problem.value for result in results for problem in result.problems)


def test_the_model_alone_loses_the_literals(translator):
    texts = translator.translate_unconstrained([insert_text(SOURCES[0], literal) for literal in LITERALS])
    assert not any(literal in text for literal, text in zip(LITERALS, texts, strict=True))


def test_many_literals_are_kept_and_positional_placeholders_stay_in_order(translator):
    numbers = [str(number) for number in range(101, 113)]
    (text,) = translator.translate([insert_text(SOURCES[0], "%d na %s na %f na " + " na ".join(numbers))])
    assert re.findall(r"%\w", text) == ["%d", "%s", "%f"]
    assert sorted(re.findall(r"\d+", text)) == numbers


def test_every_alternative_has_the_literals(translator):
    results = translator.translate_texts(
        [insert_text(source, "2.5 na {x}") for source in SOURCES[:5]], None, 3
    )
    for result in results:
        texts = [result.text, *result.alternatives]
        assert 1 < len(set(texts)) == len(texts) <= 4
        assert all(text.count("2.5") == text.count("{x}") == 1 for text in texts)


def test_tags_keep_their_order_and_change_no_word(translator):
    tagged = [
        re.sub(r"^(\S+) (\S+)", r'<i>\1</i> <a href="x  “y”">\2</a>', source) for source in SOURCES[:10]
    ]
    for text, plain in zip(translator.translate(tagged), translator.translate(SOURCES[:10]), strict=True):
        assert re.findall(r"<.*?>", text) == ["<i>", "</i>", '<a href="x  “y”">', "</a>"]
        assert re.findall(r"\w+", re.sub(r"<.*?>", "", text)) == re.findall(r"\w+", plain)


def test_capitals_are_translated_as_normal_text(translator):
    expected = [text.upper() for text in translator.translate(SOURCES)]
    capitals = [source.upper() for source in SOURCES]
    # Capitals do not show which words are names, so a few words get another case than they had.
    assert sum(map(str.__eq__, translator.translate(capitals), expected, strict=True)) >= 0.9 * len(SOURCES)
    assert not set(map(str.upper, translator.translate_unconstrained(capitals))) & set(expected)
    (text,) = translator.translate([insert_text(SOURCES[0].upper(), "{name}")])
    assert "{name}" in text and text.replace("{name}", "").isupper()


def test_a_model_that_loops_repeats_no_ngram(tiny_run):
    generator, prompts = fedmt.load_translator(tiny_run, "cpu").generator, list(map(Prompt, SOURCES[:10]))

    def count_top_ngram(allows_loops):
        generations = generator.generate_hypotheses(prompts, 2, allows_loops=allows_loops)
        sequences = [generation.hypotheses[0].ids for generation in generations]
        ngrams = [
            (row, *ids[index : index + 4])
            for row, ids in enumerate(sequences)
            for index in range(len(ids) - 3)
        ]
        return max(Counter(ngrams).values())

    assert count_top_ngram(allows_loops=True) > 2 and count_top_ngram(allows_loops=False) == 1


def test_a_literal_without_a_position_is_appended_and_its_line_is_named(translator, monkeypatch):
    monkeypatch.setattr(ProxyVocabulary, "from_generator", lambda _: ProxyVocabulary([], []))
    warnings = []
    texts = dataclasses.replace(translator, log_warning=warnings.append).translate(
        [source := SOURCES[0].lower(), insert_text(source, "{name}")]
    )
    assert texts[1] == f"{texts[0]} {{name}}"
    assert warnings[0].startswith("line 2: ") and "appended" in warnings[0]


def test_a_result_does_not_depend_on_the_rest_of_its_batch(translator):
    sources = [*SOURCES[:4], *map(insert_text, SOURCES, LITERALS, strict=False)]
    assert translator.translate(sources) == [translator.translate([source])[0] for source in sources]

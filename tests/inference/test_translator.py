"""Translating with a finished run's model."""

import dataclasses

import pytest
from support import start_fedmt, wait_for_exit

import fedmt
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.inference.generator import MAX_INPUT_TOKENS

SOURCES = [source for source, _ in generate_demo_pairs("target")[:200]]


@pytest.fixture(scope="module")
def translator(trained_run):
    return fedmt.load_translator(trained_run, "cpu")


def test_output_lines_align_with_input_lines(translator):
    first_output, second_output = (translator.translate([source])[0] for source in SOURCES[:2])
    translations = translator.translate([SOURCES[0], "", "  \t", SOURCES[1], "日本語 </s> <pad>\u2028x"])
    assert first_output != second_output and len(translations) == 5
    assert translations[:4] == [first_output, "", "", second_output]
    assert len(translations[4].splitlines()) == 1
    assert translator.translate([]) == []


def test_a_paragraph_is_translated_sentence_by_sentence(translator):
    assert translator.translate([" ".join(SOURCES[:5])]) == [" ".join(translator.translate(SOURCES[:5]))]


def test_a_long_sentence_is_split_within_the_token_limit(translator):
    (translation,) = translator.translate_texts(["gunabo, reyazigu sinare " * 150], beam=1)
    chunks = [sentence.source for sentence in translation.sentences]
    assert (
        len(chunks) > 1 and max(map(len, translator.generator.tokenizer.encode(chunks))) <= MAX_INPUT_TOKENS
    )


def test_truncated_translation_is_reported_with_its_line_number(translator, monkeypatch):
    warnings = []
    recording_translator = dataclasses.replace(translator, log_warning=warnings.append)
    monkeypatch.setattr("fedmt.inference.beam_search.compute_length_limit", lambda _: 2)
    monkeypatch.setattr("fedmt.inference.translator._LINES_PER_BLOCK", 2)
    assert len(recording_translator.translate(["", SOURCES[0], "", "", SOURCES[1]])) == 5
    assert [warning.partition(":")[0] for warning in warnings] == ["line 2", "line 5"]
    assert "length limit" in warnings[0]


def test_piped_input_is_translated_line_by_line(trained_run, translator):
    process = start_fedmt("translate", trained_run.path)
    for source in SOURCES[:2]:
        print(source, file=process.stdin, flush=True)
        assert process.stdout.readline() == translator.translate([source])[0] + "\n"
    assert wait_for_exit(process).returncode == 0

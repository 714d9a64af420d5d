"""BLEU and spBLEU."""

import io
import json

import pytest
import sentencepiece
from sacrebleu.metrics import BLEU
from support import TINY

import fedmt
from fedmt import FedmtError
from fedmt.cli.main import main
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.inference.scoring import Scorer

REFERENCES = [reference for _, reference in generate_demo_pairs("target")[:200]]


def test_spbleu_equals_bleu_on_the_subword_tokens_of_the_specified_model(trained_run, tmp_path, capsys):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(REFERENCES), model_writer=model, vocab_size=80, minloglevel=2
    )
    (tmp_path / "spbleu.model").write_bytes(model.getvalue())
    sources, _, references = map(str, trained_run.test_files)
    options = ["--spbleu", "flores200", "--spbleu-model", str(tmp_path / "spbleu.model"), "--json"]
    assert (
        main(["evaluate", str(trained_run.path), "--source", sources, "--translation", references, *options])
        == 0
    )

    scores, processor = (
        json.loads(capsys.readouterr().out),
        sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()),
    )
    _, *sides = (
        [" ".join(processor.encode(line, out_type=str)) for line in side]
        for side in trained_run.read_test_lines()
    )
    assert scores["spbleu"] == pytest.approx(BLEU(tokenize="none").corpus_score(sides[0], sides[1:]).score)
    assert scores["spbleu"] != scores["bleu"] and "tok:flores200-" in scores["spbleu_signature"]


def test_unavailable_spbleu_model_fails_before_training(tmp_path, monkeypatch):
    def raise_connection_error(*_):
        raise ConnectionError

    monkeypatch.setattr("pooch.retrieve", raise_connection_error)
    (tmp_path / "empty").touch()
    for overrides, message in (
        ([], r"set scoring\.spbleu_model to the file's path"),
        ([f"scoring.spbleu_model={tmp_path}/empty"], "not a SentencePiece model"),
    ):
        with pytest.raises(FedmtError, match=message):
            fedmt.train(TINY, ["scoring.spbleu=flores101", *overrides], out=tmp_path / "run")
        assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("reference", "tokenizer"),
    [
        ("孩子们今天在学校读书。", "zh"),
        ("子どもたちは今日学校で本を読みます。", "char"),
        ("เด็กอ่านหนังสือที่โรงเรียน", "char"),
        ("ក្មេងអានសៀវភៅនៅសាលា", "char"),
        ("ကလေးများစာဖတ်သည်", "char"),
        ("ཕྲུ་གུ་དེབ་ཀློག་གི་འདུག", "char"),
        ("The sign on the school door says 学校 in red.", "13a"),
    ],
)
def test_bleu_of_a_perfect_output_is_100_in_any_script(reference, tokenizer):
    scores = Scorer([reference]).compute_scores([reference])
    assert scores.bleu == pytest.approx(100) and f"tok:{tokenizer}|" in scores.bleu_signature

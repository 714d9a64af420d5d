"""A run's test scores, reproduced by `sacrebleu`, `fedmt translate` and `fedmt evaluate`."""

import json
import subprocess
import sys

import pytest
from support import (
    run_fedmt,
)

import fedmt
from fedmt.cli.main import main


def test_the_sacrebleu_command_gives_the_same_scores(trained_run):
    _, hypothesis_file, reference_file = trained_run.test_files
    options = ["-m", "bleu", "chrf", "--chrf-word-order", "2", "-w", "6"]
    stdout = subprocess.check_output(
        [sys.executable, "-m", "sacrebleu", reference_file, "-i", hypothesis_file, *options]
    )
    (bleu, chrf), expected = json.loads(stdout), trained_run.result.test
    assert (bleu["score"], chrf["score"]) == pytest.approx((expected.bleu, expected.chrf), abs=1e-5)
    assert (bleu["signature"], chrf["signature"]) == (expected.bleu_signature, expected.chrf_signature)


def test_translate_and_evaluate_reproduce_the_runs_test_results(trained_run, tmp_path, capsys):
    source_file, hypothesis_file, reference_file = trained_run.test_files
    process = run_fedmt("translate", trained_run.path, text="\n" + source_file.read_text())
    assert process.stdout == "\n" + hypothesis_file.read_text()

    (tmp_path / "test.tsv").write_text(
        "".join(f"{source}\t{reference}\n" for source, _, reference in trained_run.sample_translations(99))
    )
    assert main(["evaluate", str(trained_run.path), str(tmp_path / "test.tsv"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == trained_run.result.test.model_dump()
    file_options = ["--source", str(source_file), "--translation", str(reference_file)]
    assert main(["evaluate", str(trained_run.path), *file_options]) == 0
    assert f"chrF++ {trained_run.result.test.chrf:5.1f}" in capsys.readouterr().out


def test_evaluate_logs_the_dropped_pairs(tiny_run, tmp_path, caplog):
    (tmp_path / "test.tsv").write_text("Gunabo sinare.\tThe farmer helps.\nGuremu.\t\nGunisi.\tThe sailor.\n")
    assert fedmt.evaluate(tiny_run, tmp_path / "test.tsv").sentences == 2
    assert "excluded from the scores: empty side: 1" in caplog.text

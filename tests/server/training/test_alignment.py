"""Training on corpora whose sides are shifted or swapped."""

import pytest
from support import TINY

import fedmt
from fedmt.cli.main import main
from fedmt.corpus.demo import generate_demo_pairs

SOURCES, ENGLISH = map(list, zip(*generate_demo_pairs("sibling")[:400], strict=True))
CORPORA = {
    "shifted": (SOURCES, ENGLISH[1:]),
    "shifted-second-half": (SOURCES, ENGLISH[:200] + ENGLISH[201:]),
    "swapped": (ENGLISH, SOURCES),
}


def write_corpus(directory, name):
    rows = [("qaa", "eng"), *zip(*CORPORA[name], strict=False)]
    (file := directory / f"{name}.tsv").write_text(
        "".join(f"{source}\t{english}\n" for source, english in rows)
    )
    return file


@pytest.mark.parametrize("name", CORPORA)
@pytest.mark.parametrize("setting", ["clients.target.files", "valid", "test"])
def test_training_rejects_a_misaligned_target_or_held_out_set(setting, name, tmp_path):
    with pytest.raises(
        fedmt.FedmtError, match=rf"{name}\.tsv: lines \d+ to \d+ seem .*check_alignment: false"
    ):
        fedmt.train(TINY, [f"{setting}={write_corpus(tmp_path, name)}"], out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_compare_deploy_and_evaluate_reject_a_misaligned_corpus(tiny_run, tmp_path, capsys):
    file = write_corpus(tmp_path, "shifted")
    for arguments in (
        [
            "compare",
            "demo",
            f"clients.target.files={file}",
            "budget.batches=10",
            "--out",
            tmp_path / "comparison",
        ],
        ["deploy", "create", "demo", f"test={file}", "--host", "localhost", "--out", tmp_path / "deployment"],
        ["evaluate", tiny_run.path, file],
    ):
        assert main(list(map(str, arguments))) == 1
        assert "would fit better one row lower" in capsys.readouterr().err


def test_check_alignment_false_skips_the_check(tmp_path):
    file = write_corpus(tmp_path, "shifted")
    overrides = [f"clients.target.files={file}", "clients.target.check_alignment=false", "budget.batches=6"]
    run = fedmt.train(TINY, overrides, out=tmp_path / "run")
    assert main(["evaluate", str(run.path), str(file), "--no-check-alignment", "--beam", "1"]) == 0


def test_a_misaligned_helper_is_named_in_the_terminal_and_the_report(tmp_path, caplog):
    helper = (
        f"clients.cousin={{language: qac, files: {write_corpus(tmp_path, 'shifted')}, columns: [qaa, eng]}}"
    )
    run = fedmt.train(TINY, [helper, "budget.batches=6"], out=tmp_path / "run")
    for text in caplog.text, run.report_file.read_text():
        assert "cousin may be misaligned: shifted.tsv: lines 3 to 400 seem misaligned" in text
        assert text.count("may be misaligned") == 1

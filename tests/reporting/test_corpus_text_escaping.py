"""Corpus text is never interpreted as markup."""

from support import (
    write_config,
)

from fedmt.cli.main import main


def test_corpus_text_is_escaped_in_the_report_and_the_terminal(tmp_path, capsys):
    markup = "<script>alert(1)</script> [/bold]"
    (tmp_path / "test.tsv").write_text(f"Gunabo {markup}\tThe farmer {markup}\n")
    assert main(["train", str(write_config(tmp_path, test="test.tsv")), "--out", str(tmp_path / "run")]) == 0
    assert markup in capsys.readouterr().out
    report = (tmp_path / "run/report.html").read_text()
    assert "&lt;script&gt;" in report and "<script" not in report

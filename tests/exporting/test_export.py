"""Exports of the default model, and their model cards."""

from html import escape

import pytest
from markdown_it import MarkdownIt
from support import TINY, collect_complete_translations, translate_with_model_card

import fedmt
from fedmt import FedmtError
from fedmt.cli.main import main


@pytest.mark.parametrize("format", ["transformers", "ctranslate2"])
def test_export_reproduces_greedy_translations(format, trained_run, tmp_path):
    expected = collect_complete_translations(trained_run)
    assert len(set(expected.values())) > 5
    assert main(["export", str(trained_run.path), str(tmp_path / "export"), "--format", format]) == 0
    unnormalized_inputs = [f" {source.replace(' ', '  ')}\u200b" for source in expected]
    assert (
        translate_with_model_card(tmp_path / "export", [*expected, *unnormalized_inputs])
        == [*expected.values()] * 2
    )
    card = (tmp_path / "export/README.md").read_text()
    assert f"| chrF++ | {trained_run.result.test.chrf:.1f} |" in card and "invented languages" in card
    with pytest.raises(FedmtError, match="already exists"):
        fedmt.export(trained_run, tmp_path / "export")


def test_model_card_escapes_user_text(tmp_path):
    language = "a|b <b>c</b> [d](http://e.example) `f` *g*\n# h"
    clients = TINY["clients"] | {"_cousin_": TINY["clients"]["cousin"] | {"language": language}}
    run = fedmt.train(TINY | {"clients": clients}, ["budget.batches=6"], out=tmp_path / "run")
    fedmt.export(run, tmp_path / "export")
    html = MarkdownIt().enable("table").render((tmp_path / "export/README.md").read_text())
    assert f"<td>_cousin_</td>\n<td>{escape(language.replace('\n', ' '))}</td>" in html

"""The HTML reports, in a browser."""

import json

import pytest
from support import TINY, write_config

import fedmt
from fedmt.corpus.demo import generate_demo_pairs

HTML_INJECTION = "=<img src=x onerror=alert(1)>_%"


@pytest.fixture
def comparison(tmp_path):
    """With a diverging strategy, and HTML in a strategy label and in the test set."""
    pairs = [
        (f"Gunabo {HTML_INJECTION}", f"The farmer {HTML_INJECTION}"),
        *generate_demo_pairs("target")[:11],
    ]
    (tmp_path / "test.tsv").write_text("".join(f"{source}\t{reference}\n" for source, reference in pairs))
    write_config(tmp_path, test="test.tsv", hardware={"device": "cpu"})
    strategies = {
        "meritfed": [],
        HTML_INJECTION: ["strategy.name=pooled"],
        "diverging": ["strategy.optimizer={name: sgd, lr: 1e30}"],
    }
    (tmp_path / "comparison.yaml").write_text(json.dumps({"base": "tiny.yaml", "strategies": strategies}))
    return fedmt.compare(tmp_path / "comparison.yaml", seeds=1, out=tmp_path / "comparison")


def test_reports_load_offline_and_escape_html(browser, comparison, tmp_path):
    tuned_run = fedmt.train(
        TINY,
        ["strategy={name: fedavg-optuna, rounds: 4, weighting: {every: 1, trials: 4}}"],
        out=tmp_path / "run",
    )
    expected_figures = {
        comparison.report_file: "Learning by seconds",
        comparison.path / "runs/meritfed_seed-0/report.html": "Each client's weight during training",
        tuned_run.report_file: "Optuna's trials",
    }
    for report_file, figure_title in expected_figures.items():
        browser.get(report_file.as_uri())
        image_widths = browser.execute_script(
            "return Object.fromEntries([...document.images].map(i => [i.alt, i.naturalWidth]))"
        )
        assert figure_title in image_widths and min(image_widths.values()) > 300
        assert len(browser.find_elements("css selector", "a[download$='.svg']")) == len(image_widths)
        assert not browser.execute_script("return performance.getEntriesByType('resource')")
        assert (HTML_INJECTION in browser.find_element("tag name", "body").text) == (
            report_file != tuned_run.report_file
        )
        assert not browser.get_log("browser")

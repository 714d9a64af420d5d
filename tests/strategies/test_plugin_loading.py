"""Loading a plug-in by its import path or its entry point."""

import sys

from support import ROOT, run_fedmt, train_tiny, write_config

import fedmt


def test_the_documented_plugin_runs_from_outside_the_package(tmp_path):
    example = (ROOT / "examples/plugin/best_alone.py").read_text()
    assert len(example.splitlines()) < 30
    assert example in (ROOT / "docs/strategies.md").read_text()
    arguments = [
        "train",
        write_config(tmp_path),
        "strategy.name=best_alone:WinnerTakesAll",
        "--out",
        tmp_path / "run",
    ]
    assert "--allow-code" in run_fedmt(*arguments).stderr
    assert run_fedmt(*arguments, "--allow-code").returncode == 0
    assert sorted(fedmt.open_run(tmp_path / "run").result.last_weights.values()) == [0, 0, 1]
    # config.yaml names a plug-in that this process cannot import, so loading the run must not import it.
    assert fedmt.load_translator(tmp_path / "run").translate(["Gunabo."])[0]


def test_an_installed_plugin_is_loaded_by_its_entry_point(tmp_path, monkeypatch):
    (dist_info := tmp_path / "alone-1.0.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: alone\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text("[fedmt.weightings]\nbest-alone = best_alone:BestAlone\n")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path), str(ROOT / "examples/plugin")])
    run = train_tiny(tmp_path, strategy={"name": "fedavg", "weighting": "best-alone"})
    assert sorted(run.result.last_weights.values()) == [0, 0, 1]

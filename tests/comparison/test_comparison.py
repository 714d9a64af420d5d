"""`fedmt compare` end to end: its runs, its tables, and resuming."""

import csv
import json
import shutil
import signal

import pytest
from markdown_it import MarkdownIt
from support import (
    list_differences,
    read_outcome,
    run_fedmt,
    start_fedmt,
    wait_for_exit,
    wait_until,
    write_config,
)

import fedmt
from fedmt.cli.main import main
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.storage.run_directory import RunDirectory

HTML_INJECTION = "=<img src=x onerror=alert(1)>_%"
MARKUP_LABEL = "[a]|b ~c~ $d$ :e: www.f.example\n\n# g--h"


@pytest.fixture(scope="module")
def partly_failed_comparison(tmp_path_factory):
    """Returns the directory, arguments and process. One strategy diverges, and the inputs contain HTML."""
    directory = tmp_path_factory.mktemp("compare")
    pairs = [
        (f"Gunabo {HTML_INJECTION}", f"The farmer {HTML_INJECTION}"),
        *generate_demo_pairs("target")[:11],
    ]
    (directory / "test.tsv").write_text("".join(f"{source}\t{reference}\n" for source, reference in pairs))
    write_config(directory, test="test.tsv", budget={"batches": 100}, hardware={"device": "cpu"})
    settings = {
        "base": "tiny.yaml",
        "strategies": {
            "meritfed": [],
            HTML_INJECTION: ["strategy.name=pooled"],
            "diverging": ["strategy.optimizer={name: sgd, lr: 1e30}"],
        },
    }
    (directory / "comparison.yaml").write_text(json.dumps(settings))
    arguments = ["compare", directory / "comparison.yaml", "--seeds", 2, "--out", directory / "comparison"]
    return directory / "comparison", arguments, run_fedmt(*arguments)


def test_a_failed_run_is_isolated_and_the_tables_match_the_other_runs(partly_failed_comparison):
    output_directory, _, process = partly_failed_comparison
    assert (
        process.returncode == 1
        and "2 of the 6 runs failed" in process.stderr
        and "diverged" in process.stderr
    )
    rows = {
        row["strategy"]: row for row in json.loads((output_directory / "results.json").read_text())["rows"]
    }
    runs = [fedmt.open_run(output_directory / f"runs/meritfed_seed-{seed}") for seed in (0, 1)]
    scores = [run.result.test.chrf for run in runs]
    meritfed_row, baseline_row = rows["meritfed"], rows[HTML_INJECTION]
    assert meritfed_row["chrf"] == {
        "seeds": scores,
        "mean": pytest.approx(sum(scores) / 2),
        "sd": pytest.approx(abs(scores[0] - scores[1]) / 2**0.5),
    }
    assert (meritfed_row["against"], baseline_row["verdict"]) == (HTML_INJECTION, "best baseline")
    assert meritfed_row["difference"] == pytest.approx(
        meritfed_row["chrf"]["mean"] - baseline_row["chrf"]["mean"]
    )
    assert (meritfed_row["verdict"] == "not significant") == (meritfed_row["p"] >= 0.05) and meritfed_row[
        "verdict"
    ] in process.stdout
    assert meritfed_row["goal"] == pytest.approx(0.9 * baseline_row["valid_chrf"]["mean"])
    assert len({(run / "vocabulary.json").read_text() for run in (output_directory / "runs").iterdir()}) == 1


def test_strategy_labels_are_escaped_in_every_table(partly_failed_comparison):
    output_directory = partly_failed_comparison[0]
    with (output_directory / "results.csv").open() as file:
        assert {row["strategy"] for row in csv.DictReader(file)} == {"meritfed", f"'{HTML_INJECTION}"}
    assert r"\<img" in (output_directory / "results.md").read_text()
    assert (
        r"\_\%" in (output_directory / "results.tex").read_text()
        and r"$\pm$" in (output_directory / "results.tex").read_text()
    )


@pytest.fixture(scope="module")
def sweep_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweep")
    write_config(directory, budget={"batches": 6}, validation={"times": 1})
    settings = {"base": "tiny.yaml", "seeds": 1, "strategies": {MARKUP_LABEL: ["strategy.name=pooled"]}}
    (directory / "comparison.yaml").write_text(
        json.dumps(settings | {"sweep": {"filters.max_words": [7, 256]}})
    )
    return fedmt.compare(directory / "comparison.yaml", out=directory / "comparison").path


def test_swept_filters_share_one_validation_and_test_set(sweep_directory):
    runs = [fedmt.open_run(path) for path in (sweep_directory / "runs").iterdir()]
    assert len({run.read_metadata().clients["target"].pairs for run in runs}) == 2
    for name in "valid.src", "valid.ref", "test.src", "test.ref":
        assert len({(run.path / name).read_text() for run in runs}) == 1


def test_markdown_and_latex_tables_show_names_literally(sweep_directory):
    html = (
        MarkdownIt().enable(["table", "strikethrough"]).render((sweep_directory / "results.md").read_text())
    )
    assert html.count(f"{' '.join(MARKUP_LABEL.split())}</td>") == 2
    assert r"\$d\$ \:e: www\.f" in (sweep_directory / "results.md").read_text()
    expected = r"{[}a{]}\textbar{}b \textasciitilde{}c\textasciitilde{} \$d\$ :e: www.f.example \# g-{}-h"
    assert (sweep_directory / "results.tex").read_text().count(f" & {expected} & ") == 2


def test_a_moved_comparison_resumes(sweep_directory, tmp_path):
    moved_directory = shutil.copytree(sweep_directory, tmp_path / "copy")
    assert not [
        file for file in moved_directory.rglob("*.yaml") if str(sweep_directory.parent) in file.read_text()
    ]
    (result_file := next((moved_directory / "runs").iterdir()) / "result.json").unlink()
    assert not fedmt.compare(sweep_directory.parent / "comparison.yaml", out=moved_directory).unfinished
    assert result_file.exists()


def test_a_comparison_run_equals_a_standalone_run(partly_failed_comparison, tmp_path):
    output_directory = partly_failed_comparison[0]
    standalone_run = fedmt.train(
        output_directory.parent / "tiny.yaml", ["seed=1", "hardware.threads=1"], out=tmp_path / "run"
    )
    assert not list_differences(
        read_outcome(standalone_run.path), read_outcome(output_directory / "runs/meritfed_seed-1")
    )


def test_resuming_with_changed_settings_is_rejected(partly_failed_comparison, capsys):
    assert main([*map(str, partly_failed_comparison[1]), "budget.batches=90"]) == 1
    assert "budget.batches: was 100, now 90" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_resumes_from_its_checkpoint(signal_number, tmp_path):
    output_directory, config_file = (
        tmp_path / "comparison",
        write_config(tmp_path, budget={"batches": 600}, validation={"times": 10}),
    )
    arguments = [
        "compare",
        config_file,
        "--strategies",
        "target-only",
        "--seeds",
        1,
        "--sweep",
        "strategy.shots=10,100",
        "--jobs",
        1,
        "--out",
        output_directory,
    ]
    first_run, second_run = (
        RunDirectory(output_directory / f"runs/target-only_shots-{shots}_seed-0") for shots in (10, 100)
    )
    process = start_fedmt(*arguments)
    wait_until(second_run.model_file.exists)
    process.send_signal(signal_number)
    assert wait_for_exit(process).returncode in (130, -9)
    wait_until(
        lambda: "saved at round" in (output_directory / f"logs/{second_run.path.name}.log").read_text()
    )
    first_result = first_run.result
    assert (
        run_fedmt("report", output_directory).returncode == 0
        and "not finished" in (output_directory / "report.html").read_text()
    )

    assert "1 of 2 runs to train" in run_fedmt(*arguments).stderr

    uninterrupted_run = fedmt.train(second_run.config_file, out=tmp_path / "uninterrupted")
    assert first_run.result == first_result and not list_differences(
        read_outcome(uninterrupted_run.path), read_outcome(second_run.path)
    )
    assert "Test chrF++ by target pairs (k)" in (output_directory / "report.html").read_text()

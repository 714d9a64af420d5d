"""What a release stored opens and resumes in every later one. Never regenerate these fixtures."""

import copy
import json
import re
import shutil

import pytest
import torch
import yaml
from safetensors import safe_open
from safetensors.torch import save_file
from support import TESTS, TINY, find_last_checkpoint, list_differences, read_outcome

import fedmt
from fedmt.cli.main import main
from fedmt.clients.privacy_accountant import PrivacyAccountant
from fedmt.core.migrations import FORMAT, migrate_document
from fedmt.corpus.cleaning import compute_sentence_hashes
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.deployment.directories import SiteDirectory
from fedmt.models.flat_parameters import FlatParameters
from fedmt.server.training.checkpoints import load_checkpoint, save_checkpoint
from fedmt.strategies.stage import Strategy

FIXTURES = TESTS / "fixtures"
STRATEGIES = [json.loads(line) for line in (FIXTURES / "format-1-strategies.jsonl").read_text().splitlines()]
# Between a resumed run's validation loss and release 0.1.0's. Other CPUs and kernels round differently.
LOSS_TOLERANCE = 0.002


@pytest.fixture
def copy_fixture(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / name)


def test_a_finished_run_translates_as_it_did_and_can_be_extended(copy_fixture):
    run = fedmt.open_run(copy_fixture("format-1"))
    sources, hypotheses, _ = run.read_test_lines()
    stored_metrics = run.metrics()
    assert fedmt.load_translator(run, "cpu").translate_unconstrained(sources) == hypotheses
    assert run.result.valid_chrf == max(row.valid_chrf for row in stored_metrics)

    extended = fedmt.train(run.config_file, ["budget.batches=660"], out=run.path, resume=True)
    assert extended.metrics()[: len(stored_metrics)] == stored_metrics
    assert extended.metrics()[-1].round > stored_metrics[-1].round


@pytest.mark.parametrize(
    ("name", "released_loss"),
    [("format-1-stopped", 3.23827), ("format-1-continued", 6.00442), ("format-2-stopped", 4.34093)],
)
def test_a_stopped_run_resumes_to_the_releases_result(name, released_loss, copy_fixture):
    run = fedmt.open_run(copy_fixture(name))
    stored_metrics = run.metrics()
    finished = fedmt.train(run.config_file, resume=True)
    assert finished.path == run.path and finished.metrics()[: len(stored_metrics)] == stored_metrics
    assert finished.result.valid_loss == pytest.approx(released_loss, abs=LOSS_TOLERANCE)
    assert json.loads(finished.metadata_file.read_text())["format"] == FORMAT


def test_a_checkpoints_weighting_and_optimizer_state_are_migrated():
    state = load_checkpoint(FIXTURES / "format-1-stopped/checkpoints", "cpu", pytest.fail)
    weighting_state = state.progress.stage.weighting_state
    assert weighting_state.keys() == {
        "mean_weight_gradients",
        "gradient_mean",
        "gradient_variance",
        "weights",
    }
    assert state.optimizer_state.keys() == {"first_moment", "second_moment", "validation_gradient_ema"}
    assert state.progress.model_fields_set == type(state.progress).model_fields.keys()


@pytest.mark.parametrize("name", ["format-1", "format-1-continued"])
def test_the_models_keep_format_ones_parameter_order(name):
    """Format 1 stored no layout. A model whose order changes needs a migration that supplies the old one."""
    run = fedmt.open_run(FIXTURES / name)
    best = load_checkpoint(run.checkpoint_directory, "cpu", pytest.fail).best_parameters
    assert torch.equal(FlatParameters(fedmt.load_translator(run, "cpu").generator.model).copy_values(), best)


def test_a_stored_muon_that_ran_as_adam_is_migrated():
    optimizer = fedmt.open_run(FIXTURES / "format-1-continued").config.strategy["optimizer"]
    assert (optimizer["name"], optimizer["base_lr"]) == ("adam", 0.003)


def test_a_moved_comparison_reports_and_resumes(copy_fixture):
    directory = copy_fixture("format-1-comparison")
    stored_result = (directory / "runs/pooled_seed-0/result.json").read_bytes()
    assert "meritfed_seed-0: not finished" in fedmt.report(directory).read_text()
    comparison = fedmt.compare(
        FIXTURES / "format-1-comparison.yaml", strategies=["pooled", "meritfed"], seeds=1, out=directory
    )
    assert not comparison.unfinished and len(comparison.rows) == 2
    assert (directory / "runs/pooled_seed-0/result.json").read_bytes() == stored_result
    assert "starts from the beginning" not in (directory / "logs/meritfed_seed-0.log").read_text()
    resumed = fedmt.open_run(directory / "runs/meritfed_seed-0")
    assert resumed.result.valid_loss == pytest.approx(3.10775, abs=LOSS_TOLERANCE)


def test_a_deployment_opens_with_its_progress_and_privacy_budget(copy_fixture, capsys):
    directory = copy_fixture("format-1-deployment")
    main(["deploy", "status", str(directory / "server")])
    assert "48 of 96 batches" in capsys.readouterr().out
    site = SiteDirectory(directory / "sites/sibling")
    PrivacyAccountant(site.accountant_file, site.settings.privacy).record_release()
    assert json.loads(site.accountant_file.read_text()) == {"format": FORMAT, "release_counts": {"0.001": 7}}


@pytest.mark.parametrize("stored", STRATEGIES, ids=lambda stored: stored["name"])
def test_a_stored_strategy_takes_no_setting_from_a_later_default(stored):
    """A new setting needs a migration, which gives stored runs the value that they ran with."""
    assert Strategy.model_validate(stored).model_dump(mode="json") == stored


def test_a_migration_does_not_modify_its_input():
    config = yaml.safe_load((FIXTURES / "format-1-continued/config.yaml").read_text())
    original = copy.deepcopy(config)
    assert migrate_document("run_config", config, 1) != original == config


def test_every_stored_document_has_the_current_format(tiny_run):
    documents = [yaml.safe_load(tiny_run.config_file.read_text())]
    documents += [json.loads(file.read_text()) for file in (tiny_run.metadata_file, tiny_run.result_file)]
    documents += map(json.loads, tiny_run.metrics_file.read_text().splitlines())
    with safe_open(find_last_checkpoint(tiny_run.path), "pt") as checkpoint:
        documents.append(checkpoint.metadata())
    assert {int(document["format"]) for document in documents} == {FORMAT}


@pytest.mark.parametrize("name", ["run.json", "config.yaml", "result.json", "metrics.jsonl", "checkpoint"])
def test_a_newer_format_is_reported_and_left_untouched(name, tiny_run, tmp_path):
    directory = shutil.copytree(tiny_run.path, tmp_path / "run")
    if name == "checkpoint":
        save_file({"unknown": torch.ones(1)}, find_last_checkpoint(directory), {"format": str(FORMAT + 1)})
    else:
        text = (directory / name).read_text()
        (directory / name).write_text(re.sub(rf'(format"?: ?){FORMAT}', rf"\g<1>{FORMAT + 1}", text))
    files = {file: file.read_bytes() for file in directory.rglob("*.*") if file.name != "report.html"}
    with pytest.raises(fedmt.FedmtError, match=rf"has format {FORMAT + 1}.*upgrade fedmt"):
        fedmt.train(TINY, out=directory, resume=True)
    assert {file: file.read_bytes() for file in directory.rglob("*.*") if file.name != "report.html"} == files


def test_a_checkpoint_in_another_parameter_order_resumes_identically(tiny_run, tmp_path):
    original, reordered = (
        shutil.copytree(tiny_run.path, tmp_path / name) for name in ("original", "reordered")
    )
    state = load_checkpoint(reordered / "checkpoints", "cpu", pytest.fail)
    parameters = state.parameters.clone()
    state.adopt_layout(state.progress.parameter_layout[::-1])
    assert not torch.equal(state.parameters, parameters)
    save_checkpoint(state, reordered / "checkpoints")
    for directory in original, reordered:
        fedmt.train(TINY, ["budget.batches=90"], out=directory, resume=True)
    assert not list_differences(read_outcome(original), read_outcome(reordered))
    with pytest.raises(fedmt.FedmtError, match="does not match the model in the parameter"):
        state.adopt_layout(state.progress.parameter_layout[1:])


def test_a_run_whose_pairs_are_now_read_differently_resumes_once_and_keeps_its_sets(
    copy_fixture, tmp_path, caplog
):
    run = fedmt.open_run(copy_fixture("format-1-stopped"))
    (corpus_file := tmp_path / "target.tsv").write_text(
        "".join(f"{source}\t{translation}\n" for source, translation in generate_demo_pairs("target")[50:])
    )
    override, stored_references = (
        f"clients.target={{language: qaa, files: {corpus_file}}}",
        run.test_files[2].read_text(),
    )
    finished = fedmt.train(run.config_file, [override], resume=True)
    assert "now yield other pairs" in caplog.text and "client target: was" in caplog.text
    assert finished.result.test.sentences == 12 and run.test_files[2].read_text() == stored_references

    fedmt.train(run.config_file, ["budget.batches=630"], resume=True)
    corpus_file.write_text(corpus_file.read_text() + "Gunabo sinare zo.\tOne more pair.\n")
    with pytest.raises(fedmt.FedmtError, match="cannot resume with other data"):
        fedmt.train(run.config_file, ["budget.batches=660"], resume=True)


def test_a_stored_set_with_escapes_still_excludes_its_sentences_from_training():
    assert compute_sentence_hashes([("Ng&apos;ombe", "A cow")]) == compute_sentence_hashes(
        [("Ng'ombe", "A cow")]
    )


def test_a_comparison_whose_pairs_are_now_read_differently_resumes_but_starts_no_run(copy_fixture):
    directory, messages = copy_fixture("format-1-comparison"), []
    options = {"strategies": ["pooled", "meritfed"], "out": directory, "notice": messages.append}
    arguments = FIXTURES / "format-1-comparison.yaml", ["clients.sibling.max_pairs=99"]
    with pytest.raises(fedmt.FedmtError, match="other data"):
        fedmt.compare(*arguments, seeds=2, **options)
    assert not fedmt.compare(*arguments, seeds=1, **options).unfinished
    assert "client sibling: was" in messages[0]

"""Runs that continue from another run: their held-out sets, and moving their directories."""

import shutil

import pytest
from safetensors.torch import load_file, save_file
from support import TINY

import fedmt
from fedmt.corpus.demo import generate_demo_pairs

PAIRS = generate_demo_pairs("sibling")


def write_pairs(file, pairs):
    file.write_text("".join(f"{source}\t{english}\n" for source, english in pairs))


def train_in_project(project, name, *overrides):
    return fedmt.train(build_config(project), overrides, out=project / name)


def build_config(project):
    clients = {"qaa": "demo:target", "qab": str(project / "helper.tsv")}
    return TINY | {"clients": clients, "budget": {"batches": 10}, "validation": {"times": 1}}


def read_held_out_sources(run):
    return {
        line for name in ("valid", "test") for line in (run.path / f"{name}.src").read_text().splitlines()
    }


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDMT_CACHE", str(tmp_path / "cache"))
    (directory := tmp_path / "project").mkdir()
    write_pairs(directory / "helper.tsv", PAIRS[:200])
    train_in_project(directory, "first")
    return directory


def test_a_new_target_without_unseen_pairs_requires_explicit_held_out_sets(project):
    with pytest.raises(fedmt.FedmtError, match="set `valid` and `test`"):
        train_in_project(project, "second", f"model={project / 'first'}", "target=qab")
    assert not (project / "second").exists()


def test_held_out_sets_are_sampled_only_from_pairs_that_no_ancestor_trained_on(project):
    write_pairs(project / "helper.tsv", PAIRS[200:400])
    train_in_project(project, "second", f"model={project / 'first'}")
    write_pairs(project / "helper.tsv", PAIRS[:600])
    third = train_in_project(project, "third", f"model={project / 'second'}", "target=qab")
    held_out = read_held_out_sources(third)
    assert len(held_out) == 24 and held_out.isdisjoint(source for source, _ in PAIRS[:400])


def test_unknown_ancestor_data_is_an_error(project, tmp_path):
    write_pairs(project / "helper.tsv", PAIRS[100:600])
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(fedmt.FedmtError, match=r"client 'qab' .* has changed: set `valid` and `test`"):
        train_in_project(project, "second", f"model={project / 'first'}", "target=qab")


@pytest.mark.parametrize("with_corpora", [True, False])
def test_a_moved_run_resumes_without_its_parent(with_corpora, project, tmp_path):
    second = train_in_project(project, "second", f"model={project / 'first'}")
    references = second.read_test_lines()[2]
    shutil.rmtree(project / "first")
    (tmp_path / "other").mkdir()
    if with_corpora:
        moved = project.rename(tmp_path / "other/project") / "second"
    else:
        moved = second.path.rename(tmp_path / "other/second")
    extended = fedmt.train(moved / "config.yaml", ["budget.batches=20"], resume=True)
    assert extended.path == moved and extended.result.batches > 10
    assert extended.read_test_lines()[2] == references


def test_a_run_without_local_corpora_stores_no_absolute_path(tiny_run, tmp_path):
    run = fedmt.train(TINY, [f"model={tiny_run.path}", "budget.batches=10"], out=tmp_path / "run")
    assert ": /" not in run.config_file.read_text()
    assert run.config.model.start == str(tiny_run.path)


@pytest.mark.parametrize(
    ("name", "transform", "message"),
    [
        ("encoder.layers.0.fc1.weight", None, "missing tensor encoder.layers.0.fc1.weight"),
        ("encoder.layers.0.fc1.weight", lambda value: value[:1], r"has shape \[1, 16\], expected \[32, 16\]"),
        ("encoder.layer_norm.bias", lambda value: value[:1], r"has shape \[1\], expected \[16\]"),
        ("shared.weight", lambda value: value[:-5], "expected"),
    ],
)
def test_an_incomplete_model_file_is_rejected_everywhere(name, transform, message, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run.path, tmp_path / "run")
    tensors = {key: value.clone() for key, value in load_file(run / "model.safetensors").items()}
    value = tensors.pop(name)
    save_file(tensors | ({name: transform(value)} if transform else {}), run / "model.safetensors")
    for load_model in (
        lambda: fedmt.load_translator(run),
        lambda: fedmt.export(run, tmp_path / "export"),
        lambda: fedmt.train(TINY, [f"model={run}"], out=tmp_path / "continued"),
    ):
        with pytest.raises(fedmt.FedmtError, match=message):
            load_model()


def test_a_continued_run_adds_a_language_and_keeps_the_parents_held_out_sets(trained_run, tmp_path):
    overrides = [
        f"model.name={trained_run.path}",
        "clients.unrelated={language: qad, files: 'demo:unrelated'}",
        "split.seed=5",
    ]
    run = fedmt.train(
        {key: value for key, value in TINY.items() if key != "model"}, overrides, out=tmp_path / "run"
    )
    assert run.read_test_lines()[2] == trained_run.read_test_lines()[2]
    # The new tag shifts each softmax slightly, which can reorder a beam. Greedy validation is unaffected.
    assert run.result.start_test.chrf == pytest.approx(trained_run.result.test.chrf, abs=0.5)
    assert run.result.valid_chrf >= run.metrics()[0].valid_chrf == trained_run.result.valid_chrf
    # The new language's tag adds one embedding row.
    assert run.read_metadata().parameters == trained_run.read_metadata().parameters + 32

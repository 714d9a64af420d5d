"""The run directory that `fedmt train` selects."""

from support import (
    list_differences,
    read_outcome,
    write_config,
)

from fedmt.cli.main import main


def test_an_earlier_run_is_never_overwritten(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    config = str(write_config(tmp_path, budget={"batches": 10}))
    assert [main(["train", config]), main(["train", config, "seed=1"])] == [0, 0]
    captured = capsys.readouterr()
    assert "Sample translations" in captured.out and "invented languages" in captured.err
    first_outcome = read_outcome("runs/tiny-meritfed")
    assert "tensors" in list_differences(first_outcome, read_outcome("runs/tiny-meritfed-2"))

    assert main(["train", config, "--out", "runs/tiny-meritfed"]) == 1
    assert main(["train", config, "--out", "."]) == 1
    assert main(["train", config, "--out", ".", "--resume"]) == 1
    assert main(["train", config, "clients.cousin=missing.tsv"]) == 1
    assert not list_differences(first_outcome, read_outcome("runs/tiny-meritfed"))

    capsys.readouterr()
    assert main(["train", config, "seed=1", "--resume"]) == 0
    assert main(["train", "runs/tiny-meritfed/config.yaml", "--resume"]) == 0
    assert capsys.readouterr().err.count("had already finished") == 2
    assert sorted(run.name for run in (tmp_path / "runs").iterdir()) == ["tiny-meritfed", "tiny-meritfed-2"]

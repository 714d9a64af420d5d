"""Planning and validating a comparison's runs."""

import json

import pytest

import fedmt
from fedmt.cli.main import main
from fedmt.comparison.plan import build_plan, list_comparison_presets


def test_a_strategys_overrides_cannot_change_the_split(tmp_path):
    settings = {"base": "demo", "strategies": {"pooled": [], "reseeded": ["split.seed=1"]}}
    (tmp_path / "comparison.yaml").write_text(json.dumps(settings))
    with pytest.raises(fedmt.FedmtError, match="'reseeded' changes 'split'"):
        build_plan(tmp_path / "comparison.yaml", [], None, None, {}, False)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--strategies", "meritfed,poled"], "did you mean 'pooled'"),
        (["--sweep", "strategy.shot=1,2"], "did you mean 'shots'"),
        (["--sweep", "split.seed=1,2"], "cannot be swept"),
        (["--seeds", "0"], "seeds"),
    ],
)
def test_an_invalid_comparison_is_rejected_before_any_run(options, expected_message, tmp_path, capsys):
    assert main(["compare", "demo", *options, "--out", str(tmp_path / "out")]) == 1
    assert expected_message in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", list_comparison_presets())
def test_every_preset_comparison_can_be_planned(name):
    specs = [spec for spec, _ in build_plan(name, [], None, None, {}, False).runs]
    assert len({spec.name for spec in specs}) == len(specs) > 1

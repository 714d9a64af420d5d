"""Exports of pretrained models, each loaded in a process that cannot import fedmt."""

import re
import shlex
from pathlib import Path

import openpyxl
import pytest
from safetensors.torch import load_file, save_file
from support import ROOT, collect_complete_translations, find_last_checkpoint, translate_with_model_card

import fedmt
from fedmt.cli.main import main
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.models.flat_parameters import FlatParameters

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("m2m100", []),
        pytest.param("m2m100", ["from=eng", "model.lora.rank=16"], marks=slow),
        pytest.param("nllb", [], marks=slow),
        pytest.param(
            "nllb", ["from=eng", "target=qaa", "clients.run.language=qaa", "model.lora.rank=16"], marks=slow
        ),
        pytest.param("mbart50", [], marks=slow),
        pytest.param("mbart50", ["from=eng"], marks=slow),
        pytest.param("mbart", [], marks=slow),
        pytest.param("mbart", ["from=eng"], marks=slow),
        pytest.param("marian", [], marks=slow),
        pytest.param("marian", ["from=eng"], marks=slow),
    ],
)
def test_export_reproduces_greedy_translations(kind, settings, fine_tune, tmp_path):
    # An adapter cannot change a random model's output layer, so it needs a trained base model.
    if lora_settings := [setting for setting in settings if "lora" in setting]:
        fedmt.export(
            fine_tune(
                kind,
                "budget.batches=300",
                "from=eng",
                "target=lug",
                "clients.run=",
                "clients.kin=",
                name="base",
            ),
            kind := tmp_path / "model",
        )
    run = fine_tune(kind, f"budget.batches={100 if lora_settings else 400}", "validation.times=1", *settings)
    # Export the trained parameters, even if the baseline scored better by chance.
    flat = FlatParameters(fedmt.load_translator(run).generator.model)
    save_file(flat.split_by_name(load_file(find_last_checkpoint(run.path))["ema_parameters"]), run.model_file)
    expected = collect_complete_translations(run)
    assert len(set(expected.values())) > 1
    for format in ("transformers", "ctranslate2"):
        fedmt.export(run, tmp_path / format, format)
        assert translate_with_model_card(tmp_path / format, list(expected)) == list(expected.values())


@slow
def test_guide_commands_produce_an_export_from_a_spreadsheet(fine_tune, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fedmt.export(fine_tune("nllb", "budget.batches=200", "validation.times=1"), "small")
    workbook = openpyxl.Workbook()
    for row in [
        ("No.", "Kirundi", "English"),
        *((index, *pair) for index, pair in enumerate(generate_demo_pairs("target")[:150])),
    ]:
        workbook.active.append(row)
    workbook.save("kirundi.xlsx")
    Path("kinyarwanda.tsv").write_text(
        "".join(f"{source}\t{reference}\n" for source, reference in generate_demo_pairs("sibling")[:300])
    )
    Path("letter.txt").write_text("Gunabo reyazigu sinare.\n\nGuremu reyazoso.\n")
    guide = (ROOT / "docs/nllb-guide.md").read_text()
    (config,) = re.findall(r"```yaml\n(.*?)```", guide, re.DOTALL)
    config = config.replace("facebook/nllb-200-distilled-600M", str(tmp_path / "small"))
    Path("kirundi.yaml").write_text(config + "budget: {batches: 40}\nvalidation: {times: 1}\n")
    commands = re.findall(r"^fedmt (.*)", "".join(guide.split("```")[1::2]), re.MULTILINE)

    assert [main(shlex.split(command)) for command in commands] == [0] * len(commands)

    assert {command.split()[0] for command in commands} == {"check", "train", "translate", "export"}
    assert "The pretrained baseline scored" in capsys.readouterr().out
    assert all(translate_with_model_card("kirundi-translator", ["Gunabo reyazigu sinare."]))


@slow
def test_t5_small_learns_and_exports(fine_tune, tmp_path):
    try:
        run = fine_tune(
            "google-t5/t5-small",
            "model.lr_scale=0.5",
            "model.lora.rank=8",
            "budget.batches=50",
            "validation.times=1",
            "hardware.threads=2",
            "hardware.precision=auto",
        )
    except fedmt.FedmtError as error:
        if "requires network access on first use" not in str(error):
            raise
        pytest.skip("t5-small is not in the cache, and cannot be downloaded")
    assert run.result.valid_loss < run.result.start_valid_loss - 1
    assert len(run.config.model.revision) == 40 and run.read_metadata().licence == "apache-2.0"
    expected = collect_complete_translations(run, 6)
    assert expected
    for format in ("transformers", "ctranslate2"):
        fedmt.export(run, tmp_path / format, format)
        assert translate_with_model_card(tmp_path / format, list(expected)) == list(expected.values())

"""Exporting a run's model to a directory that can be used without fedmt."""

import shutil
import tempfile
from pathlib import Path
from typing import Literal

from fedmt.errors import FedmtError
from fedmt.storage.run_directory import RunDirectory

Format = Literal["transformers", "ctranslate2"]


def export_run(run: RunDirectory, output_directory: Path, format: Format, quantization: str | None) -> None:
    """`output_directory` is created atomically."""
    if format not in ("transformers", "ctranslate2"):
        raise FedmtError(f"unknown format '{format}': expected transformers or ctranslate2")
    if quantization and format != "ctranslate2":
        raise FedmtError(f"quantization requires the format ctranslate2, got '{format}'")
    if output_directory.exists() and (output_directory.is_file() or any(output_directory.iterdir())):
        raise FedmtError(f"{output_directory} already exists and is not empty: choose another directory")
    if not run.config.model.is_exportable:
        raise FedmtError(
            f"neither transformers nor CTranslate2 supports the {run.config.model.name} model: "
            "use `fedmt translate`"
        )

    from fedmt.exporting.card import render_model_card
    from fedmt.exporting.transformers_format import convert_to_transformers

    export = convert_to_transformers(run)
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory.parent, prefix=".export-") as temporary_directory:
        staging_directory = Path(temporary_directory) / "transformers"
        export.model.save_pretrained(staging_directory)
        if format == "ctranslate2":
            from fedmt.exporting.ctranslate2_format import convert_to_ctranslate2

            staging_directory = convert_to_ctranslate2(
                export, staging_directory, Path(temporary_directory) / "ctranslate2", quantization
            )
        export.tokenizer.save_pretrained(staging_directory)
        (staging_directory / "README.md").write_text(render_model_card(run, export, format), "utf-8")
        for file in staging_directory.iterdir():  # safetensors creates its files with mode 0600
            shutil.copymode(staging_directory / "README.md", file)
        staging_directory.replace(output_directory)

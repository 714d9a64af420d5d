"""The model card (an export's README.md): usage, scores, training data and credits."""

from pathlib import Path

import yaml
from jinja2 import Environment, StrictUndefined

from fedmt.core.escaping import escape_markdown
from fedmt.models.family import TransformersExport
from fedmt.storage.run_directory import RunDirectory


def render_model_card(run: RunDirectory, export: TransformersExport, format: str) -> str:
    config, metadata = run.config, run.read_metadata()
    input_language, output_language = config.language_pair
    # An absolute path would disclose this machine's layout, and says nothing about the model.
    model_name = config.model.name
    base_model = (
        (Path(model_name).name if Path(model_name).is_absolute() else model_name)
        if config.model.is_pretrained
        else None
    )
    front_matter = {
        "pipeline_tag": "translation",
        "library_name": format,
        "language": [input_language, output_language],
        "license": metadata.licence,
    }
    template = Path(__file__).with_name("card.jinja").read_text("utf-8")
    environment = Environment(undefined=StrictUndefined, trim_blocks=True)
    environment.filters["literal"] = escape_markdown
    return environment.from_string(template).render(
        front_matter=yaml.safe_dump({key: value for key, value in front_matter.items() if value}),
        input_language=input_language,
        output_language=output_language,
        base_model=base_model,
        config=config,
        metadata=metadata,
        result=run.result if run.result_file.exists() else None,
        format=format,
        input_expression=f"{export.prompt!r} + sentence" if export.prompt else "sentence",
        source_token=export.source_token and repr(export.source_token),
        forced_tokens=export.tokenizer.convert_ids_to_tokens(list(export.template.decoder_prefix[1:] or ())),
    )

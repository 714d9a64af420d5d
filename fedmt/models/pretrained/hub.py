"""Loading from the Hugging Face Hub or a directory. Code in a model's repository is never executed."""

import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

# Otherwise loading an older checkpoint asks the hub to convert it, in the background.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

import torch
import transformers
from huggingface_hub import ModelCard
from transformers.utils.hub import cached_file

from fedmt.config.models import FROM_SCRATCH_MODELS, PretrainedSettings
from fedmt.errors import FedmtError

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")


def pin_revision(settings: PretrainedSettings) -> PretrainedSettings:
    """Resolve `revision` to a commit, so that all clients and resumed runs load the same files."""
    load_model_config(settings)
    if Path(settings.name).is_dir():
        return settings
    return settings.model_copy(update={"revision": _resolve_file(settings, "config.json").parent.name})


def load_model_config(settings: PretrainedSettings) -> Any:
    config = _load_pretrained(transformers.AutoConfig, settings)
    if (
        type(config) not in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
        or not config.is_encoder_decoder
    ):
        raise FedmtError(
            f"the model '{settings.name}' is a {config.model_type}, expected a text encoder-decoder: "
            "set model.name to one, such as facebook/nllb-200-distilled-600M"
        )
    return config


def load_tokenizer(settings: PretrainedSettings) -> Any:
    tokenizer = _load_pretrained(transformers.AutoTokenizer, settings)
    if getattr(tokenizer, "separate_vocabs", False):
        raise FedmtError(
            f"the model '{settings.name}' has separate input and output vocabularies: "
            "set model.name to a model with a shared vocabulary"
        )
    # If the tokenizer files are missing, transformers creates a tokenizer with only special tokens.
    if len(tokenizer) < len(tokenizer.all_special_ids) + 10:
        raise FedmtError(
            f"the model '{settings.name}' has no tokenizer files: save the tokenizer in its directory"
        )
    # M2M100's language codes have IDs, but are not always listed among its special tokens.
    codes = list(getattr(tokenizer, "lang_token_to_id", ()))
    tokenizer.add_special_tokens({"extra_special_tokens": codes}, replace_extra_special_tokens=False)
    return tokenizer


def load_model(settings: PretrainedSettings, **options: Any) -> Any:
    # In float32 regardless of the checkpoint's dtype: Adam on half-precision weights gives NaN.
    model, loading_info = _load_pretrained(
        transformers.AutoModelForSeq2SeqLM,
        settings,
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # rejected below; the upstream error names no tensor
        **options,
    )
    _validate_checkpoint(settings.name, loading_info)
    return model


def _validate_checkpoint(model_name: str, loading_info: dict[str, Any]) -> None:
    """transformers initializes these tensors randomly. It does not list tied or ignorable keys."""
    if mismatched_keys := loading_info["mismatched_keys"]:
        key, stored_shape, expected_shape = min(mismatched_keys)
        problem = f"{key} has shape {list(stored_shape)}, expected {list(expected_shape)}"
    elif missing_keys := sorted(loading_info["missing_keys"]):
        listed_keys = ", ".join(missing_keys[:5]) + ", ..." * (len(missing_keys) > 5)
        problem = f"it lacks {len(missing_keys)} tensor(s): {listed_keys}"
    else:
        return
    raise FedmtError(
        f"the checkpoint of the model '{model_name}' does not match its config.json ({problem}): "
        "download or save the model again"
    )


def read_license(settings: PretrainedSettings) -> str | None:
    with suppress(OSError, ValueError):
        if license_id := ModelCard.load(
            _resolve_file(settings, "README.md"), ignore_metadata_errors=True
        ).data.license:
            return str(license_id)
    return "cc-by-nc-4.0" if "nllb" in Path(settings.name).name.lower() else None


def _resolve_file(settings: PretrainedSettings, file_name: str) -> Path:
    return Path(str(cached_file(settings.name, file_name, revision=settings.revision)))


def _load_pretrained(auto_class: Any, settings: PretrainedSettings, **options: Any) -> Any:
    try:
        return auto_class.from_pretrained(
            settings.name, revision=settings.revision, trust_remote_code=False, **options
        )
    except Exception as error:  # transformers raises many exception types
        cause = str(error).strip().partition("\n")[0]
        raise FedmtError(
            f"the model '{settings.name}' cannot be loaded ({cause:.300})\nmodel.name "
            f"accepts {', '.join(FROM_SCRATCH_MODELS)}, "
            "a run directory, a transformers model directory, or a model ID on the Hugging Face "
            "Hub, which requires network access on first use"
        ) from None

"""A training corpus's token IDs: encoded once, then memory-mapped from the cache."""

from pathlib import Path

import numpy as np

from fedmt.core.filesystem import write_atomically
from fedmt.core.language_pair import LanguagePair
from fedmt.corpus.cache import get_or_build_entry
from fedmt.corpus.training import TrainingCorpus
from fedmt.tokenization.token_sequences import TokenSequences
from fedmt.tokenization.tokenizer import TextTokenizer


def load_token_sequences(
    corpus: TrainingCorpus, tokenizer: TextTokenizer, language_pair: LanguagePair
) -> tuple[TokenSequences, TokenSequences]:
    """The model's inputs and its outputs."""
    input_side, output_side = language_pair.orient_sides(0, 1, tokenizer.shared_language)

    def build_entry(directory: Path) -> None:
        for side in input_side, output_side:
            sequences = tokenizer.encode((pair[side] for pair in corpus), is_output=side == output_side)
            write_atomically(directory / f"{side}.ids", sequences.ids.tobytes())
            write_atomically(directory / f"{side}.offsets", sequences.offsets.tobytes())

    directory = get_or_build_entry([corpus.fingerprint, tokenizer.identity, input_side], build_entry)
    inputs, outputs = (
        TokenSequences(
            np.asarray(np.memmap(directory / f"{side}.ids", np.int32, "r")),
            np.asarray(np.memmap(directory / f"{side}.offsets", np.int64, "r")),
        )
        for side in (input_side, output_side)
    )
    return inputs, outputs

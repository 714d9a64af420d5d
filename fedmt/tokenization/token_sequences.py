"""Tokenized sentences as two flat arrays, which can be memory-mapped."""

import json
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched, chain
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_ENCODING_BATCH_SIZE = 2048
_MAX_CACHED_WORDS = 500_000


@dataclass(frozen=True, eq=False)
class TokenSequences:
    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]

    @classmethod
    def from_lists(cls, sequences: Iterable[list[int]]) -> TokenSequences:
        ids, offsets = array("i"), array("q", [0])
        for sequence in sequences:
            ids.extend(sequence)
            offsets.append(len(ids))
        return cls(np.asarray(ids, dtype=np.int32), np.asarray(offsets, dtype=np.int64))

    @classmethod
    def from_texts(cls, tokenizer: Tokenizer, texts: Iterable[str]) -> TokenSequences:
        ids, offsets = array("i"), array("q", [0])
        word_cache: dict[str, bytes] = {}
        space_marker = _find_space_marker(tokenizer)
        for batch in map(list, batched(texts, _ENCODING_BATCH_SIZE, strict=False)):
            is_cacheable = space_marker and all(text[:1] not in ("", " ", space_marker) for text in batch)
            encodings = (
                _encode_by_word(tokenizer, batch, word_cache)
                if is_cacheable
                else _encode_texts(tokenizer, batch)
            )
            for encoded in encodings:
                ids.frombytes(encoded)
                offsets.append(len(ids))
        return cls(np.asarray(ids, dtype=np.int32), np.asarray(offsets, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> NDArray[np.int32]:
        index = range(len(self))[index]
        return self.ids[self.offsets[index] : self.offsets[index + 1]]

    def select_rows(self, rows: NDArray[np.integer]) -> list[NDArray[np.int32]]:
        bounds = zip(self.offsets[rows].tolist(), self.offsets[rows + 1].tolist(), strict=True)
        return [self.ids[start:end] for start, end in bounds]


def _encode_texts(tokenizer: Tokenizer, texts: list[str]) -> list[bytes]:
    encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    return [array("i", encoding.ids).tobytes() for encoding in encodings]


def _encode_by_word(tokenizer: Tokenizer, texts: list[str], word_cache: dict[str, bytes]) -> list[bytes]:
    """The same IDs as `_encode_texts`, several times faster, since most words are cached."""
    if len(word_cache) > _MAX_CACHED_WORDS:
        word_cache.clear()
    sentences = [text.split(" ") for text in texts]
    uncached_words = list(set(chain.from_iterable(sentences)).difference(word_cache))
    word_cache.update(
        zip(uncached_words, _encode_texts(tokenizer, [f" {word}" for word in uncached_words]), strict=True)
    )
    return [b"".join(map(word_cache.__getitem__, words)) for words in sentences]


def _find_space_marker(tokenizer: Tokenizer) -> str | None:
    """The tokenizer's space marker, or None if a word's encoding may depend on its context."""
    if (
        tokenizer.normalizer
        or tokenizer.padding
        or tokenizer.truncation
        or tokenizer.get_added_tokens_decoder()
    ):
        return None
    definition = json.loads(tokenizer.pre_tokenizer.__getstate__()) if tokenizer.pre_tokenizer else {}
    first_step, *other_steps = definition.get("pretokenizers") or [definition]
    options = first_step.get("type"), first_step.get("split"), first_step.get("prepend_scheme")
    is_split_at_spaces = options == ("Metaspace", True, "always")
    return (
        first_step["replacement"]
        if is_split_at_spaces and all(step["type"] == "Split" for step in other_steps)
        else None
    )

"""Replacing literals by proxies: single tokens that the model copies, such as a name that it knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple, Self

import regex
import torch

from fedmt.compute.hardware import configure_threads
from fedmt.core.normalization import normalize_text
from fedmt.inference.generator import Generator, Prompt
from fedmt.inference.patterns import Literal, LiteralKind

_COMMON_NAMES = ("Tom", "John", "Paul", "David", "Peter", "Mary", "Maria", "Anna")
_DIGITS = "573846"  # 0, 1 and 2 have their own grammatical forms in many languages
_MAX_CANDIDATES = 128
_MAX_PROXIES = 6
_MIN_RELATIVE_PROBABILITY = 0.3  # of being copied, against the best proxy
_WORD_PATTERNS = [regex.compile(pattern) for pattern in (r"▁\p{Lu}\p{Ll}{2,}", r"▁\p{L}[\p{L}\p{M}]*")]
_PUNCTUATION_PATTERN = regex.compile(r"[\p{P}\p{S}]")


class Proxy(NamedTuple):
    text: str
    token_id: int


@dataclass(frozen=True)
class ProxyVocabulary:
    words: list[Proxy]  # the most reliably copied first
    digits: list[Proxy]

    @classmethod
    def from_generator(cls, generator: Generator) -> Self:
        token_ids = generator.tokenizer.get_token_ids()
        tokens = [f"▁{name}" for name in _COMMON_NAMES] + sorted(token_ids, key=token_ids.__getitem__)
        for pattern in _WORD_PATTERNS:
            words = [token[1:] for token in dict.fromkeys(filter(pattern.fullmatch, tokens))]
            if candidates := _select_single_tokens(generator, words[:_MAX_CANDIDATES]):
                return cls(
                    *(
                        _rank_candidates(generator, group)
                        for group in (candidates, _select_single_tokens(generator, _DIGITS))
                    )
                )
        return cls([], [])

    def assign_proxies(self, text: str, literals: Sequence[Literal]) -> list[Proxy]:
        """One for each literal, or none if the vocabulary has no proxy. They repeat if there are too few."""
        visible_text = "".join(list_gaps(text, literals))
        words = [proxy for proxy in self.words if proxy.text not in visible_text] or self.words
        digits = [proxy for proxy in self.digits if proxy.text not in visible_text]
        if not words:
            return []
        # A digit proxy bans every other digit, so the numbers that the model must copy itself rule it out.
        has_visible_digit = any(map(str.isdigit, visible_text))
        word_cycle = cycle(words)
        digit_cycle = cycle(digits) if digits and not has_visible_digit else word_cycle
        # Equal proxies are restored in order, which positional placeholders require.
        positional_proxy = None
        proxies = []
        for literal in literals:
            if literal.kind is LiteralKind.POSITIONAL:
                proxies.append(positional_proxy := positional_proxy or next(word_cycle))
            else:
                proxies.append(next(digit_cycle if literal.kind is LiteralKind.NUMBER else word_cycle))
        return proxies


def _select_single_tokens(generator: Generator, words: Sequence[str]) -> list[Proxy]:
    encodings = generator.tokenizer.encode(words, is_output=True)
    return [
        Proxy(word, int(ids[0]))
        for index, word in enumerate(words)
        if len(ids := encodings[index]) == 1 and ids[0] not in generator.tokenizer.suppressed_ids
    ]


@torch.inference_mode()
def _rank_candidates(generator: Generator, candidates: list[Proxy]) -> list[Proxy]:
    """By the probability that a translation of the word starts with the word."""
    if not candidates:
        return []
    inputs = generator.tokenizer.encode(proxy.text for proxy in candidates)
    with configure_threads(generator.hardware):
        decoder = generator.model.create_decoder(
            generator.template, [inputs[row] for row in range(len(inputs))]
        )
        start_ids = torch.full(
            (len(candidates),), generator.template.decoder_prefix[-1], device=generator.device
        )
        rows = decoder.decode_step(start_ids).softmax(1, dtype=torch.float32)
    probabilities = {proxy: float(row[proxy.token_id]) for proxy, row in zip(candidates, rows, strict=True)}
    threshold = _MIN_RELATIVE_PROBABILITY * max(probabilities.values())
    reliable = [proxy for proxy in candidates if not probabilities[proxy] < threshold]  # true for NaN too
    # A person's name fits more sentences than a country's.
    return sorted(reliable, key=lambda proxy: (proxy.text not in _COMMON_NAMES, -probabilities[proxy]))[
        :_MAX_PROXIES
    ]


def list_gaps(text: str, literals: Sequence[Literal]) -> list[str]:
    """The text before, between and after `literals`."""
    starts, ends = (
        [0, *(literal.end for literal in literals)],
        [*(literal.start for literal in literals), None],
    )
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


@dataclass(frozen=True)
class MaskedSentence:
    text: str
    literals: Sequence[Literal]
    proxies: Sequence[Proxy]

    @property
    def prompt(self) -> Prompt:
        if not self.proxies:
            return Prompt(normalize_text(" ".join(list_gaps(self.text, self.literals))))
        first_gap, *gaps = list_gaps(self.text, self.literals)
        # Surrounded by spaces where needed, so that each proxy is encoded as its own token.
        pieces = (
            f" {proxy.text}{' ' * gap[:1].isalnum()}{gap}"
            for proxy, gap in zip(self.proxies, gaps, strict=True)
        )
        return Prompt(
            normalize_text(first_gap + "".join(pieces)), tuple(proxy.token_id for proxy in self.proxies)
        )

    def restore_literals(self, generator: Generator, ids: list[int]) -> tuple[list[str | Literal], bool]:
        """The translation's pieces, and whether every literal has a position. Any other is appended."""
        unplaced = [
            *zip(self.literals, [proxy.token_id for proxy in self.proxies] or cycle([-1]), strict=False)
        ]
        placed: list[tuple[int, Literal]] = []
        for index, token in enumerate(ids if unplaced else ()):
            if entry := next((entry for entry in unplaced if entry[1] == token), None):
                unplaced.remove(entry)
                placed.append((index, entry[0]))
        # A token's text depends on what precedes it, so its offsets come from decoded prefixes.
        text, *prefixes = generator.tokenizer.decode(
            [ids, *(ids[: index + offset] for index, _ in placed for offset in (0, 1))]
        )
        pieces: list[str | Literal] = []
        offset = 0
        for (_, literal), before, through in zip(placed, prefixes[::2], prefixes[1::2], strict=True):
            gap = text[offset : len(before)]
            is_attached = gap[-1:] == self.text[literal.start - 1 : literal.start] and (
                _PUNCTUATION_PATTERN.match(gap[-1:]) and gap[-1] not in "'’"
            )
            pieces += [gap + " " * bool(before and not is_attached), literal]
            offset = len(through)
        pieces.append(text[offset:])
        for literal, _ in unplaced:
            pieces += [" ", literal]
        return pieces, not unplaced

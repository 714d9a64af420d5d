"""A subword vocabulary trained across clients from counts of frequent tokens, never from sentences.

Each client proposes tokens. The server merges them into a draft unigram model, the clients count each
token's occurrences under it, and the server prunes it. A few such rounds reach the requested size.
"""

import json
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

if TYPE_CHECKING:
    from fedmt.corpus.training import TrainingCorpus

TokenCounts = dict[str, int]
# The weight and the token counts of one side of one corpus.
WeightedTokenCounts = tuple[float, TokenCounts]

# The order is that of M2M100, the class that the default model is exported as.
SPECIAL_TOKENS = ("<s>", "<pad>", "</s>", "<unk>")
PAD_ID, EOS_ID, UNK_ID = 1, 2, 3
MIN_SENTENCE_FREQUENCY = 5
VOCABULARY_SAMPLE_PAIRS = 8000  # per corpus
_TARGET_WEIGHT = 0.4
_BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
_LANGUAGE_TAG_FORMAT = "<lang:{}>"
_SPACE_MARKER = "▁"
_MAX_TOKEN_LENGTH = 16
_DRAFT_SIZE_FACTORS = (2.5, 1.5)  # relative to the final size


def get_language_tag_id(tokenizer: Tokenizer, language: str) -> int:
    """The token that starts every input of that language's corpus."""
    return tokenizer.get_vocab()[_LANGUAGE_TAG_FORMAT.format(language)]


def get_suppressed_ids(tokenizer: Tokenizer) -> list[int]:
    """The tokens that are never generated: every special token and language tag except EOS."""
    token_ids, tag_prefix = tokenizer.get_vocab(), _LANGUAGE_TAG_FORMAT.partition("{")[0]
    return sorted(
        token_id
        for token, token_id in token_ids.items()
        if (token in SPECIAL_TOKENS or token.startswith(tag_prefix)) and token_id != EOS_ID
    )


def add_language_tags(vocabulary: str, languages: Iterable[str]) -> str:
    """Append the missing language tags to a serialized vocabulary."""
    definition = json.loads(vocabulary)
    entries = definition["model"]["vocab"]
    missing_tags = set(map(_LANGUAGE_TAG_FORMAT.format, languages)) - {token for token, _ in entries}
    entries += [[tag, 0.0] for tag in sorted(missing_tags)]
    return str(Tokenizer.from_str(json.dumps(definition)).to_str())


def count_characters(sentences: Iterable[str]) -> TokenCounts:
    """A client's response for a pretrained model: the sentence frequency of each frequent character."""
    sentence_frequency = Counter(
        character for sentence in set(sentences) for character in set(sentence) - {" "}
    )
    return {
        character: count
        for character, count in sorted(sentence_frequency.items())
        if count >= MIN_SENTENCE_FREQUENCY
    }


def count_tokens(sentences: Iterable[str], vocabulary_size: int, draft: Tokenizer | None) -> TokenCounts:
    """A client's response: its token counts under `draft`, or under a local tokenizer if that is None.

    Only tokens that occur in at least `MIN_SENTENCE_FREQUENCY` distinct sentences are reported.
    """
    unique_sentences = list(dict.fromkeys(sentences))
    tokenizer = draft or _train_local_tokenizer(unique_sentences, vocabulary_size)
    occurrences: Counter[str] = Counter()
    sentence_frequency: Counter[str] = Counter()
    for sentence, encoding in zip(unique_sentences, tokenizer.encode_batch(unique_sentences), strict=True):
        tokens, characters = encoding.tokens, set(sentence) - {" "}
        occurrences.update(tokens)
        sentence_frequency.update(characters.union(tokens))
    # A frequent character is kept even if longer tokens cover it, since unseen words need it.
    return {
        token: max(occurrences[token], 1)
        for token in sorted(sentence_frequency)
        if sentence_frequency[token] >= MIN_SENTENCE_FREQUENCY and token not in _BYTE_TOKENS
    }


def compute_client_weights(
    pair_counts: Mapping[str, int], target_clients: Collection[str]
) -> dict[str, float]:
    """Target clients get a fixed total weight, and helpers the rest, each by the square root of its size."""
    client_weights: dict[str, float] = {}
    for is_target, group_weight in ((True, _TARGET_WEIGHT), (False, 1 - _TARGET_WEIGHT)):
        square_roots = {
            name: math.sqrt(pair_count)
            for name, pair_count in pair_counts.items()
            if (name in target_clients) == is_target
        }
        total = sum(square_roots.values())
        client_weights |= {
            name: group_weight * square_root / total for name, square_root in square_roots.items()
        }
    return client_weights


def train_vocabulary(
    collect_counts: Callable[[Tokenizer | None], Sequence[WeightedTokenCounts]],
    vocabulary_size: int,
    languages: Iterable[str],
) -> Tokenizer:
    """The server's side. `collect_counts` returns every client's `count_tokens` for a draft."""
    reserved_tokens = [
        *SPECIAL_TOKENS,
        *map(_LANGUAGE_TAG_FORMAT.format, sorted(set(languages))),
        *_BYTE_TOKENS,
    ]
    subword_count = max(vocabulary_size - len(reserved_tokens), 1)
    draft = None
    for factor in _DRAFT_SIZE_FACTORS:
        draft = _build_unigram_tokenizer(
            reserved_tokens, _select_frequent_tokens(collect_counts(draft), int(subword_count * factor))
        )
    return _build_unigram_tokenizer(
        reserved_tokens, _select_frequent_tokens(collect_counts(draft), subword_count)
    )


def train_vocabulary_locally(
    corpora: Mapping[str, TrainingCorpus],
    target_clients: Collection[str],
    vocabulary_size: int,
    languages: Iterable[str],
) -> Tokenizer:
    """The same vocabulary as the federated procedure gives, for corpora that are all on this machine."""
    client_weights = compute_client_weights(
        {name: len(corpora[name]) for name in sorted(corpora)}, target_clients
    )
    samples = {name: corpora[name].sample_pairs(VOCABULARY_SAMPLE_PAIRS) for name in sorted(corpora)}
    weighted_sides = [
        (client_weights[name], side)
        for name, pairs in samples.items()
        for side in (pairs.source, pairs.translation)
    ]
    return train_vocabulary(
        lambda draft: [
            (weight, count_tokens(side, vocabulary_size, draft)) for weight, side in weighted_sides
        ],
        vocabulary_size,
        languages,
    )


def _select_frequent_tokens(
    weighted_counts: Sequence[WeightedTokenCounts], max_tokens: int
) -> dict[str, float]:
    frequencies: dict[str, float] = {_SPACE_MARKER: 1e-6}
    for weight, counts in weighted_counts:
        total = sum(counts.values())
        for token, count in counts.items():
            frequencies[token] = frequencies.get(token, 0) + weight * count / total
    ranked_tokens = sorted(
        frequencies, key=lambda token: (token != _SPACE_MARKER, -frequencies[token], token)
    )
    characters = [token for token in ranked_tokens if len(token) == 1][: max(max_tokens // 2, 1)]
    selected_tokens = list(dict.fromkeys(characters + ranked_tokens))[:max_tokens]
    total_frequency = sum(frequencies[token] for token in selected_tokens)
    # Rounded, so that the tokenizer is unchanged by a JSON round trip.
    return {token: round(math.log(frequencies[token] / total_frequency), 4) for token in selected_tokens}


def _build_unigram_tokenizer(reserved_tokens: list[str], scores: dict[str, float]) -> Tokenizer:
    entries = [(token, 0.0) for token in reserved_tokens] + list(scores.items())
    tokenizer = Tokenizer(models.Unigram(entries, unk_id=UNK_ID, byte_fallback=True))
    tokenizer.pre_tokenizer = _build_pre_tokenizer()
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace(_SPACE_MARKER, " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    return tokenizer


def _train_local_tokenizer(sentences: list[str], vocabulary_size: int) -> Tokenizer:
    # BPE, because its trainer is deterministic and the unigram trainer is not.
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = _build_pre_tokenizer()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary_size,
        min_frequency=MIN_SENTENCE_FREQUENCY,
        max_token_length=_MAX_TOKEN_LENGTH,
        show_progress=False,
    )
    tokenizer.train_from_iterator(sentences, trainer)
    return tokenizer


def _build_pre_tokenizer() -> pre_tokenizers.PreTokenizer:
    """Words keep their combining marks and apostrophes. Digits and symbols are isolated, so that no
    number becomes a token and no text encodes to a special token."""
    word_pattern = Regex(rf"{_SPACE_MARKER}?(?:[\p{{L}}\p{{M}}'’]+|[^{_SPACE_MARKER}])")
    return pre_tokenizers.Sequence(
        [pre_tokenizers.Metaspace(_SPACE_MARKER), pre_tokenizers.Split(word_pattern, "isolated")]
    )

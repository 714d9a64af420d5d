"""Converting between text and token IDs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from tokenizers import Tokenizer

from fedmt.core.language_pair import LanguagePair
from fedmt.tokenization.batch_sampler import SpecialTokenTemplate
from fedmt.tokenization.token_sequences import TokenSequences
from fedmt.tokenization.vocabulary import EOS_ID, get_language_tag_id, get_suppressed_ids


class TextTokenizer(ABC):
    shared_language: str
    size: int  # the number of embedding rows
    max_sequence_length: int  # in tokens
    suppressed_ids: list[int]  # never generated
    identity: str  # a cache key: equal only for tokenizers that encode identically
    unknown_id: int | None = None  # the ID of out-of-vocabulary characters

    @abstractmethod
    def encode(self, texts: Iterable[str], is_output: bool = False) -> TokenSequences: ...

    @abstractmethod
    def decode(self, sequences: Sequence[list[int]]) -> list[str]: ...

    @abstractmethod
    def get_token_ids(self) -> dict[str, int]:
        """The vocabulary. A token that starts a word starts with `▁`."""

    @abstractmethod
    def get_template(self, language_pair: LanguagePair) -> SpecialTokenTemplate:
        """The special tokens around the language pair's inputs and outputs."""

    @abstractmethod
    def find_unknown_characters(self, characters: Sequence[str]) -> list[str]:
        """The `characters` that are not in the vocabulary."""


class UnigramTokenizer(TextTokenizer):
    """The federated vocabulary. Inputs are tagged with their corpus's language, in either direction."""

    max_sequence_length = 1024

    def __init__(self, vocabulary: str, shared_language: str) -> None:
        self.shared_language = shared_language
        self.identity, self.backend = vocabulary, Tokenizer.from_str(vocabulary)
        self.size, self.suppressed_ids = self.backend.get_vocab_size(), get_suppressed_ids(self.backend)

    def encode(self, texts: Iterable[str], is_output: bool = False) -> TokenSequences:
        return TokenSequences.from_texts(self.backend, texts)

    def decode(self, sequences: Sequence[list[int]]) -> list[str]:
        texts: list[str] = self.backend.decode_batch(sequences)
        return texts

    def get_token_ids(self) -> dict[str, int]:
        token_ids: dict[str, int] = self.backend.get_vocab()
        return token_ids

    def get_template(self, language_pair: LanguagePair) -> SpecialTokenTemplate:
        tag_id = get_language_tag_id(self.backend, language_pair.get_corpus_language(self.shared_language))
        return SpecialTokenTemplate((tag_id,), (EOS_ID,), (EOS_ID,), EOS_ID)

    def find_unknown_characters(self, characters: Sequence[str]) -> list[str]:
        return [character for character in characters if self.backend.token_to_id(character) is None]

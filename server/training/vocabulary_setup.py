"""Building a new run's vocabulary from the clients' token counts."""

from collections.abc import Callable, Mapping
from pathlib import Path

from tokenizers import Tokenizer

from fedmt.config.schema import Config
from fedmt.models.registry import get_model_family
from fedmt.protocol.messages import TokenCountRequest
from fedmt.server.aggregation.client_manager import ClientManager
from fedmt.storage.run_directory import RunDirectory
from fedmt.tokenization.vocabulary import WeightedTokenCounts, compute_client_weights


def build_vocabulary(
    config: Config,
    client_manager: ClientManager,
    pair_counts: Mapping[str, int],
    log_message: Callable[[str], None],
) -> str:
    """The text of vocabulary.json. A run that continues from another extends that run's vocabulary."""
    family, parent = get_model_family(config.model), config.model.start
    inherited = family.read_vocabulary(RunDirectory(Path(parent)).vocabulary_file) if parent else None
    client_weights = compute_client_weights(pair_counts, config.target_clients)

    def collect_counts(size: int | None, draft: Tokenizer | None) -> list[WeightedTokenCounts]:
        request = TokenCountRequest(vocabulary_size=size, draft_vocabulary=draft and draft.to_str())
        responses = client_manager.collect_token_counts(request)
        return [
            (client_weights[name], side) for name, response in responses.items() for side in response.sides
        ]

    return family.build_vocabulary(config, inherited, collect_counts, log_message)


def extend_vocabulary(config: Config, vocabulary: str, log_message: Callable[[str], None]) -> str:
    """With the languages of clients that joined a run in progress, and no other new tokens."""
    return get_model_family(config.model).build_vocabulary(config, vocabulary, lambda *_: [], log_message)

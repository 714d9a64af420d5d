"""The traffic and time that a deployment will cost each site, before any corpus is read."""

from collections.abc import Sequence
from typing import NamedTuple

from fedmt.config.schema import Config
from fedmt.models.registry import get_model_family
from fedmt.protocol.tensor_encoding import count_encoded_bytes, get_parameter_encoding, is_low_bit
from fedmt.strategies.round import ClientInfo, Round
from fedmt.strategies.schedule import build_schedule
from fedmt.strategies.stage import Stage

# Rough estimates, for the default model on one core and a link with a round trip of 100 ms.
_SECONDS_PER_PARAMETER_TOKEN = 1.3e-10
_ROUND_OVERHEAD_SECONDS = 2
_PROTOCOL_OVERHEAD = 1.1  # of TCP, TLS and polling
LINK_MEGABITS_PER_SECOND = 10
_ASSUMED_PAIRS, _ASSUMED_BATCHES_PER_EPOCH = 10_000, 400


class SiteCost(NamedTuple):
    megabytes: float  # in both directions together
    hours: float


def estimate_site_cost(config: Config, stages: Sequence[Stage]) -> SiteCost:
    """Of a site that takes part in every round. In each, the busiest site determines the time."""
    shape = get_model_family(config.model).estimate_shape()
    encoding = config.transfer if is_low_bit(config.transfer) else get_parameter_encoding(config.transfer)
    round_bytes = sum(
        count_encoded_bytes(name, shape.trainable_count) for name in (encoding, config.transfer)
    )
    batch_seconds = _SECONDS_PER_PARAMETER_TOKEN * shape.parameter_count * config.batch.tokens
    clients = {
        name: ClientInfo(_ASSUMED_PAIRS, _ASSUMED_BATCHES_PER_EPOCH, name in config.target_clients)
        for name in config.clients
    }
    round_count, seconds = 0.0, 0.0
    for stage in stages:
        budget = config.budget.batches * stage.share / sum(other.share for other in stages)
        schedule = build_schedule(stage, clients, budget, loss_cost=0)
        names = stage.weighting.select_clients(first_round := Round(0, 0, schedule.clients))
        step_counts = schedule.allocate_steps(first_round, names, None)
        batch_count = sum(step_counts) * stage.rule.batches_per_step
        stage_rounds = min(schedule.round_count or budget, budget / batch_count)
        busiest_share = max(1 / len(names), 0.5 * stage.rule.is_proportional)
        round_count += stage_rounds
        seconds += stage_rounds * (_ROUND_OVERHEAD_SECONDS + batch_count * busiest_share * batch_seconds)
    # The initial parameters and the finished model are sent whole.
    byte_count = _PROTOCOL_OVERHEAD * (round_count * round_bytes + 8 * shape.trainable_count)
    return SiteCost(byte_count / 1e6, (seconds + 8 * byte_count / (LINK_MEGABITS_PER_SECOND * 1e6)) / 3600)

from hypothesis import given
from hypothesis import strategies as st
from strategy_support import CLIENTS

from fedmt.errors import FedmtError
from fedmt.strategies.fedavg_optuna import Tuned
from fedmt.strategies.local_updates import LocalSteps
from fedmt.strategies.meritfed import CheapMerit
from fedmt.strategies.meritopt import Merit
from fedmt.strategies.round import Round
from fedmt.strategies.schedule import build_schedule
from fedmt.strategies.stage import Stage
from fedmt.strategies.weighting import Fixed


@given(st.integers(3, 20_000), st.sampled_from([Fixed(), Tuned(), Merit(), CheapMerit(), Fixed(draws=2)]))
def test_derived_step_count_spends_the_budget_without_exceeding_it(batches, weighting):
    try:
        schedule = build_schedule(
            Stage(rule=LocalSteps(), weighting=weighting), CLIENTS, batches, loss_cost=1
        )
    except FedmtError:
        assert batches < 8
        return
    rounds = [
        Round(n, schedule.compute_stage_fraction(n, 0), CLIENTS, loss_cost=1)
        for n in range(schedule.round_count)
    ]
    spent_batches = sum(
        schedule.compute_round_cost(
            round_, schedule.allocate_steps(round_, weighting.select_clients(round_), None)
        )
        for round_ in rounds
    )
    assert batches - 3 * schedule.round_count - 30 <= spent_batches <= batches
    assert min(schedule.compute_step_count(n, CLIENTS["a"]) for n in range(schedule.round_count)) >= 1


def test_epochs_determine_the_round_count():
    assert build_schedule(Stage(epochs=3), CLIENTS, 10_000, 1).round_count == 3 * 40 / 2
    stage = Stage(rule=LocalSteps(epochs=1), weighting=Fixed(), epochs=5)
    assert build_schedule(stage, CLIENTS, 10_000, 1).round_count == 5

"""Site policy, the Gaussian mechanism and the privacy accountant."""

import json
import math

import pytest
import torch
from support import TINY

import fedmt
from fedmt import FedmtError
from fedmt.clients.app import client_app, from_node_config
from fedmt.clients.policy import apply_gaussian_mechanism, apply_site_policy
from fedmt.clients.privacy_accountant import PrivacyAccountant
from fedmt.config.loader import load_config
from fedmt.config.site_policy import Privacy, SitePolicy
from fedmt.flower.conversion import unpack_content
from fedmt.models.spec import ModelSpec
from fedmt.protocol.messages import TokenCountRequest, TrainRequest

policy_node_config, recorded_replies = {}, []


def apply_policy_and_record(message, context, call_next):
    """A Flower mod that gives the client `cousin` a site policy, and records every client's replies."""
    name = context.node_config["name"]
    if name == "cousin":
        context.node_config.update(policy_node_config)
    reply = call_next(message, context)
    recorded_replies.append((name, message.metadata.message_type, reply))
    return reply


app = client_app(from_node_config, apply_policy_and_record)


def train_with_policy(directory, *overrides, **policy):
    recorded_replies.clear()
    policy_node_config.update(
        policy=json.dumps({"other": "eng", "hardware": {"threads": 1}} | policy),
        accountant_file=str(directory / "privacy.json"),
    )
    return fedmt.train(TINY, overrides, out=directory / "run", client_app=f"{__name__}:app")


def get_responses(client_name, request_type):
    """The body and the tensor of each successful response."""
    return [
        unpack_content(reply.content, request_type.response_type)
        for name, message_type, reply in recorded_replies
        if (name, message_type) == (client_name, request_type.message_type) and reply.has_content()
    ]


def is_standard_normal(values):
    """A Kolmogorov-Smirnov test, with a false rejection rate of 3e-8."""
    expected_cdf = torch.special.ndtr(values.double().sort().values)
    empirical_cdf = (torch.arange(len(values)) + 0.5) / len(values)
    return (expected_cdf - empirical_cdf).abs().max() < 3 / math.sqrt(len(values))


def compute_exact_delta(epsilon):
    """The privacy curve of a Gaussian mechanism whose standard deviation equals its sensitivity."""
    return (math.erfc((epsilon - 0.5) / 2**0.5) - math.exp(epsilon) * math.erfc((epsilon + 0.5) / 2**0.5)) / 2


def test_a_site_rejects_a_language_that_its_policy_does_not_name(tmp_path):
    with pytest.raises(
        FedmtError, match="cousin: the server requests the language 'eng', but the site's `other` is 'fra'"
    ):
        train_with_policy(tmp_path, other="fra")


def test_a_site_loads_only_the_model_that_its_policy_names():
    config = load_config("demo", ["model.name=/private/directory"])
    spec = ModelSpec.from_config(config, "{}", config.hardware)
    with pytest.raises(FedmtError, match="`model` is not set"):
        apply_site_policy(spec, SitePolicy(other="eng"))
    site_spec = apply_site_policy(spec, SitePolicy(other="eng", model="site/model"))
    assert site_spec.settings.name == "site/model"
    assert "private" not in site_spec.model_dump_json()


def test_noise_is_gaussian_with_the_configured_deviation_and_ignores_the_seed():
    samples = []
    for _ in range(2):
        torch.manual_seed(0)
        samples.append(apply_gaussian_mechanism(torch.zeros(200_000), Privacy(clip=0.5, noise=4)))
    assert not torch.equal(*samples)
    noise = samples[0]
    # Each tolerance is about 6 standard errors.
    assert noise.mean() == pytest.approx(0, abs=0.03)
    assert noise.std() == pytest.approx(2, abs=0.02)
    assert (noise.abs() > 4).float().mean() == pytest.approx(0.0455, abs=0.003)
    assert is_standard_normal(noise / 2)


@pytest.mark.parametrize(("value", "expected_value"), [(9.0, 0.05), (0.01, 0.01)])
def test_an_update_is_clipped_only_above_the_clipping_norm(value, expected_value):
    update = apply_gaussian_mechanism(torch.full((100,), value), Privacy(clip=0.5, noise=1e-9))
    assert update.tolist() == pytest.approx([expected_value] * 100, rel=1e-4)


@pytest.mark.parametrize("delta", [1e-5, 1e-8])
@pytest.mark.parametrize("noise_multipliers", [[10] * 25, [10] * 9 + [5] * 4], ids=["constant", "changed"])
def test_epsilon_composes_over_releases_and_restarts(noise_multipliers, delta, tmp_path):
    file = tmp_path / "privacy.json"
    assert PrivacyAccountant(file, Privacy(clip=1, noise=10)).compute_epsilon() == 0
    for noise_multiplier in noise_multipliers:
        PrivacyAccountant(file, Privacy(clip=1, noise=noise_multiplier)).record_release()

    # Past releases count with their recorded multipliers, whatever the current `noise` and `clip` are.
    epsilon = PrivacyAccountant(file, Privacy(clip=3, noise=1000, delta=delta)).compute_epsilon()

    # The sum of (2 / multiplier) ** 2 is 1, so the releases compose to the mechanism of compute_exact_delta.
    assert compute_exact_delta(epsilon) < delta < compute_exact_delta(epsilon / 1.1)
    # Renyi accounting adds 6 to 8%, so the bounds above would tolerate one lost release. This one does not.
    expected_epsilon = min(
        order / 2 + math.log(1 - 1 / order) - math.log(delta * order) / (order - 1)
        for order in (1 + step / 100 for step in range(1, 2000))
    )
    assert epsilon == pytest.approx(expected_epsilon, rel=1e-3)


def test_a_private_site_sends_only_noisy_updates_until_its_budget_is_spent(tmp_path):
    privacy = {"clip": 1, "noise": 10, "most_epsilon": 2}
    run = train_with_policy(tmp_path, "strategy={name: fedavg, rule: {steps: 1}}", privacy=privacy)

    responses, file = get_responses("cousin", TrainRequest), tmp_path / "privacy.json"
    # Epsilon is 1.91 after 5 releases, and would be 2.12 after 6.
    assert len(responses) == 5 and json.loads(file.read_text())["release_counts"] == {"10.0": 5}
    assert 1.5 < PrivacyAccountant(file, Privacy(**privacy)).compute_epsilon() <= 2
    assert "spent its privacy budget" in run.result.missed[0].reason
    for response, encoded_update in responses:
        assert (response.loss, response.token_count) == (0, 0)
        # Standardized, since the noisy update is rescaled to the server's maximum norm.
        update = encoded_update.to_tensor()
        assert update.all() and is_standard_normal(update / update.std())
    assert {len(response.sides) for response, _ in get_responses("cousin", TokenCountRequest)} == {0}

    # The control: a client without `privacy` fails each of these checks.
    response, encoded_update = get_responses("sibling", TrainRequest)[0]
    update = encoded_update.to_tensor()
    assert response.loss and response.token_count and not is_standard_normal(update / update.std())
    assert all(response.sides for response, _ in get_responses("sibling", TokenCountRequest))

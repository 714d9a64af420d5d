"""A deployed client, which enforces its site's policy whatever the server requests."""

import os
from pathlib import Path

import torch
from torch import Tensor

from fedmt.clients.local_client import LocalClient
from fedmt.clients.privacy_accountant import PrivacyAccountant
from fedmt.compute.flat_tensors import clip_norm, split_into_chunks
from fedmt.compute.hardware import resolve_hardware
from fedmt.config.corpus import Corpus
from fedmt.config.site_policy import Privacy, SitePolicy
from fedmt.errors import FedmtError
from fedmt.models.pool import ModelPoolProvider
from fedmt.models.spec import ModelSpec
from fedmt.protocol.messages import (
    JoinRequest,
    JoinResponse,
    TokenCountRequest,
    TokenCountResponse,
    TrainRequest,
    TrainResponse,
)
from fedmt.strategies.local_updates import Rule


class PolicyEnforcingClient(LocalClient):
    def __init__(
        self,
        name: str,
        corpus: Corpus,
        request: JoinRequest,
        model_pools: ModelPoolProvider,
        policy: SitePolicy,
        accountant_file: Path,
    ) -> None:
        # The language selects a column, so another language would read text that the operator never offered.
        if request.shared_language != policy.other:
            raise FedmtError(
                f"the server requests the language '{request.shared_language:.20}', "
                f"but the site's `other` is '{policy.other}'"
            )
        if training := request.training:
            spec = apply_site_policy(ModelSpec.model_validate_json(training.model_spec_json), policy)
            training = training.model_copy(update={"model_spec_json": spec.model_dump_json()})
            request = request.model_copy(update={"training": training})
        super().__init__(name, corpus, request, model_pools)
        self._privacy, self._accountant_file = policy.privacy, accountant_file

    def get_corpus_info(self) -> JoinResponse:
        """Warnings name files that are not part of the corpus, so only the site's operator sees them."""
        return super().get_corpus_info().model_copy(update={"warnings": []})

    def count_tokens(self, request: TokenCountRequest) -> TokenCountResponse:
        """Counts have no noise, so a site with `privacy` does not contribute to the vocabulary."""
        return TokenCountResponse(sides=[]) if self._privacy else super().count_tokens(request)

    def compute_update(
        self, request: TrainRequest, parameters: Tensor, optimizer_state: dict[str, Tensor]
    ) -> tuple[TrainResponse, Tensor]:
        response, update = super().compute_update(request, parameters, optimizer_state)
        if self._privacy is None:
            return response, update
        PrivacyAccountant(self._accountant_file, self._privacy).record_release()
        # The server rejects a larger norm. Clipping after the noise reveals nothing more.
        max_norm = Rule.model_validate(request.rule).compute_max_update_norm(len(update), request.step_count)
        noisy_update = clip_norm(apply_gaussian_mechanism(update, self._privacy), max_norm)
        return TrainResponse(request_id=request.request_id, loss=0, token_count=0), noisy_update


def apply_gaussian_mechanism(update: Tensor, privacy: Privacy) -> Tensor:
    """The noise comes from the system's entropy, because the server knows the run's seed."""
    values = clip_norm(update.to("cpu", torch.float32).nan_to_num_(0, 0, 0), privacy.clip)
    for span in split_into_chunks(values):
        bits = torch.frombuffer(bytearray(os.urandom(8 * len(values[span]))), dtype=torch.int64)
        uniform = ((bits >> 12).double() + 0.5) / 2**52 + 0.5
        values[span] += torch.special.ndtri(uniform) * (privacy.noise * privacy.clip)
    return values


def apply_site_policy(spec: ModelSpec, policy: SitePolicy) -> ModelSpec:
    """The server's spec with the site's own pretrained model and hardware."""
    settings, hardware = spec.settings, policy.hardware
    if settings.is_pretrained:
        if policy.model is None:
            raise FedmtError("the server requests a pretrained model, but the site's `model` is not set")
        if settings.name != policy.model:
            settings = settings.model_copy(update={"name": policy.model, "revision": None})
    if spec.hardware.precision == "float32":
        hardware = hardware.model_copy(update={"precision": "float32"})
    return spec.model_copy(update={"settings": settings, "hardware": resolve_hardware(hardware, settings)})

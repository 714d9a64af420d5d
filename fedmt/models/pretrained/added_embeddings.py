"""Training the embeddings of a few added tokens while the others stay frozen.

peft's trainable tokens copy the whole embedding in every pass: for NLLB, 1 GB per decoded token.
"""

from typing import Any

import torch
from torch import Tensor, nn


class AddedEmbeddings(nn.Module):
    rows: Tensor

    def __init__(self, network: Any, rows: list[int]) -> None:
        super().__init__()
        input_embeddings, output_embeddings = network.get_input_embeddings(), network.get_output_embeddings()
        self.change = nn.Parameter(torch.zeros(len(rows), input_embeddings.embedding_dim))
        self.register_buffer("rows", torch.tensor(rows), persistent=False)
        self._tables = {input_embeddings.weight, output_embeddings.weight}
        # The encoder and the decoder have separate modules that share one weight.
        input_modules = [
            module
            for module in network.modules()
            if isinstance(module, nn.Embedding) and module.weight is input_embeddings.weight
        ]
        self._hooks = [module.register_forward_hook(self._adjust_embeddings) for module in input_modules]
        self._hooks.append(output_embeddings.register_forward_hook(self._adjust_logits))

    @torch.no_grad()
    def merge_into_embeddings(self) -> None:
        for table in self._tables:
            table[self.rows] += self.change
        for hook in self._hooks:
            hook.remove()

    def _adjust_embeddings(
        self, module: nn.Module, arguments: tuple[Tensor, ...], embedded: Tensor
    ) -> Tensor:
        one_hot = (arguments[0][..., None] == self.rows).to(embedded.dtype)
        return embedded.add(one_hot @ self.change, alpha=getattr(module, "embed_scale", 1))

    def _adjust_logits(self, _: nn.Module, arguments: tuple[Tensor, ...], logits: Tensor) -> Tensor:
        return logits.index_add_(-1, self.rows, arguments[0] @ self.change.T)

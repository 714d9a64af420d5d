"""A module's unique trainable parameters as one flat buffer."""

from collections.abc import Callable
from itertools import groupby

import torch
from torch import Tensor, nn

from fedmt.compute.flat_tensors import MatrixStack


def get_trainable_parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    """In the flat buffer's order: sorted by shape, so that matrices of equal shape can be batched."""
    named_parameters = sorted(module.named_parameters(), key=lambda item: (item[1].ndim, item[1].shape[::-1]))
    return {name: value for name, value in named_parameters if value.requires_grad}


class FlatParameters:
    """The module computes with views into one buffer of the module's dtype, so loading is one copy."""

    def __init__(self, module: nn.Module) -> None:
        self._parameters = get_trainable_parameters(module)
        self._sizes = [parameter.numel() for parameter in self._parameters.values()]
        self._buffer = torch.cat([parameter.detach().reshape(-1) for parameter in self._parameters.values()])
        for name, view in self.split_by_name(self._buffer).items():
            self._parameters[name].data = view

    def __len__(self) -> int:
        return len(self._buffer)

    @property
    def layout(self) -> list[tuple[str, tuple[int, ...]]]:
        """Each parameter's name and shape, in the buffer's order."""
        return [(name, tuple(parameter.shape)) for name, parameter in self._parameters.items()]

    def copy_values(self) -> Tensor:
        return self._buffer.clone()

    def load_values(self, values: Tensor) -> None:
        self._buffer.copy_(values)

    def split_by_name(self, buffer: Tensor) -> dict[str, Tensor]:
        chunks = zip(self._parameters.items(), buffer.split(self._sizes), strict=True)
        return {name: chunk.view(parameter.shape) for (name, parameter), chunk in chunks}

    def compute_gradient(self, loss: Tensor) -> Tensor:
        gradients = torch.autograd.grad(loss, list(self._parameters.values()), materialize_grads=True)
        return torch.cat([gradient.reshape(-1) for gradient in gradients])

    def find_spans(self, predicate: Callable[[str], bool]) -> list[slice]:
        """The buffer slices of the parameters whose names satisfy `predicate`."""
        spans, offset = [], 0
        for name, size in zip(self._parameters, self._sizes, strict=True):
            if predicate(name):
                spans.append(slice(offset, offset + size))
            offset += size
        return spans

    def find_matrix_stacks(self, predicate: Callable[[str], bool]) -> list[MatrixStack]:
        """The runs of equally shaped 2-D parameters whose names satisfy `predicate`."""
        stacks, offset = [], 0
        groups = groupby((predicate(name), value.shape) for name, value in self._parameters.items())
        for (is_selected, shape), group in groups:
            parameter_count = len(list(group))
            if is_selected and len(shape) == 2:
                stacks.append(MatrixStack(offset, parameter_count, (shape[0], shape[1]), self._buffer.dtype))
            offset += parameter_count * shape.numel()
        return stacks

"""Muon for convolutions. torch's own takes matrices only, and needs bfloat16."""

import math
from collections.abc import Iterable

import torch
from torch import nn

from glioseg.pipeline.compute import choose_dtype

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ADAM_RMS = 0.2  # steps are scaled to AdamW's usual size, so that one learning rate serves both
_MOMENTUM = 0.95


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the kernels wider than 1x1, and AdamW for everything else.

    Args:
        params, lr, weight_decay: as for AdamW.
        precision: orthogonalising is done in bfloat16 where this comes to that, else in float32.
    """

    def __init__(
        self,
        params: Iterable[nn.Parameter],
        lr: float,
        weight_decay: float,
        precision: str = "auto",
    ) -> None:
        super().__init__(params, lr=lr, weight_decay=weight_decay, foreach=True)
        reduced = choose_dtype(precision, self.param_groups[0]["params"][0].device)
        self.defaults["bfloat16"] = reduced == torch.bfloat16

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is not None and kernel.ndim > 2 and kernel.shape[-1] > 1:
                    self._step_kernel(kernel, kernel.grad, group["lr"], group["weight_decay"])
                    kernel.grad = None  # so that AdamW passes it over
        super().step()

    def _step_kernel(
        self, kernel: torch.Tensor, grad: torch.Tensor, lr: float, decay: float
    ) -> None:
        state = self.state[kernel]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(kernel))
        momentum = state["momentum"].lerp_(grad, 1 - _MOMENTUM)
        # The order of the columns makes no difference, so they stay as channels-last stores them.
        direction = grad.lerp(momentum, _MOMENTUM).movedim(1, -1)
        matrix = direction.flatten(1) / (direction.norm() + 1e-7)
        update = _orthogonalised(matrix.bfloat16() if self.defaults["bfloat16"] else matrix)
        size = lr * _ADAM_RMS * math.sqrt(max(update.shape))
        kernel.mul_(1 - lr * decay).sub_(update.view(direction.shape).movedim(-1, 1), alpha=size)


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix

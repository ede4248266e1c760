"""Muon for convolutions. torch's own takes matrices only, and computes in bfloat16."""

import math
from collections.abc import Iterable

import torch
from torch import nn

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ADAM_RMS = 0.2  # steps are scaled to AdamW's usual size, so that one learning rate serves both
_MOMENTUM = 0.95


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the kernels wider than 1x1, and AdamW for everything else."""

    def __init__(self, params: Iterable[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(params, lr=lr, weight_decay=weight_decay, foreach=True)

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
        update = _orthogonalised(grad.lerp(momentum, _MOMENTUM).flatten(1))
        size = lr * _ADAM_RMS * math.sqrt(max(update.shape))
        kernel.mul_(1 - lr * decay).sub_(update.view(kernel.shape), alpha=size)


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix

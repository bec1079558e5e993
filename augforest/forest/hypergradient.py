"""Equation 5: how a validation loss changes with the weights of the groups' training losses."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def weight_gradient(
    outer_loss: Tensor,
    group_losses: Tensor,
    weights: Tensor,
    parameters: Sequence[Tensor],
    *,
    iterations: int,
    damping: float,
) -> Tensor:
    """The gradient of `outer_loss` by `weights`, where `parameters` minimise the weighted losses.

    `damping` is a share of the curvature along the outer gradient, so it has no unit.
    """
    weights = weights.detach().to(group_losses.dtype).to(group_losses.device).requires_grad_()
    outer = _flat_gradient(outer_loss, parameters)
    inner = _flat_gradient(group_losses @ weights, parameters, create_graph=True)
    if not inner.requires_grad:
        return torch.zeros_like(weights)
    solution = solve(lambda v: _flat_gradient(inner @ v, parameters), outer, iterations, damping)
    # The inner gradient is linear in the weights, so one more pass serves every group.
    return -_flat_gradient(inner @ solution, [weights])


def solve(
    product: Callable[[Tensor], Tensor], target: Tensor, iterations: int, damping: float
) -> Tensor:
    """Conjugate gradients, given a symmetric matrix's product with any vector.

    They stop at a direction of negative curvature, along which the solution would be unbounded.
    """
    solution, residual, direction = torch.zeros_like(target), target, target
    ridge = target.new_zeros(())
    for iteration in range(iterations):
        if not residual @ residual > 1e-14 * (target @ target):
            break
        curved = product(direction)
        if iteration == 0:
            ridge = damping * curved.norm() / direction.norm()
        curved = curved + ridge * direction
        curvature = direction @ curved
        if not curvature > 0.5 * ridge * (direction @ direction):
            if iteration == 0 and curved.norm() > 0:
                return target * (target.norm() / curved.norm().maximum(ridge * target.norm()))
            break
        step = residual @ residual / curvature
        solution, remaining = solution + step * direction, residual - step * curved
        direction = remaining + (remaining @ remaining) / (residual @ residual) * direction
        residual = remaining
    return solution


def _flat_gradient(value: Tensor, inputs: Sequence[Tensor], create_graph: bool = False) -> Tensor:
    if not value.requires_grad:
        return torch.cat([torch.zeros_like(tensor).flatten() for tensor in inputs])
    parts = torch.autograd.grad(
        value, inputs, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )
    return torch.cat([part.flatten() for part in parts])

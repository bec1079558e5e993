"""An optimiser's steps as a function that autograd can differentiate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

Settings = Mapping[str, Mapping[str, Any]]


def check_optimizer(optimizer: Optimizer) -> None:
    odd = any(group.get("amsgrad") or group.get("maximize") for group in optimizer.param_groups)
    if type(optimizer) not in (SGD, Adam, AdamW) or odd:
        raise ValueError(
            f"GABO cannot differentiate through this {type(optimizer).__name__}; "
            "use SGD, Adam or AdamW, without amsgrad or maximize"
        )


def settings_of(optimizer: Optimizer, model: nn.Module) -> Settings:
    """The rate, momentum and so on for the next step, by the name of the parameter."""
    groups = [dict(group) for group in optimizer.param_groups]
    group_of = {parameter: group for group in groups for parameter in group["params"]}
    return {k: group_of[p] for k, p in model.named_parameters() if p in group_of}


@dataclass(frozen=True)
class OptimizerState:
    """The trainable parameters, and the optimiser's state for each."""

    parameters: Mapping[str, Tensor]
    states: Mapping[str, Mapping[str, Any]]

    @classmethod
    def of(cls, optimizer: Optimizer, model: nn.Module) -> Self:
        trained = settings_of(optimizer, model)
        named = {k: p for k, p in model.named_parameters() if k in trained and p.requires_grad}
        return cls(
            {name: p.detach().clone().requires_grad_() for name, p in named.items()},
            {
                name: {k: v.clone() for k, v in optimizer.state.get(p, {}).items()}
                for name, p in named.items()
            },
        )

    def after_step(self, loss: Tensor, settings: Settings) -> "OptimizerState":
        """The state after one step, given a loss that was computed from `parameters`."""
        gradients = torch.autograd.grad(
            loss, list(self.parameters.values()), create_graph=True, allow_unused=True
        )
        parameters, states = dict(self.parameters), dict(self.states)
        for name, gradient in zip(self.parameters, gradients, strict=True):
            if gradient is not None:
                rule = _adam if "betas" in settings[name] else _sgd
                moved = rule(parameters[name], gradient, states[name], settings[name])
                parameters[name], states[name] = moved
        return OptimizerState(parameters, states)


def _sgd(
    value: Tensor, gradient: Tensor, state: Mapping[str, Any], settings: Mapping[str, Any]
) -> tuple[Tensor, Mapping[str, Any]]:
    momentum, previous = settings["momentum"], state.get("momentum_buffer")
    velocity = gradient = gradient + settings["weight_decay"] * value
    if momentum and previous is not None:
        velocity = momentum * previous + (1 - settings["dampening"]) * gradient
    direction = gradient + momentum * velocity if settings["nesterov"] else velocity
    return value - settings["lr"] * direction, {"momentum_buffer": velocity}


def _adam(
    value: Tensor, gradient: Tensor, state: Mapping[str, Any], settings: Mapping[str, Any]
) -> tuple[Tensor, Mapping[str, Any]]:
    rate, decay, (first, second) = settings["lr"], settings["weight_decay"], settings["betas"]
    if settings["decoupled_weight_decay"]:
        value = value * (1 - rate * decay)
    else:
        gradient = gradient + decay * value
    step = float(state.get("step", 0)) + 1
    mean, square = (state.get(k, torch.zeros_like(value)) for k in ("exp_avg", "exp_avg_sq"))
    mean, square = mean.lerp(gradient, 1 - first), square.lerp(gradient * gradient, 1 - second)
    # The root's slope is infinite at 0, where an unused row of an embedding stays.
    root = square.clamp_min(torch.finfo(square.dtype).tiny).sqrt()
    scale = root / (1 - second**step) ** 0.5 + settings["eps"]
    moved = value.addcdiv(mean, scale, value=-float(rate) / (1 - first**step))
    return moved, {"step": step, "exp_avg": mean, "exp_avg_sq": square}

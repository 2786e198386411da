"""The experts' format: 4-bit floats, with a power of two for each 32 of a row."""

import torch
from torch import Tensor

MAGNITUDES = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def encode(weights: Tensor) -> tuple[Tensor, Tensor]:
    """Codes [..., groups, 32] and exponents [..., groups, 1]."""
    groups = weights.unflatten(-1, (-1, 32))
    # Clipping the largest a little keeps more of the small ones.
    exponents = (groups.abs().amax(-1, keepdim=True).clamp(min=1e-30) / 7).log2().ceil()
    steps = weights.new_tensor(MAGNITUDES)
    codes = torch.bucketize(groups.abs() / exponents.exp2(), (steps[1:] + steps[:-1]) / 2)
    return codes + 8 * (groups < 0), exponents


def rounded(weights: Tensor) -> Tensor:
    """The stored values, with the gradient of the unrounded ones."""
    codes, exponents = encode(weights.detach())
    values = weights.new_tensor(MAGNITUDES + [-each for each in MAGNITUDES])
    return (values[codes] * exponents.exp2()).flatten(-2) + (weights - weights.detach())


def stored(weights: Tensor) -> tuple[Tensor, Tensor]:
    """`weight_packed` and `weight_scale`."""
    codes, exponents = encode(weights)
    codes = codes.flatten(-2).to(torch.uint8)
    return codes[..., ::2] | codes[..., 1::2] << 4, (exponents[..., 0] + 127).to(torch.uint8)

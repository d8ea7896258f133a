"""A weight matrix, packed for the processor.

Each function returns the product as a function of rows of float32.
"""

from pathlib import Path

import torch

PROCESSOR = Path("/proc/cpuinfo").read_text()
HAS_BFLOAT16, HAS_VNNI = "avx512_bf16" in PROCESSOR, "vnni" in PROCESSOR
BLOCK = 64
ROTATION = torch.ones(1, 1)
while len(ROTATION) < BLOCK:
    ROTATION = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, ROTATION)


def in_16_bits(weights):
    if HAS_BFLOAT16:
        packed = torch.ops.mkldnn._reorder_linear_weight(weights, None)
        return lambda x: torch.ops.mkldnn._linear_pointwise(
            x.bfloat16(), packed, None, "none", [], ""
        ).float()
    # Weights kept as float16 halve the memory that each pass reads. The sums are still float32.
    packed = torch.ops.quantized.linear_prepack_fp16(weights.float(), None)
    return lambda x: torch.ops.quantized.linear_dynamic_fp16(x, packed)


def in_8_bits(weights):
    """Up to twice as quick."""
    torch.backends.quantized.engine = "fbgemm"
    rotated = _rotated(weights.float())
    scales, zeros = rotated.abs().amax(-1) / 127, torch.zeros(len(weights), dtype=torch.long)
    steps = torch.quantize_per_channel(rotated, scales, zeros, 0, torch.qint8)
    packed = torch.ops.quantized.linear_prepack(steps, None)
    # Without VNNI, pairs of products are summed in 16 bits, which rows of 8 bits would overflow.
    in_7_bits = not HAS_VNNI

    def times(x):
        rows = _rotated(x)
        largest = rows.abs().amax(-1, keepdim=True)
        product = torch.ops.quantized.linear_dynamic(rows.div_(largest), packed, in_7_bits)
        return product.mul_(largest)

    return times


def _rotated(rows):
    """Rotating both sides keeps their product, and spreads out the few huge values."""
    return (rows.reshape(-1, BLOCK) @ ROTATION).view(rows.shape)

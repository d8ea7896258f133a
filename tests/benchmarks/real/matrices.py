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
    steps, scales = _rounded(weights.float())
    if not HAS_VNNI:
        return _with_7_bit_rows(steps, scales)
    packed = torch.ops.onednn.qlinear_prepack(steps.to(torch.int8), None)
    scales, zeros = scales[:, 0], torch.zeros(len(weights), dtype=torch.long)

    def times(x):
        steps, own = _rounded(x)
        given = steps.add_(128).to(torch.uint8), 1.0, 128, packed, scales, zeros
        return torch.ops.onednn.qlinear_pointwise(
            *given, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(own)

    return times


def _with_7_bit_rows(steps, scales):
    """Without VNNI, pairs of products are summed in 16 bits, which rows of 8 bits would
    overflow.
    """
    torch.backends.quantized.engine = "fbgemm"
    zeros = torch.zeros(len(steps), dtype=torch.long)
    weights = torch.quantize_per_channel(steps * scales, scales[:, 0], zeros, 0, torch.qint8)
    packed = torch.ops.quantized.linear_prepack(weights, None)

    def times(x):
        rows = _rotated(x)
        largest = rows.abs().amax(-1, keepdim=True)
        return torch.ops.quantized.linear_dynamic(rows.div_(largest), packed, True).mul_(largest)

    return times


def _rotated(rows):
    """Rotating both sides keeps their product, and spreads out the few huge values."""
    return (rows.reshape(-1, BLOCK) @ ROTATION).view(rows.shape)


def _rounded(rows):
    rows = _rotated(rows)
    scales = rows.abs().amax(-1, keepdim=True) / 127
    return rows.div_(scales).round_(), scales

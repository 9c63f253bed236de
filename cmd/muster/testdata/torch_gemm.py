"""Times PyTorch on the bf16 products of muster's burn stage: the same shape, layout, values and times.

Prints the TFLOPS, and the hash of the two products as muster takes it.
"""
import zlib

import torch

SIDE, SHIFT, LEVELS = 8192, 512, 1 << 16


def signed(number):
    return number - (1 << 64)


def shifted(z, bits):
    return (z >> bits) & ((1 << (64 - bits)) - 1)


def matrix(which, count):
    """Gives the values of inputs.go in runner/internal/node/workload/burn."""
    quantiles = (torch.arange(LEVELS, dtype=torch.float64) + 0.5) / LEVELS
    normal = 2**0.5 * torch.erfinv(2 * quantiles - 1)
    # Rounding straight to 8 bits avoids a second rounding by way of fp32.
    fraction, exponent = torch.frexp(normal)
    levels = torch.ldexp(torch.round(fraction * 256) / 256, exponent).to(torch.bfloat16).cuda()
    z = (torch.arange(count // 4, device="cuda") + (which << 40)) * signed(0x9E3779B97F4A7C15)
    z = (z ^ shifted(z, 30)) * signed(0xBF58476D1CE4E5B9)
    z = (z ^ shifted(z, 27)) * signed(0x94D049BB133111EB)
    z = z ^ shifted(z, 31)
    return levels[z.view(torch.int16).long() & (LEVELS - 1)]


all_of_a = matrix(1, SIDE * SIDE + SHIFT)
both_a = [all_of_a[start : start + SIDE * SIDE].view(SIDE, SIDE) for start in (0, SHIFT)]
b = matrix(2, SIDE * SIDE).view(SIDE, SIDE)
c = torch.empty_like(b)

checksum = 0
for a in both_a:
    torch.mm(b, a.T, out=c)
    checksum = zlib.crc32(c.view(torch.int16).cpu().numpy(), checksum)


def run_for(seconds, batch=150):
    products, busy = 0, 0.0
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    while busy < seconds:
        a = both_a[products // batch % 2]
        start.record()
        for _ in range(batch):
            torch.mm(b, a.T, out=c)
        end.record()
        end.synchronize()
        products += batch
        busy += start.elapsed_time(end) / 1e3
    return 2 * SIDE**3 * products / busy / 1e12


run_for(0.5)
print(f"tflops {run_for(2):.1f} hash {checksum:08x}")

"""Compressed checkpoints and deltas of real models, against ZipNN, safetensors and XOR + zstd.

Our sizes are of whole files, and our checksums are on. Each result is checked before it is timed.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import zipnn
import zstandard
from fine_tuned import GPT2, SMOL, State, published, trained
from harness import Call, Report, Times, evict, in_turn, one_core, run_parts

import nestbuf

PEAK_OF_A_PATCH = """
import sys, torch, nestbuf
def status(name):
    return int(open("/proc/self/status").read().split(name)[1].split()[0]) << 10
live = nestbuf.load(sys.argv[1])
open("/proc/self/clear_refs", "w").write("5")  # Forgets the peak so far.
before = status("VmRSS:")
nestbuf.restore(sys.argv[2], live, in_place=True, base=live)
print(status("VmHWM:") - before, nestbuf.structural_hash(live))
"""


def size_of(state: State) -> int:
    return sum(tensor.nbytes for tensor in state.values())


def bytes_of(state: State) -> list[np.ndarray]:
    return [state[name].view(torch.uint8).numpy().ravel() for name in sorted(state)]


def check_same(left: list[np.ndarray], right: list[np.ndarray]) -> None:
    assert all(np.array_equal(a, b) for a, b in zip(left, right, strict=True))


def at_most(report: Report, label: str, ratio: float, of: str, target: float, detail: str) -> None:
    report.line(label, f"{ratio:.4f} of {of}", f"at most {target:g}", detail, ratio <= target)


def against_zipnn(report: Report, name: str, state: State, target: float, rounds: int) -> None:
    """ZipNN takes each tensor alone or all as one buffer, and the faster way counts."""
    peer = zipnn.ZipNN(bytearray_dtype=name, threads=1)
    arrays = bytes_of(state)
    ways = {"ZipNN": [np.concatenate(arrays)], "ZipNN by tensor": arrays}
    inputs = {way: [bytearray(part) for part in parts] for way, parts in ways.items()}

    def refill() -> None:  # ZipNN reorders the bits of its input in place.
        for way, parts in ways.items():
            for buffer, part in zip(inputs[way], parts, strict=True):
                np.frombuffer(buffer, np.uint8)[:] = part

    compress: dict[str, Call] = {"nestbuf": lambda: nestbuf.dumps(state, compress=True)}
    compress |= {way: lambda way=way: list(map(peer.compress, inputs[way])) for way in ways}
    stored = {way: call() for way, call in compress.items()}
    refill()
    decompress: dict[str, Call] = {"nestbuf": lambda: nestbuf.loads(stored["nestbuf"])}
    decompress |= {way: lambda way=way: list(map(peer.decompress, stored[way])) for way in ways}
    check_same(bytes_of(decompress["nestbuf"]()), arrays)
    for way, parts in ways.items():
        check_same([np.frombuffer(part, np.uint8) for part in decompress[way]()], parts)

    raw = size_of(state)
    theirs = min(sum(map(len, stored[way])) for way in ways)
    detail = f"ZipNN {theirs / raw:.4f}, of {raw / 1e6:.0f} MB"
    at_most(report, f"size of {name} weights", len(stored["nestbuf"]) / raw, "raw", target, detail)
    with one_core():
        report.speedup(f"compress {name}, one thread", in_turn(compress, rounds, refill), 2.5)
        report.speedup(f"decompress {name}, one thread", in_turn(decompress, rounds), 1.8)


def bfloat16(report: Report, _: Path, rounds: int) -> None:
    against_zipnn(report, "bfloat16", published(SMOL), 0.670, rounds)


def float32(report: Report, _: Path, rounds: int) -> None:
    # The file also has attention masks, which are no weights and shrink to nothing.
    weights = {k: tensor for k, tensor in published(GPT2).items() if not k.endswith(".attn.bias")}
    against_zipnn(report, "float32", weights, 0.835, rounds)


def moments(report: Report, _: Path, __: int) -> None:
    ratios = {}
    for name in ("exp_avg", "exp_avg_sq"):
        state = trained(20, 2e-5, name)
        ratios[name] = len(nestbuf.dumps(state, compress=True)) / size_of(state)
    detail = ", ".join(f"{name} {ratio:.4f}" for name, ratio in ratios.items())
    at_most(report, "size of Adam's two moments", sum(ratios.values()) / 2, "raw", 0.835, detail)


def time_saves(file: Path, calls: Mapping[str, Call], rounds: int) -> Times:
    def clean() -> None:
        file.unlink()
        os.sync()

    os.sync()
    return in_turn(calls, rounds, clean)


def disk(report: Report, folder: Path, rounds: int) -> None:
    state, file = published(SMOL), folder / "saved"

    def theirs() -> None:
        safetensors.torch.save_file(state, file)
        with open(file, "rb") as saved:
            os.fsync(saved.fileno())

    calls = {"nestbuf": lambda: nestbuf.save(file, state, compress=True), "safetensors": theirs}
    report.speedup("durable compressed save, bfloat16", time_saves(file, calls, rounds), 1.25)

    nestbuf.save(folder / "compressed", state, compress=True)
    nestbuf.save(folder / "plain", state)
    calls = {
        "nestbuf": lambda: nestbuf.load(folder / "compressed"),
        "our plain load": lambda: nestbuf.load(folder / "plain"),
    }
    evict(folder)
    times = in_turn(calls, rounds, lambda: evict(folder))
    report.speedup("cold compressed load, bfloat16", times, 1)


def noise(report: Report, folder: Path, rounds: int) -> None:
    state = list(np.random.default_rng(0).integers(0, 256, (128, 2 << 20), np.uint8))
    ratio = len(nestbuf.dumps(state, compress=True)) / len(nestbuf.dumps(state))
    at_most(report, "size of random bytes", ratio, "plain", 1.001, "256 MiB")
    file = folder / "saved"
    for label, durable in (("durable save", True), ("save to the page cache", False)):
        calls: dict[str, Call] = {
            "compressed": lambda d=durable: nestbuf.save(file, state, d, compress=True),
            "plain": lambda d=durable: nestbuf.save(file, state, d),
        }
        report.cost(f"{label} of random bytes", time_saves(file, calls, rounds), 1.15)


def against_xor(
    report: Report, name: str, old: State, new: State, target: float, rounds: int
) -> None:
    """zstd runs at level 1 and at its default. The smaller result counts, and the faster."""
    before, after = bytes_of(old), bytes_of(new)
    levels = {f"XOR + zstd -{level}": zstandard.ZstdCompressor(level) for level in (1, 3)}
    expand = zstandard.ZstdDecompressor().decompress

    def make_patch(way: str) -> list[bytes]:
        return [levels[way].compress(a ^ b) for a, b in zip(before, after, strict=True)]

    def apply_patch(way: str) -> list[np.ndarray]:
        pairs = zip(before, stored[way], strict=True)
        return [array ^ np.frombuffer(expand(patch), np.uint8) for array, patch in pairs]

    make: dict[str, Call] = {"nestbuf": lambda: nestbuf.dumps(new, base=old)}
    make |= {way: lambda way=way: make_patch(way) for way in levels}
    stored = {way: call() for way, call in make.items()}
    apply: dict[str, Call] = {"nestbuf": lambda: nestbuf.loads(stored["nestbuf"], base=old)}
    apply |= {way: lambda way=way: apply_patch(way) for way in levels}
    for way, call in apply.items():
        check_same(bytes_of(call()) if way == "nestbuf" else call(), after)

    ours, theirs = len(stored["nestbuf"]), min(sum(map(len, stored[way])) for way in levels)
    detail = f"nestbuf {ours / size_of(new):.4f} of raw, XOR + zstd {theirs / size_of(new):.4f}"
    at_most(report, f"size of a delta, {name}", ours / theirs, "XOR's", target, detail)
    with one_core():
        report.speedup(f"make a delta, {name}, one thread", in_turn(make, rounds), 1)
        report.speedup(f"apply a delta, {name}, one thread", in_turn(apply, rounds))


def deltas(report: Report, folder: Path, rounds: int) -> None:
    old, new = published(SMOL), trained(20, 2e-5)
    against_xor(report, "one step", old, trained(1, 1e-6), 0.75, rounds)
    against_xor(report, "20 steps", old, new, 0.6, rounds)

    base, delta = folder / "base", folder / "delta"
    nestbuf.save(base, old)
    nestbuf.save(delta, new, base=old)
    output = subprocess.check_output([sys.executable, "-c", PEAK_OF_A_PATCH, base, delta])
    peak, digest = map(int, output.split())
    assert digest == nestbuf.structural_hash(new)
    detail = f"in all, for a delta of {delta.stat().st_size / 2**20:.0f} MiB"
    label, result = "memory to apply a delta in place", f"{peak / 2**20:.0f} MiB"
    report.line(label, result, "at most 64 MiB", detail, peak <= 64 << 20)


def main() -> None:
    parts = {part.__name__: part for part in (bfloat16, float32, moments, disk, noise, deltas)}
    run_parts(__doc__, parts, 9, "zipnn", "zstandard", "safetensors", "torch")


if __name__ == "__main__":
    main()

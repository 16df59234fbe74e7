"""Measures the peak memory of `nestbuf convert`, both ways, at several sizes.

The peak is the resident set of the whole process, as GNU time (Debian's `time`) reports it.
The memory for each tensor is that peak, less the peak of converting a file with one tiny tensor.
"""

import argparse
import json
import os
import struct
import subprocess
import tempfile
from pathlib import Path

from harness import Report

MIB = 1 << 20
WORKLOADS = {  # Tensors, and the bytes of each.
    "big / 4": (64, 2 * MIB),
    "big": (256, 2 * MIB),
    "one tensor": (1, 2048 * MIB),
    "many": (100_000, 256),
}
BYTES_PER_TENSOR = 200


def write_safetensors(file: Path, count: int, size: int) -> None:
    entries = {
        f"model.layers.{i // 100}.experts.{i % 100}.weight": {
            "dtype": "F32",
            "shape": [size // 4],
            "data_offsets": [i * size, (i + 1) * size],
        }
        for i in range(count)
    }
    header = json.dumps(entries).encode()
    block = os.urandom(MIB)
    with file.open("wb") as out:
        out.write(struct.pack("<Q", len(header)) + header)
        for done in range(0, count * size, MIB):
            out.write(block[: count * size - done])


def convert(nestbuf: Path, source: Path, target: Path) -> float:
    """Removes `source` afterwards. A direct child would count this process's memory as its own."""
    command: list[str | Path] = ["time", "--format=%M", nestbuf, "convert", source, target]
    kib = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    source.unlink()
    return int(kib) / 1024


def round_trip(nestbuf: Path, count: int, size: int) -> tuple[float, float, float]:
    """In MiB: the peak from safetensors, the peak back to it, and the size of the manifest."""
    with tempfile.TemporaryDirectory() as folder:
        theirs, ours = Path(folder, "model.safetensors"), Path(folder, "model.nestbuf")
        write_safetensors(theirs, count, size)
        there = convert(nestbuf, theirs, ours)
        manifest = (ours.stat().st_size - count * size) / MIB
        return there, convert(nestbuf, ours, theirs), manifest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nestbuf", type=Path, help="the built command")
    nestbuf = parser.parse_args().nestbuf.resolve()
    report = Report()
    peaks = {name: round_trip(nestbuf, *workload) for name, workload in WORKLOADS.items()}
    for name, (count, size) in WORKLOADS.items():
        there, back, manifest = peaks[name]
        peak = max(there, back)
        report.line(
            f"peak memory converting {name}",
            f"{peak:.1f} MiB",
            "64 MiB + manifest",
            f"{count * size / MIB:.0f} MiB of tensors, manifest {manifest:.2f} MiB; "
            f"from safetensors {there:.1f} MiB, to it {back:.1f} MiB",
            peak <= 64 + manifest,
        )
    count, size = WORKLOADS["many"]
    tiny = round_trip(nestbuf, 1, size)
    for i, direction in enumerate(("from safetensors", "to safetensors")):
        each = (peaks["many"][i] - tiny[i]) * MIB / count
        report.line(
            f"memory for each tensor of many, {direction}",
            f"{each:.0f} B",
            f"at most {BYTES_PER_TENSOR} B",
            f"beyond the {tiny[i]:.1f} MiB that one tensor takes",
            each <= BYTES_PER_TENSOR,
        )


if __name__ == "__main__":
    main()

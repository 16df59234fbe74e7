"""Saves and loads on MinIO, with checksums, against obstore's bare transfers of the same bytes.

A proxy delays each request by 30 ms and holds each connection to 25 MB/s. On a small machine the
server's own work is then the limit, so a second link also holds all connections to 100 MB/s.
NESTBUF_MINIO names the server's program.
"""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import s3fs
from harness import Call, Report, measure
from obstore.store import S3Store

import nestbuf

sys.path.append(str(Path(__file__).parents[2] / "python" / "tests"))
import s3_proxy
import s3_server

MIB = 1 << 20
PART, PARTS = 8 * MIB, 32
URL = "s3://bucket/state.nestbuf"


def serve(pipe: Connection, port: int, total_rate: float) -> None:
    pipe.send(s3_proxy.Proxy(port, 0.03, 25e6, total_rate).url)
    pipe.recv()


@contextlib.contextmanager
def link(port: int, total_rate: float) -> Iterator[str]:
    """The endpoint of a proxy in another process, which the clients then have as their only one."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs, port, total_rate), daemon=True)
    process.start()
    endpoint = ours.recv()
    with pytest.MonkeyPatch.context() as patch:
        s3_server.isolate(patch, endpoint)
        yield endpoint
    process.kill()


def compare(report: Report, label: str, endpoint: str, rounds: int, compress: bool) -> None:
    chance = np.random.default_rng(0)
    numbers = (0.02 * chance.standard_normal(MIB, np.float32) for _ in range(128))
    state = {f"layer{n}": each.astype(ml_dtypes.bfloat16) for n, each in enumerate(numbers)}
    like = {name: np.ones_like(array) for name, array in state.items()}
    data = b"".join(array.tobytes() for array in state.values())
    options = s3_server.options_for(endpoint)
    store = S3Store(
        "bucket",
        endpoint=endpoint,
        access_key_id=s3_server.KEY,
        secret_access_key=s3_server.SECRET,
        region="us-east-1",
        client_options={"allow_http": True},
    )

    def put() -> None:
        store.put("bare", data, chunk_size=PART, max_concurrency=PARTS)

    def get() -> list[Any]:
        starts = range(0, len(data), PART)
        with ThreadPoolExecutor(PARTS) as pool:
            return list(pool.map(lambda at: store.get_range("bare", start=at, length=PART), starts))

    reads: dict[str, Call] = {
        "load": lambda: nestbuf.load(URL, storage_options=options),
        "restore": lambda: nestbuf.restore(URL, like, storage_options=options),
        "restore in place": lambda: nestbuf.restore(
            URL, like, in_place=True, storage_options=options
        ),
    }
    target = 1.2 if compress else 0.9

    def save() -> None:
        nestbuf.save(URL, state, compress=compress, storage_options=options)

    report.compare(f"save{label}", save, {"obstore": put}, target, rounds)
    times = measure({**reads, "obstore": get}, rounds)
    for name in reads:
        report.speedup(name + label, {"nestbuf": times[name], "obstore": times["obstore"]}, target)
    assert all(like[name].tobytes() == state[name].tobytes() for name in state)


def main() -> None:
    links = {
        "plain": (", 256 MiB in a bucket", float("inf"), False),
        "compressed": (", compressed bfloat16 at 100 MB/s", 100e6, True),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=links, default=links)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    report = Report("obstore", "s3fs")
    with s3_server.minio("/dev/shm") as port:
        for name in options.only:
            label, total_rate, compress = links[name]
            with link(port, total_rate) as endpoint:
                client = s3fs.S3FileSystem(**s3_server.options_for(endpoint))
                client.makedirs("bucket", exist_ok=True)
                compare(report, label, endpoint, options.rounds, compress)


if __name__ == "__main__":
    main()

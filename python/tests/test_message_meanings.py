"""What a message does not carry is in its schema, so a state that differs there must not fit."""

import dataclasses

import pytest
import torch

import nestbuf

Buy = dataclasses.make_dataclass("Buy", ["amount"])
Sell = dataclasses.make_dataclass("Sell", ["amount"])


def scaled(scale):
    tensor = torch.ones(2)
    tensor.scale = scale
    return {"w": tensor}


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (scaled(2), scaled(3), "with set=.*3"),
        ({"w": torch.ones(2)}, scaled(3), "with set=.*3"),
        (Buy(1), Sell(2), "its class is Sell, not Buy"),
    ],
)
def test_a_state_never_takes_on_what_another_had(tmp_path, first, second, cause):
    with pytest.raises(nestbuf.StructureError, match=cause):
        nestbuf.Schema(first).encode(second)
    with nestbuf.Log(tmp_path / "log", "a", types=[Buy, Sell]) as log:
        log.append(first)
        log.append(second)
        assert nestbuf.cache_key(log[1]) == nestbuf.cache_key(second)
        with pytest.raises(nestbuf.StructureError, match=cause):
            log[[0, 1]]

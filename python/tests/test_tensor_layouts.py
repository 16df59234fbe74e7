"""Layouts and views come back as they were, and no note can change a value."""

import io
import itertools
import math
import random
import struct

import numpy as np
import pytest
import torch
import xxhash
from checkpoint_support import assert_identical, round_trip
from tensor_routes import ROUTES, SCALE

import nestbuf
from nestbuf._frameworks.torch_adapter import TORCH
from nestbuf._values import notes

DTYPES = torch.float32, torch.bfloat16, torch.int8, torch.float64, torch.complex64, torch.bool


def _random_view(rng, flat):
    shape = [rng.randint(1, 3) for _ in range(rng.randint(0, 4))]
    start = rng.randint(0, len(flat) - math.prod(shape))
    view = flat[start : start + math.prod(shape)].view(shape)
    view = view.permute(rng.sample(range(len(shape)), len(shape)))
    if view.dtype == torch.float32 and rng.random() < 0.2:
        view = view.view(torch.int32)
    if view.is_floating_point() and rng.random() < 0.3:
        return torch.nn.Parameter(view) if rng.random() < 0.5 else view.detach().requires_grad_()
    return view


def _random_views(rng):
    """Dense views of two memories. Some overlap, some are tied and some stand alone."""
    views = []
    for _ in range(2):
        flat = torch.tensor([rng.randint(0, 3) for _ in range(100)]).to(rng.choice(DTYPES))
        views += [_random_view(rng, flat) for _ in range(rng.randint(1, 5))]
    return [*views, rng.choice(views), rng.choice(views).detach()]


def _overlap(a, b):
    return a.data_ptr() < b.data_ptr() + b.nbytes and b.data_ptr() < a.data_ptr() + a.nbytes


def _assert_as_pytorch_has_it(found, state):
    file = io.BytesIO()
    # PyTorch refuses to save one memory under two dtypes, so then the state itself is the model.
    if not any(x.dtype == torch.int32 for x in state):
        torch.save(state, file)
        state = torch.load(io.BytesIO(file.getvalue()))
    assert_identical(found, state)
    assert [x.stride() for x in found] == [x.stride() for x in state]
    for (a, b), (x, y) in zip(*(itertools.combinations(s, 2) for s in (found, state)), strict=True):
        assert _overlap(a, b) == _overlap(x, y)
        if _overlap(x, y):
            assert a.data_ptr() - b.data_ptr() == x.data_ptr() - y.data_ptr()
            assert a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


@pytest.mark.parametrize("route", ROUTES)
def test_random_views_come_back_as_from_torch_save(route, tmp_path):
    for seed in range(25 * SCALE):
        state = _random_views(random.Random(f"{route} {seed}"))
        _assert_as_pytorch_has_it(ROUTES[route](state, tmp_path), state)


def test_a_file_of_pytorchs_keeps_its_layouts_and_views(tmp_path):
    weight = torch.randn(4, 3, 2, 2).to(memory_format=torch.channels_last)
    state = [weight, weight[1], weight.transpose(0, 1), weight.clone()]
    torch.save(state, tmp_path / "a.pt")
    nestbuf.convert(tmp_path / "a.pt", tmp_path / "a.nestbuf")
    _assert_as_pytorch_has_it(nestbuf.load(tmp_path / "a.nestbuf"), state)


def test_views_share_on_a_stand_in_device(monkeypatch):
    monkeypatch.setattr(TORCH, "is_host", lambda device: False)
    for seed in range(25 * SCALE):
        state = _random_views(random.Random(seed))
        data = nestbuf.dumps(state)
        _assert_as_pytorch_has_it(nestbuf.loads(data, device="cpu"), state)
        _assert_as_pytorch_has_it(nestbuf.loads(data, like=state), state)


def test_views_are_restored_in_place(tmp_path):
    for seed in range(25 * SCALE):
        state, live = _random_views(random.Random(seed)), _random_views(random.Random(seed))
        for tensor in live:
            tensor.detach().zero_()
        addresses = [tensor.data_ptr() for tensor in live]
        nestbuf.save(tmp_path / "a.nestbuf", state, durable=False)
        nestbuf.restore(tmp_path / "a.nestbuf", live, in_place=True)
        _assert_as_pytorch_has_it(live, state)
        assert [tensor.data_ptr() for tensor in live] == addresses


@pytest.mark.parametrize("shape", [(4, 3, 2, 2), (4, 3, 1, 1), (4, 1, 3, 3), (1, 3, 1, 2)])
def test_channels_last_keeps_even_the_strides_of_dims_of_size_one(shape):
    weight = torch.randn(shape).to(memory_format=torch.channels_last)
    assert round_trip(weight).stride() == weight.stride()


@pytest.mark.parametrize("dtype", ["f4", ">i2", "m8[s]", "U3", "S1", "c16"])
@pytest.mark.parametrize("route", ["load", "restore", "background"])
def test_numpy_keeps_fortran_order_and_views(route, dtype, tmp_path):
    matrix = np.arange(6).reshape(2, 3).astype(dtype)
    state = {"a": matrix, "b": matrix.T, "row": matrix[1], "own": np.asfortranarray(matrix)}
    found = ROUTES[route](state, tmp_path)
    assert_identical(found, state)
    assert [x.strides for x in found.values()] == [x.strides for x in state.values()]
    found["b"][2, 1] = matrix[0, 0]
    assert found["a"][1, 2] == found["row"][2] == matrix[0, 0] != found["own"][1, 2]


def test_a_tensor_shares_with_a_view_of_numpys():
    weight = torch.zeros(2, 3)
    tensor, array = round_trip([weight, weight.numpy().T])
    tensor[0, 1] = 5
    assert array[1, 0] == 5


def test_other_views_come_back_as_their_values():
    weight = torch.randn(4, 4, dtype=torch.complex64)
    state = [weight, weight[::2], weight[0].expand(2, 4), weight.conj(), weight.numpy()[::-1]]
    found = round_trip(state)
    assert_identical(found, state)
    found[0].zero_()
    assert_identical(found[1:], state[1:])
    assert round_trip(weight.mH).stride() == weight.mH.stride()


def test_a_layout_is_no_part_of_a_digest_and_no_address_is_part_of_a_file():
    def views():
        weight = torch.arange(6.0).reshape(2, 3)
        return [weight, weight.T]

    state, copies = views(), [x.clone(memory_format=torch.contiguous_format) for x in views()]
    assert nestbuf.structural_hash(state, True) == nestbuf.structural_hash(copies, True)
    assert nestbuf.dumps(state) == nestbuf.dumps(views()) != nestbuf.dumps(copies)


def test_a_part_of_a_file_gets_only_the_memory_that_it_needs():
    flat = torch.arange(10_000.0)
    data = nestbuf.dumps({"flat": flat, "ends": [flat[:4], flat[2:6], flat[-6:].view(2, 3).T]})
    first, second, last = nestbuf.loads(data, subtree="ends")
    assert _overlap(first, second) and second.tolist() == [2, 3, 4, 5]
    assert last.stride() == (1, 3) and last[0].tolist() == [9994, 9997]
    assert max(x.untyped_storage().nbytes() for x in (first, last)) == 24


def test_views_that_are_cast_alike_still_share(tmp_path):
    weight = torch.zeros(4, 2)
    nestbuf.save(tmp_path / "a.nestbuf", [weight, weight[1], weight.T])
    like = [torch.empty(4, 2).half(), torch.empty(2).half(), torch.empty(2, 4).double()]
    whole, row, wide = nestbuf.restore(tmp_path / "a.nestbuf", like, cast=True).state
    row += 1
    assert whole[:, 0].tolist() == [0, 1, 0, 0]
    assert not wide.any() and wide.stride() == (1, 2)


def test_a_permuted_template_gives_its_order():
    like = torch.empty(2, 3, 2, 2).to(memory_format=torch.channels_last)
    saved = torch.randn(like.shape)
    found = round_trip(saved, like=like)
    assert found.stride() == like.stride() and torch.equal(found, saved)


def _with_text_replaced(data, old, new):
    """A file with another note of the same length, and a checksum to match."""
    assert len(old) == len(new) and old in data
    data = data.replace(old, new)
    offset, size = struct.unpack_from("<QQ", data, len(data) - 48)
    return data[:-32] + xxhash.xxh3_128_digest(data[offset : offset + size])[::-1] + data[-16:]


@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_no_note_changes_a_value(framework):
    flat = torch.arange(100_000.0)
    cube = flat[-24:].view(2, 3, 4).permute(2, 0, 1)
    state = [cube, flat[-30:], flat[-8:].view(torch.int16), flat]
    old = b"order=1,2,0;view=0,399904,32"
    data, wanted = nestbuf.dumps(state), [x.numpy() for x in state]
    rng = random.Random(0)
    hostile = [b"order=0,0,1", b"order=1,2,3", b"order=-1,0,1", b"order=" + b"1" * 22, b"=;%"]
    hostile += [b"view=0,9999999999999999,32", b"view=0,399903,32", b"view=0,399999,32"]
    hostile += [b"view=0,0,0", b"view=0,4,32", b"view=0,1,9999999999999", b"view=0,399904"]
    for _ in range(100 * SCALE):
        note = bytearray(old)
        note[rng.randrange(len(old))] = rng.choice(b"0123456789,;=")
        hostile.append(bytes(note))
    for note in hostile:
        changed = _with_text_replaced(data, old, note.ljust(len(old), b";"))
        found = nestbuf.loads(changed, framework=framework)
        assert_identical([np.asarray(x) for x in found], wanted, (note,))


def test_equal_views_from_two_saves_do_not_share():
    first, second = np.zeros((2, 2)), np.zeros((2, 2))
    data = nestbuf.dumps([first, first.T, second, second.T])
    found = nestbuf.loads(_with_text_replaced(data, b"view=2,", b"view=0,"))
    assert not np.shares_memory(found[0], found[2])


def test_any_text_can_be_an_entry():
    entries = {"value": "s:a;b=%3B%25%", "order": "1,0"}
    assert notes.read(notes.write(**entries)) == entries

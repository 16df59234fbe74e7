"""Tensors on a CUDA device. `./dev cuda` runs these, and they are skipped without one."""

import pytest
import torch

import nestbuf

DEVICE = "cuda"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def state_on(device):
    generator = torch.Generator().manual_seed(0)
    tied = torch.rand(10 << 20, generator=generator).to(device)
    return {
        "w": tied,
        "tied": tied,
        "transposed": torch.rand(700, 900, generator=generator).to(device).T,
        "half": torch.rand(5, 3, generator=generator).to(device, torch.bfloat16),
        "mask": torch.tensor([True, False], device=device),
        "scalar": torch.tensor(7, device=device),
        "empty": torch.zeros(0, 3, device=device),
    }


def assert_same(found, state):
    for name, tensor in state.items():
        assert found[name].device == tensor.device and found[name].equal(tensor), name


@pytest.mark.parametrize("compress", [False, True])
def test_tensors_come_back_where_they_were_or_are_asked_for(compress):
    state = state_on(DEVICE)
    data = nestbuf.dumps(state, compress=compress)
    loaded = nestbuf.loads(data)
    assert_same(loaded, state)
    assert loaded["w"].data_ptr() == loaded["tied"].data_ptr()
    assert_same(nestbuf.loads(data, device="cpu"), state_on("cpu"))
    assert_same(nestbuf.loads(nestbuf.dumps(state_on("cpu")), device=DEVICE), state)
    assert nestbuf.structural_hash(state) == nestbuf.structural_hash(state_on("cpu"))


def test_a_restore_in_place_takes_no_second_copy_on_the_device(tmp_path):
    state = state_on(DEVICE)
    nestbuf.save(tmp_path / "a.nestbuf", state)
    like = {name: torch.zeros_like(tensor) for name, tensor in state.items()}
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    nestbuf.restore(tmp_path / "a.nestbuf", like, in_place=True)
    assert torch.cuda.max_memory_allocated() - before < state["w"].nbytes
    assert_same(like, state)


@pytest.mark.parametrize("background", [False, True])
def test_a_save_sees_the_work_that_its_callers_stream_had_queued(tmp_path, background):
    manager = nestbuf.CheckpointManager(tmp_path, background=background)
    with torch.cuda.stream(torch.cuda.Stream()):
        w = torch.zeros(16 << 20, device=DEVICE)
        for _ in range(1000):
            w += 1
        manager.save(1, {"w": w})
        w.zero_()
    assert (manager.restore(device="cpu")[1]["w"] == 1000).all()


def test_a_delta_patches_tensors_on_the_device(tmp_path):
    live, new = state_on(DEVICE), state_on(DEVICE)
    new["w"][::1000] += 1
    nestbuf.save(tmp_path / "a.nestbuf", new, base=live)
    nestbuf.restore(tmp_path / "a.nestbuf", live, in_place=True, base=live)
    assert_same(live, new)


def test_the_devices_generator_resumes(tmp_path):
    state = {"rng": nestbuf.GlobalRandomState()}
    torch.rand(1, device=DEVICE)
    nestbuf.save(tmp_path / "a.nestbuf", state)
    drawn = torch.rand(4, device=DEVICE)
    nestbuf.restore(tmp_path / "a.nestbuf", state, in_place=True)
    assert torch.rand(4, device=DEVICE).equal(drawn)

"""The DCP backend on real process groups. distributed_ranks.py has what each rank does."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import nestbuf

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks, and reads /proc")

sends_errors = pytest.mark.skipif(
    sys.version_info >= (3, 13) and torch.__version__ < "2.11",
    reason="this PyTorch cannot pickle a traceback of this Python, to send it to the other ranks",
)


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    program = [sys.executable, Path(__file__).with_name("distributed_ranks.py")]
    log = tmp_path_factory.mktemp("ranks") / "log"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with open(log, "a") as errors, subprocess.Popen(program, stderr=errors, **pipes) as driver:

        def run(count, scenario, folder, *arguments, statuses=None):
            errors.truncate(0)
            job = json.dumps([count, scenario, str(folder), *arguments])
            print(job, file=driver.stdin, flush=True)
            reply = driver.stdout.readline()
            assert json.loads(reply or "[]") == (statuses or [0] * count), log.read_text()

        yield run


@pytest.fixture(scope="module")
def trained(ranks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    ranks(4, "train_and_save", folder)
    return folder


@pytest.mark.parametrize(
    ("count", "source", "split"), [(2, "sync", 1), (3, "async", 0), (1, "sync", 0)]
)
def test_training_continues_on_other_ranks(ranks, trained, count, source, split):
    ranks(count, "resume", trained, source, split)


def test_a_folder_is_read_without_a_process_group(trained, tmp_path):
    expected = {"run": nestbuf.load(trained / "saved.nestbuf")}
    names = ["index.nest", *(f"part-0000{rank}" for rank in range(4))]
    assert sorted(file.name[:10] for file in (trained / "sync").iterdir()) == names
    state = nestbuf.load(trained / "sync")
    assert nestbuf.structural_equal(state, expected)
    assert list(state["run"]["model"]) == list(expected["run"]["model"])

    def command(*arguments):
        return subprocess.check_output([sys.executable, "-m", "nestbuf", *arguments], text=True)

    assert "exp_avg_sq" in command("ls", trained / "sync")
    command("verify", trained / "sync")
    command("convert", trained / "sync", tmp_path / "joined.nestbuf")
    assert nestbuf.structural_equal(nestbuf.load(tmp_path / "joined.nestbuf"), expected)


def test_replicas_ties_grids_and_pipeline_stages(ranks, tmp_path):
    ranks(4, "layouts", tmp_path)


@sends_errors
def test_ranks_that_differ_in_their_data_or_their_folder(ranks, tmp_path):
    ranks(2, "differing_ranks", tmp_path)


def test_a_list_may_be_longer_on_other_ranks(ranks, tmp_path):
    ranks(3, "lists_of_each_ranks_length", tmp_path)


def test_each_rank_gets_its_own_values_back_or_is_told(ranks, tmp_path):
    ranks(3, "save_own", tmp_path)
    ranks(2, "load_lowest", tmp_path)
    with pytest.warns(UserWarning, match=r"3 ranks.*loader.seen.*lowest rank's"):
        assert nestbuf.load(tmp_path)["loader"]["seen"] == 0
    for verb in ("hash", "verify"):
        command = [sys.executable, "-m", "nestbuf", verb, tmp_path]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert ("lowest rank's" in said) == (verb == "hash")


@pytest.mark.parametrize(
    "scenario",
    [
        pytest.param("attributes_of_stages", marks=sends_errors),
        "fresh_sharded_optimizer",
        "cached_plans",
        pytest.param("one_rank_fails", marks=sends_errors),
    ],
)
def test_on_two_ranks(ranks, tmp_path, scenario):
    ranks(2, scenario, tmp_path)


@sends_errors
def test_a_rank_reads_only_its_own_chunks_and_parts(ranks, tmp_path):
    ranks(2, "save_rows", tmp_path)
    ranks(4, "load_rows", tmp_path)


@sends_errors
def test_a_killed_rank_spoils_only_the_new_checkpoint(ranks, tmp_path):
    ranks(3, "die_while_saving", tmp_path, statuses=[0, -signal.SIGKILL, 0])
    with pytest.raises(nestbuf.CorruptError, match="the step is incomplete"):
        nestbuf.load(tmp_path / "later")
    ranks(2, "save_over", tmp_path)
    assert torch.equal(nestbuf.load(tmp_path / "earlier")["w"], torch.full((4, 2), 1))
    assert torch.equal(nestbuf.load(tmp_path / "later")["w"], torch.full((4, 2), 3))

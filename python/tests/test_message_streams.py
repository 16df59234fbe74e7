"""Senders, receivers and logs."""

import io
import multiprocessing
import os
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from test_messages import STATES, Kind, Pose, TimeStep, same, small

import nestbuf
from nestbuf import Log, Receiver, Sender

TYPES = Kind, Pose, TimeStep


def stream_of(states):
    with Sender(file := io.BytesIO()) as sender:
        for state in states:
            sender.send(state)
    return file.getvalue()


@pytest.mark.parametrize("buffering", [0, -1])
def test_each_state_comes_through_a_pipe_as_it_is_sent(buffering):
    source, sink = os.pipe()
    with open(source, "rb", buffering) as reading:
        receiver = Receiver(reading, types=TYPES)
        with open(sink, "wb", buffering) as writing, Sender(writing) as sender:
            for state in STATES * 2:
                sender.send(state)
                assert same(next(receiver), state)
        assert list(receiver) == []


def test_a_sender_that_fails_or_is_dropped_writes_no_end():
    with pytest.raises(KeyError), Sender(failed := io.BytesIO()) as sender:
        sender.send(1)
        raise KeyError
    sender.close()
    with pytest.raises(nestbuf.UsageError, match="closed"):
        sender.send(2)
    Sender(dropped := io.BytesIO()).send(1)
    for file in failed, dropped:
        receiver = Receiver(io.BytesIO(file.getvalue()))
        assert next(receiver) == 1
        with pytest.raises(nestbuf.CorruptError, match="did not finish: after 1 message,"):
            next(receiver)


def test_no_end_follows_a_failed_flush():
    class Full(io.BytesIO):
        def flush(self):
            raise OSError("no space")

    sender = Sender(file := Full())
    with pytest.raises(OSError, match="no space"):
        sender.send(1)
    with pytest.raises(nestbuf.UsageError, match="an earlier write failed"):
        sender.close()
    assert file.getvalue() == stream_of([1])[:-24]


def test_closing_again_does_nothing():
    with io.BytesIO() as file:
        with Sender(file) as sender:
            sender.close()
        assert list(Receiver(io.BytesIO(file.getvalue()))) == []
    sender.close()


def test_streams_follow_one_another_on_an_open_socket():
    near, far = socket.socketpair()
    with near, far, near.makefile("wb") as buffered:
        far.settimeout(60)
        streams = [[1, "a"], [], [2]]
        for states in streams:
            with Sender(buffered) as sender:
                for state in states:
                    sender.send(state)
        assert [list(Receiver(far, stop_at_end=True)) for _ in streams] == streams


def test_a_pipe_of_multiprocessing_is_refused_with_a_way_to_use_it():
    near, far = multiprocessing.Pipe()
    with near, far:
        for end in Sender, Receiver:
            with pytest.raises(TypeError, match=r"or a socket, not a Connection: open its fileno"):
                end(near)
        with open(near.fileno(), "wb", closefd=False) as writing:
            Sender(writing).send([1])
        with open(far.fileno(), "rb", closefd=False) as reading:
            assert next(Receiver(reading)) == [1]


def test_a_socket_goes_on_after_a_timeout_and_takes_large_states():
    near, far = socket.socketpair()
    with near, far, ThreadPoolExecutor() as pool:
        far.settimeout(0.01)
        receiver, data = Receiver(far), stream_of([small()])
        near.sendall(data[:-34])
        with pytest.raises(TimeoutError):
            next(receiver)
        near.sendall(data[-34:])
        assert same(next(receiver), small())
        far.settimeout(60)
        sender, states = Sender(near), [np.full(10**6, i) for i in range(3)]
        pool.map(sender.send, states)
        assert sorted(next(receiver).sum() for _ in states) == [0, 10**6, 2 * 10**6]


def test_a_receiver_bounds_its_peer_and_reports_a_cut():
    data = stream_of([{i: np.zeros(100)} for i in range(3)])
    for option in {"max_schemas": 2}, {"max_message_bytes": 800}, {"max_schema_bytes": 1000}:
        with pytest.raises(nestbuf.LimitError, match=next(iter(option))):
            list(Receiver(io.BytesIO(data), **option))
    with pytest.raises(nestbuf.CorruptError, match="after 2 messages, the stream stops within"):
        list(Receiver(io.BytesIO(data[:-25])))


def test_a_log_holds_any_states_and_is_a_stream_with_no_end(tmp_path):
    file = tmp_path / "a.nestlog"
    for state in STATES:
        with Log(file, "a") as log:
            log.append(state)
    assert file.read_bytes() == stream_of(STATES)[:-24]
    log = pickle.loads(pickle.dumps(Log(file, types=TYPES)))
    assert all(same(*pair) for pair in zip(log, STATES, strict=True))
    with pytest.raises(nestbuf.WrongFormatError, match="log"):
        nestbuf.load(file)


def test_a_log_is_indexed_like_an_array(tmp_path):
    log = Log(tmp_path / "a.nestlog", "a")
    reader = Log(tmp_path / "a.nestlog")
    assert [log.append(small(step)) for step in range(10)] == list(range(10))
    assert (len(reader), reader[np.int64(3)]["reward"], reader[-1]["reward"]) == (10, 1.5, 4.5)
    for key in [3, 9], np.array([9, -1, 0, 4, 4]), slice(1, 8, 2), [2]:
        assert same(reader[key], nestbuf.stack(map(small, np.arange(10)[key].tolist())))
    out = reader[[0, 0]]
    assert reader.batch([1, 2], out=out)["reward"] is out["reward"]
    assert out["reward"].tolist() == [0.5, 1]
    for key in 10, -11, [1, 10], 2**70:
        with pytest.raises(IndexError):
            reader[key]
    with pytest.raises(TypeError):
        reader[np.ones(10, bool)]
    with pytest.raises(OSError, match="another Log"):
        Log(tmp_path / "a.nestlog", "a")
    log.close()
    with pytest.raises(nestbuf.UsageError, match="closed"):
        log.append(small())


def test_threads_append_and_sample_at_once(tmp_path):
    def work(step):
        record = log.append(small(step))
        return log[[record] * 8]["info"]["step"].tolist() == [step] * 8

    with Log(tmp_path / "a.nestlog", "a") as log, ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(200)))
        log.verify()


def test_a_state_past_the_limits_of_a_log_is_refused_before_it_is_written(tmp_path):
    limits = nestbuf.Limits(max_leaves=3)
    with nestbuf.Log(tmp_path / "log", "a", limits=limits) as log:
        log.append([0])
        with pytest.raises(nestbuf.LimitError, match="max_leaves"):
            log.append([0] * 4)
        assert log.append([1]) == 1
    assert list(nestbuf.Log(tmp_path / "log", limits=limits)) == [[0], [1]]

"""Rounds in which the processes of a job agree on what a manager does. Process 0 leads."""

from __future__ import annotations

import builtins
import collections
import itertools
import json
import time
from collections.abc import Callable, Iterator
from typing import Any

from .. import _errors
from .._frameworks.processes import Processes

_POLL = 1.0  # Seconds, after which a wait lets Ctrl-C in.
_CLASSES: dict[str, Any] = vars(builtins) | vars(_errors)
_calls: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)


def _nothing(*arguments: Any) -> None:
    return None


def _told(error: BaseException, rank: int) -> dict[str, Any]:
    """For the other processes, which raise the nearest class that they are sure to have."""
    if not isinstance(error, _errors.Error | OSError):
        return {"error": "RuntimeError", "text": f"in process {rank}: {error!r}"}
    name = next(cls.__name__ for cls in type(error).__mro__ if _CLASSES.get(cls.__name__) is cls)
    return {"error": name, "text": f"in process {rank}: {error}"}


class Call:
    """The rounds of one call of a manager. Every process makes the same calls, in the same order.

    An error that leaves the `with` block outside a round is told to the others in their next one.
    """

    def __init__(self, processes: Processes, run: str, verb: str, timeout: float) -> None:
        self.rank, self.count = processes.rank, processes.count
        self._processes, self.run, self._verb, self._timeout = processes, run, verb, timeout
        self._prefix = f"nestbuf/{run.encode(errors='replace').hex()}/{next(_calls[run])}"
        self._rounds = itertools.count()
        self.is_awaited = True
        """Whether the others are sure to come to another round."""

    def __enter__(self) -> Call:
        return self

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        def fail() -> None:
            raise error  # type: ignore[misc]

        if error is not None and self.is_awaited:
            self.agree(fail)

    def agree(
        self, work: Callable[[], Any] = _nothing, decide: Callable[[list[Any]], Any] = _nothing
    ) -> Any:
        """Runs `work` here, and on the leader `decide`, over all results. Returns its answer.

        Both give what JSON can hold. If either raises, or a process stays away, all raise.
        """
        self.is_awaited = False
        key = f"{self._prefix}/{next(self._rounds)}"
        own: list[BaseException] = []

        def outcome(run: Callable[[], dict[str, Any]]) -> dict[str, Any]:
            try:
                return run()
            except BaseException as error:
                own.append(error)
                return _told(error, self.rank)

        answer = outcome(lambda: {"verb": self._verb, "value": work()})
        # Ctrl-C does not wait for the others. Nor does the error of a background save that has
        # timed out: it would wait for the same process again.
        hurries = any(isinstance(x, TimeoutError) or not isinstance(x, Exception) for x in own)
        if self.rank == 0:
            answer = answer if hurries else outcome(lambda: self._lead(key, answer, decide))
            for rank in range(1, self.count):
                self._processes.put(f"{key}/to/{rank}", json.dumps(answer))
        else:
            self._processes.put(f"{key}/from/{self.rank}", json.dumps(answer))
            if not hurries:  # The leader has its own wait, and says whom it missed.
                answer = self._take(f"{key}/to/{self.rank}", 0, time.monotonic(), 2)
        if "error" not in answer:
            return answer["value"]
        while own:
            if _told(own[0], self.rank)["error"] == answer["error"]:
                raise own.pop(0)
            del own[0]
        raise _CLASSES[answer["error"]](answer["text"])

    def _lead(
        self, key: str, own: dict[str, Any], decide: Callable[[list[Any]], Any]
    ) -> dict[str, Any]:
        start, others = time.monotonic(), range(1, self.count)
        messages = [own, *(self._take(f"{key}/from/{rank}", rank, start, 1) for rank in others)]
        # Damage counts only if nothing worse happened, since a restore goes on after it.
        failures = [message for message in messages if "error" in message]
        if failures:
            return min(
                failures,
                key=lambda failure: issubclass(_CLASSES[failure["error"]], _errors.CorruptError),
            )
        for rank, message in enumerate(messages):
            if message["verb"] != self._verb:
                raise _errors.UsageError(
                    f"{self.run}: process 0 calls {self._verb}, "
                    f"but process {rank} {message['verb']}"
                )
        return {"value": decide([message["value"] for message in messages])}

    def _take(self, key: str, sender: int, start: float, timeouts: int) -> dict[str, Any]:
        while (text := self._processes.take(key, _POLL)) is None:
            if time.monotonic() - start > timeouts * self._timeout:
                raise TimeoutError(
                    f"{self.run}: process {sender} has not come to {self._verb} within "
                    f"{timeouts * self._timeout:g} s. It may have died. Every process must "
                    "make this call, with the same name for the folder, unless the manager has "
                    "jax_distributed=False"
                )
        message: dict[str, Any] = json.loads(text)
        return message

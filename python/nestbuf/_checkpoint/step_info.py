"""The entries of a run's history."""

from __future__ import annotations

import dataclasses
import datetime
from typing import Any


@dataclasses.dataclass(frozen=True)
class StepInfo:
    """What is known of a committed step without reading its tensors."""

    step: int
    metric: float | None
    time: datetime.datetime | None
    """When it was committed, in UTC. None for a step of release 0.1."""
    size: int
    """The bytes of its files, those that it shares with other steps included."""
    metadata: dict[str, str]
    is_best: bool
    damage: str
    """Why it cannot be opened, or empty. If there is a reason, only `step` is known."""


def step_info(step: int, metric: float | None, seconds: float | None, *rest: Any) -> StepInfo:
    utc = datetime.timezone.utc
    moment = None if seconds is None else datetime.datetime.fromtimestamp(seconds, utc)
    return StepInfo(step, metric, moment, *rest)

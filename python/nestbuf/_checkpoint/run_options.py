"""The options of a run, checked and in the form that the extension takes."""

from __future__ import annotations

import operator
from typing import SupportsIndex

from .._errors import UsageError


def checked_count(name: str, value: SupportsIndex | None, least: int) -> int:
    if value is None and least > 0:
        return 0
    number = operator.index(value)  # type: ignore[arg-type]
    if not least <= number < 2**63:
        raise UsageError(f"{name} must be from {least} to 2^63 - 1, not {number}")
    return number


def run_options(
    keep: int | None = None,
    keep_every: int | None = None,
    keep_best: int | None = None,
    higher_is_better: bool | None = None,
    background: bool = False,
    incremental: bool = False,
) -> dict[str, int | None]:
    return {
        "keep": checked_count("keep", keep, 1),
        "keep_every": checked_count("keep_every", keep_every, 1),
        "keep_best": checked_count("keep_best", keep_best, 1),
        "higher_is_better": None if higher_is_better is None else bool(higher_is_better),
        "background": bool(background),
        "incremental": bool(incremental),
    }

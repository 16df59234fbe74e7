"""What docs/cache-keys.md promises for a directory that an earlier release filled.

A hit is not among that: the key changes with the version of Python, and may with nestbuf's.
"""

import shutil
from pathlib import Path

import pytest
from cache_samples import Fit, fit, table

import nestbuf

FROZEN = Path(__file__).parent / "release-0.2/cache"


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(FROZEN, tmp_path / "cache")


def entries(directory, function):
    return sorted(directory.glob(f"*{function.__name__}-*/*"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [2, 3, 4])
def test_results_are_right(directory, size):
    found = nestbuf.cached(table, directory=directory)(size)
    assert nestbuf.structural_equal(found, table(size), check_types=True)
    found = nestbuf.cached(fit, directory=directory)(size)
    assert type(found) is Fit and vars(found) == {"sizes": {size, 8}, "again": found}


def test_old_entries_are_counted_evicted_and_cleared(directory):
    old = entries(directory, table)
    nestbuf.cached(directory=directory, maxsize=1)(table)(4)
    assert len(old) == 2 and not any(file.exists() for file in old)
    cached = nestbuf.cached(fit, directory=directory)
    assert cached.cache_info().currsize == 2
    cached.cache_clear()
    assert entries(directory, fit) == [] and len(entries(directory, table)) == 1


def test_an_entry_of_supported_types_loads():
    found = sorted(map(nestbuf.load, entries(FROZEN, table)), key=lambda each: each["size"])
    assert nestbuf.structural_equal(found, [table(2), table(3)], check_types=True)

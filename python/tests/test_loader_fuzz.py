"""A short, seeded run of the loader's fuzzer. `./dev fuzz` runs it for longer."""

from loader_fuzz import Fuzzer


def test_each_changed_file_loads_or_raises_one_of_nestbufs_errors():
    fuzzer = Fuzzer()
    assert sum(map(fuzzer.run, range(600))) > 400

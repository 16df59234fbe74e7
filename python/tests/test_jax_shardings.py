"""JAX arrays on several devices and in several processes. jax_programs.py has the checks."""

from jax_launch import free_port, run_together


def test_every_sharding_is_saved_hashed_and_restored(tmp_path):
    run_together("jax_programs.py", [["shardings", tmp_path]])


def test_an_array_that_no_process_holds_is_refused(tmp_path):
    port = free_port()
    run_together("jax_programs.py", [["two_processes", tmp_path, port, rank] for rank in "01"])

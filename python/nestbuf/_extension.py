"""Gives the extension the Python objects that it calls, so that it imports none of our modules."""

from __future__ import annotations

from typing import Any

from . import _core, _errors
from ._cache import digests
from ._dropins import errors as dropin_errors
from ._dropins import policies
from ._frameworks import host, interface, jax_adapter
from ._specs import UNKNOWN, TensorSpec
from ._storage import files
from ._trees import registry
from ._values import encoding


def _read_foreign_file(*arguments: Any) -> Any:
    from ._checkpoint import foreign_files  # Few programs need it, and it is slow to import.

    return foreign_files.read(*arguments)


def connect() -> None:
    """The keywords are the members of `Package`, in python/src/package.hpp."""
    _core.hand_over(
        policy=encoding.POLICY,
        expanding_policy=encoding.EXPANDING,
        template_policy=encoding.TEMPLATE,
        live_policy=encoding.LIVE,
        error=_errors.Error,
        corrupt_error=_errors.CorruptError,
        unsupported_error=_errors.UnsupportedError,
        wrong_format_error=_errors.WrongFormatError,
        error_from_native=_errors.from_native,
        locate_error=_errors.locate,
        restore_descriptor=registry.restore_descriptor,
        composites_match=policies.composites_match,
        fault_class=dropin_errors.Fault,
        not_same_error=dropin_errors.not_same,
        wrong_count_error=dropin_errors.wrong_count,
        encode_for_file=encoding.encode_for_save,
        encode_for_template=encoding.encode_for_template,
        encode_in_process=digests.encode_in_process,
        spec_class=TensorSpec,
        unknown=UNKNOWN,
        deferred_class=interface.Deferred,
        native_dtype=host.native_dtype,
        jax_place=jax_adapter.place_of,
        read_foreign_file=_read_foreign_file,
        locate_argument=files.locate_argument,
    )

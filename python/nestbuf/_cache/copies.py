"""A `copy.deepcopy` whose memo can say what a function is copied to."""

from __future__ import annotations

import copy
import runpy
import sys
import types
from typing import Any

deepcopy: Any = copy.deepcopy

if sys.version_info >= (3, 14):
    # It returns a function before it looks at the memo. So a second instance of its module is
    # changed, which no other code uses.
    deepcopy = runpy.run_module("copy")["deepcopy"]
    _names = deepcopy.__globals__
    _names["_atomic_types"] = set(_names.get("_atomic_types", ())) - {types.FunctionType}
    _names.get("_deepcopy_dispatch", {})[types.FunctionType] = lambda function, _: function

#pragma once

// NumPy's C API. It is built with the headers of NumPy 2, and asks for no more than the oldest
// NumPy that the package supports.

#include "support.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define NPY_TARGET_VERSION NPY_1_24_API_VERSION
#include <numpy/ndarrayobject.h>

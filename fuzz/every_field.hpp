#pragma once

#include "nestbuf/literal.hpp"
#include "nestbuf/message.hpp"

namespace nestbuf::fuzz {

/// A state with each kind of leaf whose size a message gives.
inline Nest<Value> every_field(const OwnedValue& matrix, const OwnedValue& any,
                               const OwnedValue& packed) {
  return list(
      {true, 1.5, "text", Value::bytes("b"), UINT64_MAX, matrix.view(), any.view(), packed.view()});
}

inline const Schema& every_field_schema() {
  static const Schema kSchema(every_field(TensorSpec{DType::int16, {{kUnknownDim, 3, kUnknownDim}}},
                                          TensorSpec{DType::float64},
                                          TensorSpec{DType::float6_e2m3fn, {{kUnknownDim}}}));
  return kSchema;
}

}  // namespace nestbuf::fuzz

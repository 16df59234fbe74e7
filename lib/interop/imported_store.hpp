#pragma once

#include <memory>
#include <string>

#include "checkpoint/store.hpp"
#include "nestbuf/interop.hpp"

namespace nestbuf::detail {

/// What a `Reader` reads safetensors or JSON from. Each tensor of `document` is a `FileRange`.
[[nodiscard]] std::shared_ptr<const Store> imported_store(Document document, std::string name,
                                                          LoadOptions options);

}  // namespace nestbuf::detail

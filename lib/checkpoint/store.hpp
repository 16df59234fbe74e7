#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "nestbuf/reader.hpp"

namespace nestbuf::detail {

/// As `Reader::load`, `mapped` and `deferred`.
enum class Fetch : std::uint8_t { loaded, mapped, deferred };

/// What a `Reader` reads from: one file, or a folder of them. Thread-safe.
class Store {
 public:
  virtual ~Store() = default;

  /// For messages.
  [[nodiscard]] virtual const std::string& name() const noexcept = 0;
  [[nodiscard]] virtual const Descriptor& structure() const noexcept = 0;
  [[nodiscard]] virtual Metadata metadata() const = 0;
  [[nodiscard]] virtual bool has_checksums() const noexcept { return true; }
  [[nodiscard]] virtual Nest<Value> fetch(Fetch how, const Place& subtree) const = 0;
  virtual void verify(const Place& subtree) const = 0;
};

[[nodiscard]] inline Reader reader_of(std::shared_ptr<const Store> store) {
  return Access::make<Reader>(std::move(store));
}

}  // namespace nestbuf::detail

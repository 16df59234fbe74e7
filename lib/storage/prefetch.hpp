#pragma once

// Work that reads deferred tensors a chunk at a time would wait for a bucket once for each chunk.
// So it first says what it is going to read, and those bytes are requested ahead of it.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "nestbuf/tensor.hpp"
#include "nestbuf/value.hpp"
#include "storage/input.hpp"

namespace nestbuf::detail {

/// The input that a `Prefetch` can serve, if its reads are costly. Any other is returned as it is.
[[nodiscard]] std::shared_ptr<const Input> prefetchable(std::shared_ptr<const Input> input);

/// Whether each read of the input is a costly request.
[[nodiscard]] inline bool is_remote(const Input& input) noexcept { return input.batch_size() > 0; }

struct InputRange {
  const Input* input;
  std::uint64_t offset;
  std::uint64_t size;
  std::byte* landing = nullptr;  // The memory that they will be read into, if that is known.
};

/// A source that knows where its bytes lie.
class LocatedSource : public TensorSource {
 public:
  [[nodiscard]] virtual bool is_remote() const = 0;
  /// Appends what `read` would read for a range of the tensor, which is not empty.
  virtual void locate(std::uint64_t offset, std::uint64_t size,
                      std::vector<InputRange>& out) const = 0;
  /// Whether `read` passes its `out` on to the input wherever `locate` gives one range of its size.
  [[nodiscard]] virtual bool is_verbatim() const { return false; }
};

/// Null unless the tensor is deferred, and reading it takes requests.
[[nodiscard]] const LocatedSource* remote_source(const Tensor& tensor);

/// While it lives, reads of the planned bytes are served from requests that threads of its own have
/// made. It holds one `batch_size` for each request that the input allows, and 64 MiB that were
/// already read. Reads outside the plan, or far out of its order, go to the input as ever.
///
/// It leaves out what a longer-lived one of the same thread has planned.
/// It borrows the tensors' sources. Its end waits for the requests in flight.
class Prefetch {
 public:
  class Window;
  /// Whether the bytes are to be kept for another pass.
  enum class Keep : std::uint8_t {
    no,
    if_few,  // If they fit in the memory that is stated above.
    all,     // Or else in a temporary file, if that takes at most half of the disk's free space.
  };

  Prefetch();
  /// Plans and starts for the tensors among these leaves.
  explicit Prefetch(std::span<const Value> leaves);
  Prefetch(const Prefetch&) = delete;
  Prefetch& operator=(const Prefetch&) = delete;
  ~Prefetch();

  /// Adds to the next plan, in the order of the reads. Tensors that are not remote are left out.
  void add(const Tensor& tensor) { add(tensor, 0, tensor.byte_size()); }
  void add(const Tensor& tensor, std::uint64_t offset, std::uint64_t size);
  /// For a tensor that will be read into `out` and nowhere else. Requests may then write straight
  /// to that memory, unverified, until the tensor has been read or the plan ends.
  void add(const Tensor& tensor, std::byte* out);
  /// Replaces the last plan, unless that has kept all of the next one's bytes.
  void start(Keep keep = Keep::no);

 private:
  std::vector<InputRange> next_;
  std::shared_ptr<Window> window_;
};

}  // namespace nestbuf::detail

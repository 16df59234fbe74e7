#include "message/open_log.hpp"

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <string>

#include "core/buffer.hpp"
#include "core/describe.hpp"
#include "core/text.hpp"
#include "message/scratch.hpp"

namespace nestbuf::detail::wire {
namespace {

CorruptError record_error(const std::string& file, std::uint64_t record, const RecordPlace& place,
                          const std::string& reason) {
  CorruptError error("record " + std::to_string(record) + ": " + reason, place.range.offset);
  error.set_file(file);
  return error;
}

// A record as a message of another schema, which it must fit.
Body recast(const Body& body, const Layout& layout, Arena& scratch) {
  const Draft draft(layout, body.view(scratch), scratch);
  const std::span frame = reserve_bytes(scratch, draft.size());
  draft.write_body(frame);
  return {layout, frame, scratch};
}

}  // namespace

OpenLog::OpenLog(const std::filesystem::path& file, LogMode mode, const Limits& limits)
    : file_(file, mode == LogMode::append), index_(file_, limits) {
  if (mode == LogMode::append) {
    lock_ = std::make_unique<FileLock>(file, 0, name(), "another Log appends to it");
    writing_process_ = ::getpid();
  }
  with_file(name(), [&] { index_.refresh(); });
  if (!lock_) return;
  with_file(name(), [&] { index_.expect_counted(); });
  if (index_.end() > 0) return;
  file_.resize(0);
  file_.append(as_bytes(bytes_of(FrameHeader::start())));
}

std::uint64_t OpenLog::size() {
  const std::scoped_lock guard(mutex_);
  with_file(name(), [&] {
    index_.refresh();
    index_.expect_counted();
  });
  return index_.size();
}

OpenLog::Summary OpenLog::summary() {
  const std::scoped_lock guard(mutex_);
  with_file(name(), [&] { index_.refresh(); });
  Summary summary = {index_.size(),
                     file_.size(),
                     index_.unfinished(),
                     {index_.schemas().begin(), index_.schemas().end()},
                     index_.damage()};
  for (CorruptError& error : summary.damage) error.set_file(name());
  return summary;
}

std::uint64_t OpenLog::append(View<const Value> state) {
  return with_file(name(), [&] {
    const std::scoped_lock guard(mutex_);
    if (!lock_) throw UsageError("the log is open only for reading");
    if (writing_process_ != ::getpid()) {
      throw UsageError("only the process that opened the log may append to it");
    }
    if (!writer_) {
      index_.refresh();
      index_.expect_counted();
      if (file_.size() != index_.end()) file_.resize(index_.end());
      writer_ = index_.writer();
    }
    const std::uint64_t record = index_.size();
    bool is_in_doubt = false;
    try {
      writer_->add(state, [&](std::span<const std::byte> bytes) {
        index_.expect_readable(bytes);
        is_in_doubt = true;
        file_.append(bytes);
        index_.take_appended(bytes);
      });
    } catch (...) {
      // The next append finds out what reached the file, as one after a kill does.
      if (is_in_doubt) writer_.reset();
      throw;
    }
    return record;
  });
}

void OpenLog::stop_appending() {
  // Released only after the mutex, since a fork takes the two in either order.
  std::unique_ptr<FileLock> released;
  const std::scoped_lock guard(mutex_);
  released.swap(lock_);
}

RecordPlace OpenLog::place_of(std::uint64_t record) {
  if (record >= index_.size()) with_file(name(), [&] { index_.refresh(); });
  if (record >= index_.size()) {
    with_file(name(), [&] { index_.expect_counted(); });
    StructureError error(ErrorCode::not_found, "no record " + std::to_string(record) +
                                                   " in a log of " +
                                                   count_of(index_.size(), "record", "records"));
    error.set_file(name());
    throw StructureError(error);
  }
  const RecordPlace place = index_.find(record);
  if (place.layout != nullptr) return place;
  throw record_error(
      name(), record, place,
      place.range.size == 0 ? "it lies in a damaged part of the log" : "its schema is damaged");
}

// What the file has lost since it was indexed reads as zeros, which no check accepts.
void OpenLog::read_frame(const RecordPlace& place, std::span<std::byte> out) const {
  std::ranges::fill(out.subspan(file_.read(place.range.offset, out)), std::byte{0});
}

Body OpenLog::body_of(std::uint64_t record, const RecordPlace& place,
                      std::span<const std::byte> frame, Arena& scratch) const {
  try {
    check_body(frame, place.layout->digest.high ^ place.serial);
    return {*place.layout, frame, scratch};
  } catch (const CorruptError& error) {
    throw record_error(name(), record, place, error.what());
  }
}

Received OpenLog::read(std::uint64_t record) {
  std::unique_lock guard(mutex_);
  const RecordPlace place = place_of(record);
  guard.unlock();
  const std::shared_ptr memory = allocate_buffer(place.range.size);
  const std::span frame(memory.get(), place.range.size);
  read_frame(place, frame);
  const Scratch scratch;
  return {body_of(record, place, frame, *scratch).layout().shared_from_this(), frame, memory};
}

Batch OpenLog::read_batch(std::span<const std::uint64_t> records, Arena& scratch) {
  std::unique_lock guard(mutex_);
  if (records.empty()) {
    with_file(name(), [&] { index_.refresh(); });
    if (index_.schemas().empty()) throw UsageError("an empty log has no schema to make a batch of");
    return {*index_.schemas().back().layout, {}, scratch};
  }
  const std::span places = scratch.generate<RecordPlace>(
      records.size(), [&](std::size_t i) { return place_of(records[i]); });
  std::uint64_t total = 0;
  const std::span ranges = scratch.generate<Range>(places.size(), [&](std::size_t i) {
    total += places[i].range.size;
    return places[i].range;
  });
  std::byte* next = reserve_bytes(scratch, total).data();
  const std::size_t gathered = file_.gather(ranges, next);
  guard.unlock();

  const Layout& layout = *places.front().layout;
  const std::span rows = scratch.generate<Body>(places.size(), [&](std::size_t i) {
    const std::span frame(std::exchange(next, next + ranges[i].size), ranges[i].size);
    if (i >= gathered) read_frame(places[i], frame);
    const Body body = body_of(records[i], places[i], frame, scratch);
    if (places[i].layout == &layout) return body;
    try {
      return recast(body, layout, scratch);
    } catch (const StructureError& error) {
      throw StructureError(error.code(),
                           "cannot stack record " + std::to_string(records[i]) + " on record " +
                               std::to_string(records.front()) + ": " + error.reason(),
                           error.path());
    }
  });
  return {layout, rows, scratch};
}

bool OpenLog::is_growing(std::uint64_t size) {
  const std::scoped_lock guard(mutex_);
  const bool is_writer = lock_ && writing_process_ == ::getpid();
  return (!is_writer && file_.is_locked()) || file_.size() != size;
}

std::vector<CorruptError> OpenLog::find_damage(const Progress& progress) {
  constexpr std::size_t kMaxFaults = 1000;
  constexpr std::uint64_t kBlock = std::uint64_t{1} << 20;
  Summary whole = summary();
  std::vector<CorruptError> faults = std::move(whole.damage);
  std::vector<std::byte> block;
  std::uint64_t start = 0;
  Arena scratch;
  for (std::uint64_t record = 0; record < whole.records && faults.size() < kMaxFaults; ++record) {
    std::unique_lock guard(mutex_);
    const RecordPlace place = index_.find(record);
    const bool is_explained = !faults.empty();
    guard.unlock();
    if (place.layout == nullptr) {
      if (!is_explained) faults.push_back(record_error(name(), record, place, "it has no schema"));
      continue;
    }
    const auto [offset, size] = place.range;
    if (offset + size > start + block.size()) {
      if (progress) progress(offset, whole.bytes);
      start = offset;
      block.resize(std::max(size, kBlock));
      read_frame(place, block);
    }
    const std::span frame = std::span(block).subspan(offset - start, size);
    try {
      static_cast<void>(body_of(record, place, frame, scratch));
      if (!header_of(frame).is_intact()) {
        throw record_error(name(), record, place, "its header is damaged");
      }
    } catch (const CorruptError& error) {
      faults.push_back(error);
    }
    scratch.reset();
  }
  if (faults.empty() && whole.unfinished_bytes > 0 && !is_growing(whole.bytes)) {
    faults
        .emplace_back("the log ends in an unfinished record, after " +
                          count_of(whole.records, "whole one", "whole ones") +
                          ": the file was cut off, or its writer was killed",
                      whole.bytes - whole.unfinished_bytes)
        .set_file(name());
  }
  std::ranges::sort(faults, {}, &Error::offset);
  return faults;
}

}  // namespace nestbuf::detail::wire

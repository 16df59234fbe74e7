#include "message/log_index.hpp"

#include <algorithm>
#include <cstddef>
#include <string>

#include "core/text.hpp"

namespace nestbuf::detail::wire {
namespace {

CorruptError lost_bytes(std::uint64_t offset, std::uint64_t end) {
  return CorruptError(
      "a header is damaged, and " + count_of(end - offset, "byte", "bytes") + " cannot be read",
      offset);
}

// Whether a damaged header still points to this size: by its size field, or else by its check.
bool suggests_size(FrameHeader header, std::uint64_t size) noexcept {
  if (header.size == size) return size >= kHeaderSize;
  header.size = size;
  return header.is_intact() || header.is_mark();
}

// Whether a gap is large enough to hide a start, a schema and this many messages.
bool can_hide_start(std::uint64_t gap, std::uint64_t messages) noexcept {
  return gap / kHeaderSize > messages + 2;
}

}  // namespace

// Reads a file forwards, in large pieces while the steps are small.
class LogIndex::Window {
 public:
  explicit Window(const LogFile& file, std::uint64_t size) noexcept : file_(&file), size_(size) {}

  /// What the file is sure to have. It falls if a new writer removes an unfinished record.
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

  /// Valid until the next call. Shorter than asked for only at the end.
  std::span<const std::byte> at(std::uint64_t offset, std::uint64_t size) {
    constexpr std::uint64_t kFarStep = 4096;
    constexpr std::uint64_t kBlock = std::uint64_t{256} << 10;
    const bool is_far = offset - std::exchange(last_, offset) > kFarStep;
    if (offset < start_ || offset + size > start_ + bytes_.size()) {
      start_ = offset;
      bytes_.resize(std::min(is_far ? size : std::max(size, kBlock), left(offset)));
      bytes_.resize(file_->read(offset, bytes_));
      size_ = std::min(size_, file_->size());
    }
    const std::span rest = std::span(bytes_).subspan(offset - start_);
    return rest.first(std::min({size, rest.size(), left(offset)}));
  }

  [[nodiscard]] std::uint64_t left(std::uint64_t offset) const noexcept {
    return size_ - std::min(offset, size_);
  }

 private:
  const LogFile* file_;
  std::uint64_t size_;
  std::uint64_t start_ = 0;
  std::uint64_t last_ = 0;
  std::vector<std::byte> bytes_;
};

void LogIndex::refresh() {
  file_size_ = file_->size();
  if (file_size_ == damaged_end_) return;
  damaged_end_ = 0;
  zeroed_end_ = 0;
  if (file_size_ <= end_) return;
  Window window(*file_, file_size_);
  if (end_ == 0 && !take_start(window)) return;
  while (take_frame(window)) {
  }
}

void LogIndex::expect_readable(std::span<const std::byte> frames) const {
  if (!header_of(frames).is_intact()) frames = frames.subspan(kHeaderSize);  // A start or restart.
  if (const FrameHeader header = header_of(frames); header.kind() == FrameKind::schema) {
    static_cast<void>(read_schema(frames.first(header.size), limits_));
  }
}

void LogIndex::take_appended(std::span<const std::byte> frames) {
  if (const FrameHeader header = header_of(frames); header.kind() == FrameKind::message) {
    add_record(header);
    end_ += header.size;
  } else {
    refresh();
  }
}

bool LogIndex::take_start(Window& window) {
  const std::span start = window.at(0, 256);
  if (start.size() < kHeaderSize && is_part_of_start(start)) return false;
  try {
    check_start(start);
  } catch (const CorruptError& error) {
    const bool is_log = error.code() != ErrorCode::newer_format &&
                        start.size() >= 2 * kHeaderSize &&
                        header_of(start.subspan(kHeaderSize)).is_intact() &&
                        header_of(start.subspan(kHeaderSize)).kind() == FrameKind::schema;
    if (!is_log) throw;
    damage_.emplace_back("the start of the log is damaged", 0);
  }
  start_anew();
  return true;
}

bool LogIndex::take_frame(Window& window) {
  const std::span bytes = window.at(end_, kHeaderSize);
  if (bytes.size() < kHeaderSize) return false;
  const FrameHeader header = header_of(bytes);
  if (header.is_intact() && header.kind() != FrameKind::lone_message) {
    if (header.size > window.left(end_)) return false;
    if (header.kind() == FrameKind::message) {
      add_record(header);
    } else {
      const std::span frame = window.at(end_, header.size);
      if (frame.size() < header.size) return false;
      add_schema(header, frame);
    }
    position_.schemas = std::max<std::uint64_t>(position_.schemas, header.number() + 1);
    end_ += header.size;
    return true;
  }
  if (header.is_mark()) {
    take_mark(header);
  } else if (is_part_of_start(bytes)) {
    start_anew();
  } else {
    return skip_damage(window);
  }
  return true;
}

void LogIndex::start_anew(StreamWriter::Position position) {
  numbered_.clear();
  position_ = position;
  end_ += kHeaderSize;
}

void LogIndex::take_mark(const FrameHeader& mark) {
  try {
    check_mark(mark, position_.count());
  } catch (CorruptError& error) {
    error.set_offset(end_);
    damage_.push_back(error);
  }
  start_anew(position_.restarted());
  if (mark.is_end()) stream_end_ = end_;
}

LogSchema* LogIndex::schema_of(std::uint32_t number) noexcept {
  const auto found = numbered_.find(number);
  return found != numbered_.end() ? &schemas_[found->second] : nullptr;
}

void LogIndex::add_schema(const FrameHeader& header, std::span<const std::byte> frame) {
  try {
    check_body(frame, position_.messages);
    schemas_.push_back({read_schema(frame, limits_)});
    numbered_[header.number()] = schemas_.size() - 1;
  } catch (CorruptError& error) {
    if (error.code() == ErrorCode::newer_format) throw;
    error.set_offset(end_);
    damage_.push_back(error);
  }
}

void LogIndex::add_record(const FrameHeader& header) {
  LogSchema* const schema = schema_of(header.number());
  const RecordPlace place = {
      {end_, header.size}, schema != nullptr ? schema->layout.get() : nullptr, position_.messages};
  const auto continues = [&](const Run& run) {
    return run.place.range.size == header.size && run.place.layout == place.layout &&
           run.place.range.offset + ((size_ - run.first) * header.size) == end_;
  };
  if (runs_.empty() || !continues(runs_.back())) runs_.push_back({size_, place});
  if (schema != nullptr) ++schema->records;
  ++position_.messages;
  ++size_;
}

// Goes on only where the number of records in the damage is certain, so that none is renumbered.
bool LogIndex::skip_damage(Window& window) {
  if (ends_in_zeros(window)) {
    zeroed_end_ = window.size();
    return false;
  }
  const std::span first = window.at(end_, kHeaderSize);
  if (first.size() < kHeaderSize) return false;
  const FrameHeader damaged = header_of(first);
  std::uint64_t budget = 2 * window.left(end_);  // Of bytes to hash, which keeps the search linear.
  for (std::uint64_t gap = kFrameAlignment; gap <= window.left(end_); gap += kFrameAlignment) {
    if (suggests_size(damaged, gap) && take_damaged_frame(window.at(end_, gap))) return true;
    const std::uint64_t offset = end_ + gap;
    const std::span bytes = window.at(offset, kHeaderSize);
    if (bytes.size() < kHeaderSize) continue;
    const FrameHeader header = header_of(bytes);
    if (is_part_of_start(bytes) || header.is_mark()) break;
    if (header.size > std::min(budget, window.left(offset)) || !header.is_intact()) continue;
    const LogSchema* const schema = schema_of(header.number());
    const bool is_message = header.kind() == FrameKind::message && schema != nullptr;
    if (!is_message && header.kind() != FrameKind::schema) continue;
    budget -= header.size;
    const std::span frame = window.at(offset, header.size);
    if (frame.size() < header.size) break;
    const std::uint64_t serial =
        header.checksum ^ hash_of_body(frame) ^ (is_message ? schema->layout->digest.high : 0);
    if (serial > position_.messages + (gap / kHeaderSize)) continue;  // It is damaged too.
    if (resume_at(gap, header, serial)) return true;
    break;
  }
  damaged_end_ = window.size();
  return false;
}

// After a power cut, a file may end in zeros where its last records were to be written. They may
// begin within a header, whose tag is otherwise never zero.
bool LogIndex::ends_in_zeros(Window& window) const {
  constexpr std::uint64_t kStep = 4096;
  for (std::uint64_t at = end_ + offsetof(FrameHeader, tag); window.left(at) > 0; at += kStep) {
    const std::span bytes = window.at(at, kStep);
    if (std::ranges::count(bytes, std::byte{0}) != std::ssize(bytes)) return false;
  }
  return true;
}

// The checksum proves that these bytes are one frame, and its key tells which kind.
bool LogIndex::take_damaged_frame(std::span<const std::byte> frame) {
  if (frame.size() < kHeaderSize) return false;
  const std::uint64_t key = header_of(frame).checksum ^ hash_of_body(frame) ^ position_.messages;
  if (frame.size() == kHeaderSize && (key ^ position_.messages) == position_.count()) {
    damage_.emplace_back("the end or restart of a stream is damaged", end_);
    start_anew(position_.restarted());
    return true;
  }
  if (key == 0) {
    damage_.emplace_back("the header of a schema is damaged", end_);
    add_schema(FrameHeader::make(frame.size(), FrameKind::schema, position_.schemas++), frame);
    end_ += frame.size();
    return true;
  }
  const bool is_message = std::ranges::any_of(numbered_, [&](const auto& entry) {
    return schemas_[entry.second].layout->digest.high == key;
  });
  if (is_message) lose(1, end_ + frame.size());
  return is_message;
}

// A serial counts the messages since the last start, so it gives the number of lost records only
// if no start is lost with them.
bool LogIndex::resume_at(std::uint64_t gap, const FrameHeader& header, std::uint64_t serial) {
  const bool is_schema = header.kind() == FrameKind::schema;
  if (is_schema && header.number() == 0 && serial == 0) {  // It follows a start.
    if (gap != kHeaderSize) return false;
    damage_.emplace_back("the start of a joined stream is damaged", end_);
    start_anew();
    return true;
  }
  if (serial < position_.messages) return false;
  if (is_schema && header.number() < position_.schemas) return false;
  const std::uint64_t lost = serial - position_.messages;
  const bool fills_gap = !is_schema && schema_of(header.number())->layout->is_fixed() &&
                         gap % header.size == 0 && gap / header.size == lost;
  if (!fills_gap && can_hide_start(gap, serial)) return false;
  lose(lost, end_ + gap);
  return true;
}

void LogIndex::lose(std::uint64_t records, std::uint64_t end) {
  damage_.push_back(lost_bytes(end_, end));
  if (records > 0) runs_.push_back({size_, {{end_, 0}, nullptr, 0}});
  position_.messages += records;
  size_ += records;
  end_ = end;
}

CorruptError LogIndex::uncounted() const {
  return CorruptError("a header is damaged, and the records after the first " +
                          std::to_string(size_) + " cannot be counted or read",
                      end_);
}

void LogIndex::expect_counted() const {
  if (damaged_end_ > 0) throw uncounted();
}

RecordPlace LogIndex::find(std::uint64_t record) const noexcept {
  const Run& run = *std::prev(std::ranges::upper_bound(runs_, record, {}, &Run::first));
  RecordPlace place = run.place;
  place.range.offset += (record - run.first) * place.range.size;
  place.serial += record - run.first;
  return place;
}

std::vector<CorruptError> LogIndex::damage() const {
  std::vector<CorruptError> damage = damage_;
  if (damaged_end_ > 0) damage.push_back(uncounted());
  if (zeroed_end_ > end_) {
    damage.emplace_back("the log ends in " + count_of(zeroed_end_ - end_, "byte", "bytes") +
                            " that are zeroed, as after a power cut: any records there are lost",
                        end_);
  }
  return damage;
}

StreamWriter LogIndex::writer() const {
  StreamWriter writer(end_ == stream_end_ ? StreamWriter::Position() : position_, false);
  for (const auto& [number, at] : numbered_) writer.adopt(schemas_[at].layout, number);
  return writer;
}

}  // namespace nestbuf::detail::wire

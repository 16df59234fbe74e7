#include "nestbuf/log.hpp"

#include "core/describe.hpp"
#include "message/objects.hpp"
#include "message/open_log.hpp"
#include "message/scratch.hpp"

namespace nestbuf {

Log::Log(const std::filesystem::path& file, LogMode mode, const Limits& limits)
    : log_(std::make_shared<detail::wire::OpenLog>(file, mode, limits)) {}

std::uint64_t Log::size() const { return log_->size(); }

void Log::sync() { log_->sync(); }

std::uint64_t Log::append_state(View<const Value> state) { return log_->append(state); }

std::uint64_t Log::append_state(detail::Object state) {
  const detail::wire::Scratch scratch;
  return log_->append(detail::wire::view_exactly(state, scratch));
}

Nest<Value> Log::operator[](std::uint64_t record) const { return log_->read(record).nest(); }

void Log::read_into(std::uint64_t record, detail::Object out) const {
  const detail::wire::Received message = log_->read(record);
  detail::with_file(log_->name(),
                    [&] { detail::wire::read_object(*message.layout, message.frame, out); });
}

Nest<Value> Log::batch(std::span<const std::uint64_t> records) const {
  const detail::wire::Scratch scratch;
  return log_->read_batch(records, *scratch).nest();
}

void Log::batch(std::span<const std::uint64_t> records, const Nest<Value>& out) const {
  const detail::wire::Scratch scratch;
  log_->read_batch(records, *scratch).write_into(out);
}

void Log::verify() const {
  const std::vector<CorruptError> faults = log_->find_damage({});
  if (!faults.empty()) throw CorruptError(faults.front());
}

}  // namespace nestbuf

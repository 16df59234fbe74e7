// `ls` for the folder of a run.

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>

#include "core/describe.hpp"
#include "core/text.hpp"
#include "ls.hpp"

namespace nestbuf::command {
namespace {

// As ISO 8601 has it, in UTC. Empty if the step has no time.
std::string time_text(const StepInfo& step) {
  if (!step.time) return "";
  const std::time_t seconds = std::chrono::system_clock::to_time_t(*step.time);
  std::tm parts{};
  std::array<char, 32> text{};
  if (::gmtime_r(&seconds, &parts) == nullptr) return "";
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

std::string remarks_on(const StepInfo& step) {
  if (!step.damage.empty()) return "  damaged: " + detail::printable(step.damage);
  std::string text = step.is_best ? "  best" : "";
  for (const auto& [key, value] : step.metadata) {
    text += "  " + summarize(key) + ": " + summarize(value);
  }
  return text;
}

}  // namespace

void print_steps(const std::string& run, std::span<const StepInfo> steps, detail::Output& out) {
  using Cells = std::array<std::string, 4>;
  std::vector<Cells> rows = {{"step", "metric", "time", "size"}};
  for (const StepInfo& step : steps) {
    rows.push_back({std::to_string(step.step), step.metric ? format_rounded(*step.metric) : "-",
                    step.time ? time_text(step) : "-",
                    step.damage.empty() ? format_size(step.size) : "-"});
  }
  std::array<std::size_t, std::tuple_size_v<Cells>> widths{};
  for (const Cells& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  out << detail::printable(run) << ": a run of " << detail::count_of(steps.size(), "step", "steps")
      << '\n';
  for (std::size_t nth = 0; nth < rows.size(); ++nth) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      out << std::string((i > 0 ? 2 : 0) + widths[i] - rows[nth][i].size(), ' ') << rows[nth][i];
    }
    out << (nth > 0 ? remarks_on(steps[nth - 1]) : "") << '\n';
  }
}

void write_steps(std::span<const StepInfo> steps, detail::JsonWriter& json) {
  json.key("steps").begin_array();
  for (const StepInfo& step : steps) {
    const std::string time = time_text(step);
    json.begin_object(detail::Lines::one).member("step", step.step);
    json.member("metric", step.metric ? Value(*step.metric) : Value());
    json.member("time", time.empty() ? Value() : Value(time)).member("size", step.size);
    json.member("best", step.is_best).key("metadata").metadata(step.metadata);
    const std::string damage = detail::printable(step.damage);
    if (!damage.empty()) json.member("damage", damage);
    json.end();
  }
  json.end();
}

}  // namespace nestbuf::command

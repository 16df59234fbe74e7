#pragma once

#include <malloc.h>

#include <fstream>
#include <string>

namespace nestbuf::bench {

/// The rise in peak resident memory during `work`, in bytes.
inline double extra_memory(const auto& work) {
  const auto status = [](const char* field) {
    std::ifstream in("/proc/self/status");
    in.exceptions(std::ios::failbit);
    std::string word;
    while (word != field) in >> word;
    in >> word;
    return std::stod(word) * 1024;
  };
  static_cast<void>(::malloc_trim(0));          // Else the work could reuse freed pages unseen.
  std::ofstream("/proc/self/clear_refs") << 5;  // Resets the peak.
  const double before = status("VmRSS:");
  work();
  return status("VmHWM:") - before;
}

}  // namespace nestbuf::bench

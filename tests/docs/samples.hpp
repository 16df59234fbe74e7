#pragma once

// What the source file that generate.py writes starts with.

#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <tuple>
#include <vector>

#include "nestbuf/nestbuf.hpp"
#include "support/temp_dir.hpp"

// A sample may stop at a result, or declare for itself what it was given. The check of a line's
// output is added to that line.
#pragma GCC diagnostic ignored "-Wmisleading-indentation"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wshadow"

namespace nestbuf::test {

/// While it lives, the current folder is a new one and standard output is collected.
class Sample {
 public:
  Sample() { std::filesystem::current_path(folder_.path()); }
  Sample(const Sample&) = delete;
  Sample& operator=(const Sample&) = delete;
  ~Sample() {
    std::cout.rdbuf(terminal_);
    std::filesystem::current_path(home_);
  }

  /// What was printed since the last call, less the newlines at its end.
  std::string take_output() {
    std::string text = std::move(output_).str();
    output_.str({});
    text.erase(text.find_last_not_of('\n') + 1);
    return text;
  }

 private:
  std::filesystem::path home_ = std::filesystem::current_path();
  TempDir folder_;
  std::stringbuf output_;
  std::streambuf* terminal_ = std::cout.rdbuf(&output_);
};

}  // namespace nestbuf::test

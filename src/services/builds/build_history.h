#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "lib/base/result.h"

namespace carrel::builds {

struct BuildRecord {
  std::string id;
  // The image's name.
  std::string name;
  int64_t started_ms = 0;
  // Zero while the build runs.
  int64_t ended_ms = 0;
  std::optional<Error> error;
  // The end of the progress and of the steps' output, and how many bytes came before that.
  std::string log;
  uint64_t skipped_bytes = 0;

  void add_output(std::string_view text);
};

// This daemon's newest builds. They are kept only in memory.
class BuildHistory {
 public:
  std::shared_ptr<BuildRecord> begin(std::string name);
  // Newest first.
  const std::deque<std::shared_ptr<BuildRecord>>& all() const { return records_; }

 private:
  std::deque<std::shared_ptr<BuildRecord>> records_;
};

}  // namespace carrel::builds

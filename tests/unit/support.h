#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel {

using testing::HasSubstr;

template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

// "CODE: message | hint", or "ok".
template <class T>
std::string outcome(const Result<T>& result) {
  if (result) return "ok";
  return concat(code_name(result.error().code), ": ", result.error().message, " | ",
                result.error().hint);
}

class TemporaryFolder {
 public:
  TemporaryFolder() { must(make_directories(path_, 0700)); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { EXPECT_TRUE(remove_tree(path_)); }

  std::string operator/(std::string_view name) const { return resolve_against(path_, name); }

 private:
  std::string path_ = "/var/tmp/carrel-unit-" + random_id();
};

}  // namespace carrel

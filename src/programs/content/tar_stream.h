#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "programs/content/work.h"

namespace carrel::content {

// Reads, decompresses and hashes an archive on a thread of its own, while the caller writes files.
class TarStream {
 public:
  TarStream(Work& work, int input, std::string step);
  TarStream(const TarStream&) = delete;
  TarStream& operator=(const TarStream&) = delete;
  ~TarStream();

  // Returns the next uncompressed bytes, which stay valid until the next call. Empty at the end.
  Result<std::string_view> next();
  // Reads what is left, and returns the digest of the whole tar.
  Result<std::string> finish();

 private:
  struct Shared;
  static Result<std::string> produce(Shared& shared);

  Work& work_;
  std::string step_;
  uint64_t input_size_ = 0;
  std::string current_;
  std::shared_ptr<Shared> shared_;
  std::thread producer_;
};

}  // namespace carrel::content

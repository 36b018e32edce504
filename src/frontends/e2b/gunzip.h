#pragma once

#include <memory>
#include <string>
#include "lib/base/result.h"

struct z_stream_s;

namespace carrel::frontends::e2b {

// Expands gzip in pieces of a bounded size.
class Gunzip {
 public:
  // The output may be at most kFreeBytes plus kLargestRatio times the input. Text compresses to
  // about a tenth, and only a run of one byte reaches a thousandth.
  static constexpr uint64_t kFreeBytes = uint64_t{64} << 20U;
  static constexpr uint64_t kLargestRatio = 200;

  Gunzip();

  // `bytes` must stay valid until next() has returned an empty piece.
  void feed(std::string_view bytes);
  // Returns the next piece of output, which is valid until the next call. The piece is empty once
  // all input has been used.
  Result<std::string_view> next();
  Result<> finish() const;

 private:
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> stream_;
  std::string buffer_;
  uint64_t taken_ = 0;
  uint64_t given_ = 0;
  bool is_between_members_ = false;
};

}  // namespace carrel::frontends::e2b

#pragma once

#include <memory>
#include <string>
#include "lib/base/result.h"

struct z_stream_s;

namespace carrel::frontends::e2b {

// Expands gzip in pieces of a bounded size.
class Gunzip {
 public:
  // Beyond this much, it may expand by no more than the ratio. Text shrinks to a tenth or so, and
  // only a run of one byte reaches a thousandth.
  static constexpr uint64_t kFreeBytes = uint64_t{64} << 20U;
  static constexpr uint64_t kLargestRatio = 200;

  Gunzip();

  // `bytes` must last until next() has returned nothing.
  void feed(std::string_view bytes);
  // Valid until the next call. Empty when all that was fed has been used.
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

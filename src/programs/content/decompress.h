#pragma once

#include <functional>
#include <string_view>

#include "lib/base/result.h"

namespace carrel::content {

// Returns the next bytes, which stay valid until the next call. Returns an empty view at the end.
using Source = std::function<Result<std::string_view>()>;

// Detects gzip, zstd, xz and bzip2 from the first bytes, and passes anything else through
// unchanged. A stream that is cut short, or fails its own checksum, is an error.
Result<Source> decompress(Source packed);

}  // namespace carrel::content

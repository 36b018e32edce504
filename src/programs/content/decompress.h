#pragma once

#include <functional>
#include <string_view>

#include "lib/base/result.h"

namespace carrel::archives {

// Returns the next bytes, which stay valid until the next call, and nothing at the end.
using Source = std::function<Result<std::string_view>()>;

// Tells gzip, zstd, xz and bzip2 from plain bytes by how they start. A stream that is cut short, or
// fails its own checksum, is an error.
Result<Source> decompress(Source packed);

}  // namespace carrel::archives

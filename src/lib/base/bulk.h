#pragma once

#include <cstdint>
#include <string_view>

#include "lib/base/result.h"

// Large copies between a file and a stream, made inside the kernel where possible. Both functions
// block, and return how many bytes were moved, which is less than `size` only if the source ended.
// `path` is used only in error messages.
namespace carrel {

Result<uint64_t> send_from_file(int file, int stream, uint64_t size, std::string_view path);
Result<uint64_t> receive_into_file(int stream, int file, uint64_t size, std::string_view path);

}  // namespace carrel

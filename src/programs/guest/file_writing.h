#pragma once

#include <sys/stat.h>
#include <string>
#include "lib/base/result.h"
#include "protocol/guest_calls.h"

namespace carrel::guest {

Result<> require_regular(const struct stat& status, const std::string& path);

// Both read the content from standard input.
Result<> write_file(const wire::WriteFile& call);
Result<> write_files(const wire::WriteFiles& call);

}  // namespace carrel::guest

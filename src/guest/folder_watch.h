#pragma once

#include "base/result.h"
#include "wire/guest_calls.h"

namespace carrel::guest {

Result<> watch_folder(const wire::WatchFolder& call);

}  // namespace carrel::guest

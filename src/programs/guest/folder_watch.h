#pragma once

#include "lib/base/result.h"
#include "protocol/guest_calls.h"

namespace carrel::guest {

Result<> watch_folder(const wire::WatchFolder& call);

}  // namespace carrel::guest

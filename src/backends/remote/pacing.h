#pragma once

#include "lib/async/loop.h"

namespace carrel::remote {

// Takes the stream to a carrel-host that is paced, as wire::HostOptions explains, and returns a
// plain stream to it. Whatever arrives is acknowledged.
Result<Fd> pace_stream(Loop& loop, Fd stream);

}  // namespace carrel::remote

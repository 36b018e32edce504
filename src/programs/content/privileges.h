#pragma once

#include "lib/base/result.h"

namespace carrel::content {

enum class Reach : uint8_t { files, files_and_internet };

// Gives up all but the power over files' owners and modes. From then on, this process can start no
// program, touch no other process, change no mount and reach no Unix socket.
Result<> drop_privileges(Reach reach);

}  // namespace carrel::content

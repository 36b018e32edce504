#pragma once

#include "lib/base/result.h"

// An ordinary user's namespace maps only one group. So a child that stays outside it gives files
// the user's other groups.
namespace carrel::changes {

// Must be called before the namespace is made. Starts nothing for a user with one group.
Result<> start_group_helper();
// Gives `file` the group of `model`, if the user is in it. Either may be an O_PATH descriptor.
void copy_group(int model, int file);

}  // namespace carrel::changes

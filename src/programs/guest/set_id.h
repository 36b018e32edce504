#pragma once

#include <sys/types.h>

#include "lib/base/fd.h"

// While a source of root's is mounted for writing, the guest sets set-id bits on a program's
// behalf. It checks and changes one open file, so a second thread cannot swap in another.
namespace carrel::guest {

// False for a file of the host's.
bool is_on_own_mount(const Fd& file);
// Call this when the launcher may have covered /usr with a second overlay.
void notice_new_usr();

// True for a folder, and for a file of the sandbox's own.
bool may_have_set_id(const Fd& file);
// Does what `thread`'s own chmod would. Returns 0 or an errno value.
int change_mode_for(pid_t thread, const Fd& file, mode_t mode);

}  // namespace carrel::guest

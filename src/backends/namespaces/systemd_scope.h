#pragma once

namespace carrel::local {

// Where systemd runs on cgroup v2 and this process has no cgroup of its own, asks systemd to move
// it to a delegated scope. A service is moved only if `may_leave_service`, because its manager
// expects to find it where it was started. A failure is only logged. This blocks.
void enter_delegated_scope(bool may_leave_service);

}  // namespace carrel::local

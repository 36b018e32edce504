#pragma once

#include "model/environment/accounts.h"
#include "programs/guest/waiting_call.h"

// With one host id, root's user namespace has no other id to change to. So the guest answers the
// calls that set and get a process's ids, by the kernel's rules. The kernel's checks of access
// still see root.
namespace carrel::guest {

// The system calls that answer_id_call() takes, besides getsockopt for SO_PEERCRED.
std::span<const long> id_calls();

// Returns false, having done nothing, for any other call. `user` is the one real account.
bool answer_id_call(const WaitingCall& waiting, const Fd& root_namespace, Owner user);

Owner effective_ids(pid_t thread);

}  // namespace carrel::guest

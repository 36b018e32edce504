#pragma once

#include "lib/base/home.h"
#include "services/conversations/backups.h"
#include "services/tokens/tokens.h"

// The daemon's part of `carrel restore`, at its first start afterwards. At any other start, these
// functions do nothing.
namespace carrel {

// A backup must not bring back a token that was revoked after it was made.
Task<Result<>> keep_revocations(const Home* home, Tokens* tokens);
// Tells each conversation of the restore. Call this after keep_revocations(), which needs the mark
// that this removes.
Task<Result<>> finish_restore(const Home* home, Backups* backups);

}  // namespace carrel

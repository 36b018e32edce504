#pragma once

#include "frontends/cli/calls.h"

namespace carrel::frontends {

enum class AttachEnd : uint8_t { ended, detached, replaced };

// Shows a job's terminal to the caller, until the job ends or the caller leaves. Ctrl-] opens a
// screen of Carrel's own, on which requests are answered. Nothing of the sandbox's reaches the
// caller meanwhile, and no typed key reaches the sandbox, so it can forge neither a question nor an
// answer.
Task<AttachEnd> show_terminal(const Caller* caller, std::shared_ptr<jobs::Jobs::Running> job,
                              TerminalSize size);

}  // namespace carrel::frontends

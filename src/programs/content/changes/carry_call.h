#pragma once

#include "programs/content/work.h"

namespace carrel::changes {

// Carries the writes in each git folder and submodule of `call.overlays` over to the host.
Result<wire::ChangeReport> carry_all(const content::Work& work, const wire::ChangesCall& call,
                                     const std::string& journal);

}  // namespace carrel::changes

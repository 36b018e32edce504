#pragma once

#include "services/conversations/conversation_services.h"

namespace carrel::cells {

// A file of interpreter/.
std::string_view interpreter_file(std::string_view name);
// Where the interpreter's bundle lies in a sandbox.
std::string interpreter_folder();

// Downloads the pinned packages, has micromamba install them in a sandbox with no network, and
// stores the result as the interpreter's bundle. `job` supplies the variables, the progress and the
// cancellation. Returns the bundle's digest.
Task<Result<std::string>> install_interpreter(ConversationServices* services, Who who,
                                              ContentJob job);

}  // namespace carrel::cells

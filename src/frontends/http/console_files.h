#pragma once

#include <string>
#include "frontends/http/route.h"

namespace carrel::frontends::http {

// Returns the folder of the console's built files, which is beside the programs.
Result<std::string> console_folder();

// `path` is relative to console_folder(), and is empty for the page itself.
Handled reply_with_console_file(Exchange* x, std::string path);

}  // namespace carrel::frontends::http

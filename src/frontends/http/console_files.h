#pragma once

#include <string>
#include "frontends/http/route.h"

namespace carrel::frontends::http {

// Where the console's built files are: beside the programs.
Result<std::string> console_folder();

// `path` is within that folder, and empty for the page itself.
Handled reply_with_console_file(Exchange* x, std::string path);

}  // namespace carrel::frontends::http

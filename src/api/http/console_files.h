#pragma once

#include <string>
#include "api/http/route.h"

namespace carrel::api::http {

// Where the console's built files are: beside the programs.
Result<std::string> console_folder();

// `path` is within that folder, and empty for the page itself.
Handled reply_with_console_file(Exchange* x, std::string path);

}  // namespace carrel::api::http

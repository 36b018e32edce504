#include "programs/carrel/browser.h"

#include <fcntl.h>
#include <unistd.h>
#include "lib/base/files.h"
#include "lib/base/home.h"
#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel::cli {

bool has_browser() {
  return ::isatty(STDOUT_FILENO) == 1 &&
         (environment_variable("DISPLAY") || environment_variable("WAYLAND_DISPLAY"));
}

// The URL goes through a private file that redirects to it, because the URL signs its holder in and
// every user of the machine can read a command line.
Result<> open_in_browser(std::string_view url) {
  if (url.find_first_of("\"<>") != std::string_view::npos) return {};
  std::string escaped;
  for (const char letter : url) escaped += letter == '&' ? "&amp;" : std::string(1, letter);
  CARREL_TRY(const Home home, Home::locate());
  CARREL_CHECK(home.prepare());
  const std::string page = home.path() + "/console.html";
  CARREL_CHECK(replace_file(
      page,
      concat(R"(<!doctype html><meta http-equiv="refresh" content="0;url=)", escaped, "\">\n"),
      0600));
  CARREL_TRY(const Fd nothing, open_path("/dev/null", O_RDWR));
  CARREL_CHECK(spawn_program({"/usr/bin/env", "xdg-open", page}, own_variables(),
                             std::array{nothing.get(), nothing.get(), nothing.get()}));
  return {};
}

}  // namespace carrel::cli

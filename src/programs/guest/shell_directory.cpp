#include "programs/guest/shell_directory.h"

#include <fcntl.h>
#include <linux/openat2.h>

#include <algorithm>
#include <array>
#include <climits>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/sandbox_paths.h"

namespace carrel::guest {

std::string new_directory_file() { return concat(kRunFolder, "/shell-", random_id()); }

void ask_for_directory(const std::string& file, std::vector<std::string>& arguments,
                       std::vector<std::string>& variables) {
  if (arguments.front() != "bash") {
    // The trap goes on the script's first line, so that line numbers in error messages do not
    // change.
    arguments.back().insert(0, concat("trap '{ pwd >|", file, " || :; } 2>/dev/null' EXIT; "));
    return;
  }
  constexpr std::string_view kKey = "BASH_ENV=";
  // The braces keep the trap out of the output of `set -x`, and `|| :` keeps it from triggering
  // `set -e`.
  std::string script = concat("trap '{ builtin pwd >|", file, " || :; } 2>/dev/null' EXIT\n");
  const auto own = std::ranges::find_if(
      variables, [&](const std::string& each) { return each.starts_with(kKey); });
  if (own == variables.end()) {
    script += "unset BASH_ENV\n";
  } else {
    script += concat(kKey, shell_word(own->substr(kKey.size())), "\n",
                     R"([ ! -r "$BASH_ENV" ] || . "$BASH_ENV")", "\n");
  }
  const auto opened = open_path(file, O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (!opened || write_fully(opened->get(), script) != 0) return;
  if (own != variables.end()) variables.erase(own);
  variables.push_back(concat(kKey, file));
}

std::string take_directory(const std::string& file) {
  // The workload could have put a symlink or a FIFO at this path, and the guest is more privileged
  // than the workload.
  const Fd opened =
      open_resolved(AT_FDCWD, file, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_NO_SYMLINKS);
  ::unlink(file.c_str());
  std::array<char, PATH_MAX> buffer;
  const ssize_t count = opened ? ::pread(opened.get(), buffer.data(), buffer.size(), 0) : 0;
  const std::string_view line(buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0)));
  if (!line.starts_with('/') || !line.ends_with('\n')) return {};
  return std::string(line.substr(0, line.size() - 1));
}

}  // namespace carrel::guest

#include "backends/remote/install_name.h"
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/home.h"
#include "lib/base/text.h"

namespace carrel::remote {

Result<std::string> read_install_name(const std::string& home) {
  const std::string file = concat(home, "/", kInstallFile);
  if (!exists(file)) CARREL_CHECK(replace_file(file, random_id() + "\n", 0600));
  CARREL_TRY(const std::string text, read_file(file, 64));
  if (trim(text).size() == 16 && from_hex(trim(text))) return std::string(trim(text));
  return fail(Code::io_error, concat(quote(file), " is damaged"),
              "restore it from a backup: it names this install on other machines");
}

Task<Result<std::string>> InstallName::get() {
  const Mutex::Lock lock = co_await naming_.lock();
  const auto job = [this] { return read_install_name(home_); };
  if (name_.empty()) {
    CARREL_CO_TRY(name_, co_await on_own_thread(&loop_, job));
  }
  co_return name_;
}

}  // namespace carrel::remote

#include "remote/install_name.h"
#include "base/files.h"
#include "base/text.h"
#include "loop/own_thread.h"

namespace carrel::remote {

Task<Result<std::string>> InstallName::get() {
  const Mutex::Lock lock = co_await naming_.lock();
  const auto job = [this]() -> Result<std::string> {
    if (!exists(file_)) CARREL_CHECK(replace_file(file_, random_id() + "\n", 0600));
    CARREL_TRY(const std::string text, read_file(file_, 64));
    if (trim(text).size() == 16 && from_hex(trim(text))) return std::string(trim(text));
    return fail(Code::io_error, concat(quote(file_), " is damaged"),
                "restore it from a backup: it names this install's folders on other machines");
  };
  if (name_.empty()) {
    CARREL_CO_TRY(name_, co_await on_own_thread(&loop_, job));
  }
  co_return name_;
}

}  // namespace carrel::remote

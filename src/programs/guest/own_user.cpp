#include "programs/guest/own_user.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/guest/set_id.h"

namespace carrel::guest {
namespace {

// The first line with an id gives that id its name, and Carrel's `user` comes first.
void drop_default_account(const std::string& path) {
  const std::string text = read_account_file(path);
  std::vector<std::string_view> lines = split(text, '\n');
  if (std::ranges::count(parse_accounts(text), kUserId, &Account::id) > 1 &&
      std::erase_if(lines, [](std::string_view line) { return line.starts_with("user:"); }) > 0)
    std::ignore = replace_file(path, join(lines, "\n") + "\n", 0644);
}

}  // namespace

void settle_user(const GuestSetup& setup) {
  const Account& user = setup.user;
  if (!setup.is_build && user.id == kUserId && user.name != default_account().name) {
    drop_default_account("/etc/passwd");
    drop_default_account("/etc/group");
  }
  for (const std::string& path : setup.own_folders) {
    const Result<Fd> folder = open_path(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    struct stat status{};
    if (folder && is_on_own_mount(*folder) && ::fstat(folder->get(), &status) == 0 &&
        status.st_uid != user.id)
      std::ignore = ::fchown(folder->get(), user.id, user.group);
  }
}

}  // namespace carrel::guest

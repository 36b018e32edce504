#include "programs/guest/client_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "model/config/trust_files.h"
#include "model/environment/client_settings.h"
#include "model/environment/command.h"
#include "model/plan/machine.h"
#include "programs/guest/path_walk.h"
#include "programs/guest/processes.h"

namespace carrel::guest {
namespace {

std::string trusted_by_image() {
  for (const char* path : kSystemTrustFiles) {
    // A workload may have put a FIFO at this path, so the open must not block.
    const auto file = open_path(path, O_RDONLY | O_NONBLOCK);
    struct stat status{};
    if (!file || ::fstat(file->get(), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size == 0)
      continue;
    if (const auto text = read_to_end(file->get(), size_t{4} << 20U)) return *text + "\n";
  }
  return "";
}

}  // namespace

bool ClientFiles::write_authority(const std::string& authority) const {
  const std::string all = trusted_by_image() + authority;
  return replace_file(std::string(kAuthorityFile), authority, 0644) &&
         replace_file(std::string(kTrustFile), all, 0644) &&
         replace_file(std::string(kJavaTrustFile), java_trust_store(all), 0644);
}

bool ClientFiles::write_settings(const std::map<std::string, std::string>& files,
                                 std::span<const Zone> zones) const {
  const std::string folder(kClientSettingsFolder);
  if (!make_directories(folder, 0755)) return false;
  for (const auto& [name, text] : files_) {
    if (!files.contains(name)) ::unlink(resolve_against(folder, name).c_str());
  }
  return std::ranges::all_of(files, [&](const auto& each) {
    const std::string path = resolve_against(folder, each.first);
    if (!replace_file(path, each.second, 0644)) return false;
    // `npm config set` writes there.
    std::ignore = ::lchown(path.c_str(), user_.uid, user_.gid);
    if (std::ranges::count(kBrieflyLinkedFiles, each.first) > 0 &&
        (files_.contains(each.first) || !has_children()))
      return true;
    const std::string link = link_for_client_file(each.first, setup_.user.home);
    const auto place =
        link.empty() || setup_.is_build ? std::nullopt : resolve_for(::getpid(), link, false);
    if (!place || zone_at(zones, place->path) != nullptr) return true;
    for (size_t end = 0; (end = link.find('/', end + 1)) != std::string::npos;) {
      const std::string above = link.substr(0, end);
      if (::mkdir(above.c_str(), 0755) == 0 && is_within(above, setup_.user.home))
        std::ignore = ::lchown(above.c_str(), user_.uid, user_.gid);
    }
    // A file of the sandbox's own stays.
    std::ignore = ::symlink(path.c_str(), link.c_str());
    return true;
  });
}

void ClientFiles::remove_earlier_links() const {
  for (const char* name : kBrieflyLinkedFiles) {
    const std::string link = link_for_client_file(name, setup_.user.home);
    if (read_link(AT_FDCWD, link).value_or("") == resolve_against(kClientSettingsFolder, name))
      ::unlink(link.c_str());
  }
}

void ClientFiles::adopt(const wire::Rules& rules) {
  if (rules.git != git_ && replace_file(std::string(kGitIgnoreFile), rules.git.ignore, 0644) &&
      replace_file(std::string(kGitConfigFile), rules.git.config, 0644))
    git_ = rules.git;
  if (!rules.authority.empty() && rules.authority != authority_ && write_authority(rules.authority))
    authority_ = rules.authority;
  if (rules.client_files != files_ && write_settings(rules.client_files, rules.zones))
    files_ = rules.client_files;
}

}  // namespace carrel::guest

#include "backends/namespaces/host_image.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "backends/namespaces/host_facts.h"
#include "backends/namespaces/host_settings.h"
#include "backends/namespaces/usr_mirror.h"
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "model/environment/sandbox_paths.h"
#include "model/plan/host_etc.h"
#include "model/plan/layout.h"
#include "model/plan/system_folders.h"

namespace carrel::local {
namespace {

struct Folder {
  std::string_view path;
  mode_t mode = 0755;
  uint32_t owner = 0;
};

constexpr auto kFolders = std::to_array<Folder>({
    {"/dev"},
    {"/etc"},
    {"/home"},
    {"/home/user", 0755, kUserId},
    {"/media"},
    {"/mnt"},
    {"/opt"},
    {"/proc"},
    {"/root", 0700},
    {"/run"},
    {"/srv"},
    {"/sys"},
    {"/tmp", 01777},
    {"/usr"},
    {"/var"},
    {"/var/backups"},
    {"/var/cache"},
    {"/var/lib"},
    {"/var/log"},
    {"/var/spool"},
    {"/var/tmp", 01777},
    {kWorkspace, 0755, kUserId},
});

using Pair = std::pair<std::string_view, std::string_view>;

constexpr auto kLinks = std::to_array<Pair>({
    {"/etc/localtime", "/usr/share/zoneinfo/Etc/UTC"},
    {"/etc/mtab", "../proc/self/mounts"},
    {"/var/run", "../run"},
    {"/var/lock", "../run/lock"},
});

constexpr auto kGenerated = std::to_array<Pair>({
    {"/etc/nsswitch.conf",
     "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n"},
    {"/etc/machine-id", kMachineId},
    {"/etc/timezone", "Etc/UTC\n"},
    {"/etc/profile", "[ -z \"$BASH\" ] || [ -z \"$PS1\" ] || . /etc/bash.bashrc\n"},
    {"/etc/bash.bashrc", "[ -z \"$PS1\" ] || PS1='\\u@\\h:\\w\\$ '\n"},
});

// Installed packages count on the accounts that they made.
Result<> add_accounts(const TreeBuilder& tree) {
  const std::string users = concat(
      "root:x:0:0:root:/root:/bin/bash\n", system_accounts(read_account_file("/etc/passwd"), false),
      kUserPasswdStart, "/bin/bash\nnobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n");
  std::string no_passwords;
  for (const Account& each : parse_accounts(users)) no_passwords += each.name + ":*:::::::\n";
  CARREL_CHECK(tree.file("/etc/passwd", users));
  CARREL_CHECK(tree.file("/etc/shadow", no_passwords, 0640));
  return tree.file("/etc/group",
                   concat("root:x:0:\n", system_accounts(read_account_file("/etc/group"), true),
                          kUserGroupLine, "\nnogroup:x:65534:\n"));
}

Result<> build_root(const TreeBuilder& tree) {
  CARREL_CHECK(tree.folder(""));
  for (const Folder& each : kFolders) CARREL_CHECK(tree.folder(each.path, each.mode, each.owner));
  for (const std::string_view name : kSystemFolders) {
    if (const auto target = read_link(AT_FDCWD, std::string(name))) {
      CARREL_CHECK(tree.link(name, *target));
    } else if (exists(std::string(name))) {
      CARREL_CHECK(tree.folder(name));
    }
  }
  for (const auto& [path, target] : kLinks) CARREL_CHECK(tree.link(path, target));
  for (const auto& [path, content] : kGenerated) CARREL_CHECK(tree.file(path, content));
  CARREL_CHECK(add_accounts(tree));
  CARREL_CHECK(tree.file(kNpmSettings, concat("prefix=", kUserPrefix, "\n")));
  for (const auto& [path, content] : kNetworkFiles) CARREL_CHECK(tree.file(path, content));
  return share_host_settings(tree);
}

Result<> build_sys(const TreeBuilder& tree) {
  CARREL_CHECK(tree.folder("/devices/system"));
  for (const std::string_view name : {"cpu", "memory", "pids"})
    CARREL_CHECK(tree.folder(concat("/fs/cgroup/", name)));
  CARREL_CHECK(tree.file("/fs/cgroup/cpuset.cpus", ""));
  return tree.file("/fs/cgroup/cpuacct.usage", "");
}

Result<> build_step_layer(const TreeBuilder& tree) {
  for (const std::string_view path :
       std::to_array<std::string_view>({"/dev", "/proc", kRunFolder, "/sys"}))
    CARREL_CHECK(tree.folder(path));
  CARREL_CHECK(tree.folder("/tmp", 01777));
  CARREL_CHECK(tree.file(kLoginScriptFile, kLoginScript));
  for (const auto& [path, content] : kNetworkFiles) CARREL_CHECK(tree.file(path, content));
  return {};
}

std::string stamp(const struct stat& status) {
  return concat(status.st_ino, " ", status.st_ctim.tv_sec, " ", status.st_ctim.tv_nsec, "\n");
}

}  // namespace

Result<HostImage> HostImage::open(const std::string& folder, const MachineFacts& facts) {
  HostImage image;
  image.folder_ = folder;
  image.facts_ = facts;
  CARREL_TRY(const std::string guest, sibling_program("carrel-guest"));
  CARREL_TRY(image.guest_, open_path(guest, O_RDONLY));
  // Installing a package changes one of these folders. If they cannot be watched, the image is
  // checked before every sandbox.
  image.changes_.reset(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  for (const char* watched :
       {"/etc", "/etc/alternatives", "/etc/ssl/certs", "/var/lib/dpkg", "/usr/local"}) {
    if (::inotify_add_watch(image.changes_.get(), watched,
                            IN_CREATE | IN_DELETE | IN_MOVE | IN_CLOSE_WRITE) < 0 &&
        errno != ENOENT) {
      image.changes_.reset();
    }
  }
  return image;
}

bool HostImage::may_be_stale() {
  std::array<char, 4096> events;
  while (::read(changes_.get(), events.data(), events.size()) > 0) stale_ = true;
  return stale_ || !changes_;
}

std::string HostImage::fingerprint() const {
  // The boot id is included because an image is never synced to disk, so an image from before a
  // power cut cannot be trusted.
  std::string stamps = concat(boot_id(), facts_.ids.uid, " ", facts_.ids.gid, " ",
                              static_cast<int>(facts_.usr), "\n");
  struct stat status{};
  if (::fstat(guest_.get(), &status) == 0) stamps += stamp(status);
  // The generated files' contents are compiled into the daemon, so a new daemon needs a new image.
  if (::stat("/proc/self/exe", &status) == 0) stamps += stamp(status);
  std::vector<std::string> sources = setting_sources();
  for (const std::string& name : names_in("/usr/local")) sources.push_back("/usr/local/" + name);
  for (const std::string& path : sources) {
    if (::lstat(path.c_str(), &status) == 0) stamps += concat(path, " ", stamp(status));
  }
  return stable_hash(stamps);
}

Result<std::string> HostImage::generate() {
  std::string name = "host-" + fingerprint();
  const std::string finished = concat(folder_, "/", layout::kImages, "/", name);
  const std::string guest_name = concat("/", layout::kImageGuest);
  if (!exists(finished)) {
    const std::string draft = concat(folder_, "/", layout::kScratch, "/", random_id());
    const AtExit remove_draft([&] { std::ignore = remove_tree(draft); });
    const TreeBuilder image(draft, facts_.ids);
    CARREL_CHECK(image.folder(""));
    ::lseek(guest_.get(), 0, SEEK_SET);
    CARREL_TRY(const std::string guest, read_to_end(guest_.get(), SIZE_MAX));
    CARREL_CHECK(image.file(guest_name, guest, 0555));
    const auto part = [&](std::string_view folder) {
      return TreeBuilder(resolve_against(draft, folder), facts_.ids);
    };
    CARREL_CHECK(build_root(part(layout::kImageRoot)));
    CARREL_CHECK(build_sys(part(layout::kImageSys)));
    CARREL_CHECK(build_step_layer(part(layout::kImageBuild)));
    CARREL_CHECK(begin_usr_mirror(resolve_against(draft, layout::kImageUsr), facts_));
    if (::rename(draft.c_str(), finished.c_str()) != 0) return fail_errno("make", finished);
  }
  stale_ = false;
  return name;
}

}  // namespace carrel::local

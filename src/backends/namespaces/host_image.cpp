#include "backends/namespaces/host_image.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "backends/namespaces/host_facts.h"
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "model/plan/plan.h"

namespace carrel::local {
namespace {

// The only parts of the host's /etc that a sandbox gets: files that programs in /usr need, and that
// do not normally hold passwords.
constexpr std::string_view kSharedFromEtc =
    "alternatives ld.so.cache ld.so.conf ld.so.conf.d os-release lsb-release debian_version "
    "ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates/extracted pki/ca-trust/extracted "
    "pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf crypto-policies/back-ends "
    "services protocols mime.types magic locale.alias shells inputrc terminfo fonts manpath.config "
    "groff vim/vimrc python3* java-*-openjdk maven/m2.conf maven/logging ImageMagick-* "
    "R/ldpaths R/Makeconf R/Renviron texmf/web2c";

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
    {"/var/cache"},
    {"/var/lib"},
    {"/var/log"},
    {"/var/tmp", 01777},
    {kWorkspace, 0755, kUserId},
});

using Pair = std::pair<std::string_view, std::string_view>;

constexpr auto kLinks = std::to_array<Pair>({
    {"/etc/mtab", "../proc/self/mounts"},
    {"/var/run", "../run"},
    {"/var/lock", "../run/lock"},
});

constexpr auto kGenerated = std::to_array<Pair>({
    {"/etc/nsswitch.conf",
     "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n"},
    {"/etc/profile", "[ -z \"$BASH\" ] || [ -z \"$PS1\" ] || . /etc/bash.bashrc\n"},
    {"/etc/bash.bashrc", "[ -z \"$PS1\" ] || PS1='\\u@\\h:\\w\\$ '\n"},
});

std::vector<std::string> shared_paths() {
  std::vector<std::string> paths;
  for (const std::string_view pattern : split(kSharedFromEtc, ' ')) {
    glob_t matches{};
    if (::glob(concat("/etc/", pattern).c_str(), 0, nullptr, &matches) == 0) {
      paths.insert(paths.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
    }
    ::globfree(&matches);
  }
  return paths;
}

// Builds a file tree whose owners and modes do not depend on the daemon's umask or group.
class TreeBuilder {
 public:
  TreeBuilder(std::string root, HostIds ids) : root_(std::move(root)), ids_(ids) {}

  Result<> folder(std::string_view path, mode_t mode = 0755, uint32_t owner = 0) const {
    const std::string full = concat(root_, path);
    if (exists(full)) return {};
    if (!path.empty() && parent_of(path) != "/") CARREL_CHECK(folder(parent_of(path)));
    if (::mkdir(full.c_str(), 0700) != 0) return fail_errno("make", full);
    CARREL_CHECK(own(full, owner));
    if (::chmod(full.c_str(), mode) != 0) return fail_errno("set the mode of", full);
    return {};
  }

  Result<> file(std::string_view path, std::string_view content, mode_t mode = 0644) const {
    const std::string full = concat(root_, path);
    CARREL_TRY(const Fd made, open_path(full, O_WRONLY | O_CREAT | O_EXCL, 0600));
    if (const int error = write_fully(made.get(), content)) return fail_errno("write", full, error);
    if (::fchmod(made.get(), mode) != 0) return fail_errno("set the mode of", full);
    return own(full, 0);
  }

  Result<> link(std::string_view path, std::string_view target) const {
    const std::string full = concat(root_, path);
    if (::symlink(std::string(target).c_str(), full.c_str()) != 0) return fail_errno("make", full);
    return own(full, 0);
  }

  // Copies `path` from the host, skipping anything that is not world-readable and any file that
  // contains a private key.
  Result<> share(const std::string& path) const {
    struct stat status{};
    if (::lstat(path.c_str(), &status) != 0 || (status.st_mode & S_IROTH) == 0) return {};
    CARREL_CHECK(folder(parent_of(path)));
    if (S_ISLNK(status.st_mode)) {
      const auto target = read_link(AT_FDCWD, path);
      return target ? link(path, *target) : Result<>();
    }
    if (S_ISREG(status.st_mode)) {
      const auto content = read_file(path);
      if (!content || content->contains("PRIVATE KEY-----")) return {};
      return file(path, *content, status.st_mode & 0755U);
    }
    if (!S_ISDIR(status.st_mode) || (status.st_mode & S_IXOTH) == 0) return {};
    CARREL_CHECK(folder(path));
    for (const std::string& name : names_in(path)) {
      CARREL_CHECK(share(resolve_against(path, name)));
    }
    return {};
  }

 private:
  Result<> own(const std::string& full, uint32_t owner) const {
    if (::lchown(full.c_str(), ids_.host_uid(owner), ids_.host_gid(owner)) != 0) {
      return fail_errno("set the owner of", full);
    }
    return {};
  }

  std::string root_;
  HostIds ids_;
};

Result<> build_root(const TreeBuilder& tree, const std::vector<std::string>& shared) {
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
  CARREL_CHECK(
      tree.file("/etc/passwd",
                concat("root:x:0:0:root:/root:/bin/bash\n", kUserPasswdStart,
                       "/bin/bash\nnobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n")));
  CARREL_CHECK(
      tree.file("/etc/group", concat("root:x:0:\n", kUserGroupLine, "\nnogroup:x:65534:\n")));
  for (const auto& [path, content] : kNetworkFiles) CARREL_CHECK(tree.file(path, content));
  for (const std::string& path : shared) CARREL_CHECK(tree.share(path));
  return {};
}

std::string stamp(const struct stat& status) {
  return concat(status.st_ino, " ", status.st_ctim.tv_sec, " ", status.st_ctim.tv_nsec, "\n");
}

}  // namespace

Result<HostImage> HostImage::open(const std::string& folder, const MachineFacts& facts) {
  HostImage image;
  image.folder_ = folder;
  image.ids_ = facts.ids;
  CARREL_TRY(const std::string guest, sibling_program("carrel-guest"));
  CARREL_TRY(image.guest_, open_path(guest, O_RDONLY));
  // Installing a package changes one of these folders. If they cannot be watched, the image is
  // checked before every sandbox.
  image.changes_.reset(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  for (const char* watched : {"/etc", "/etc/alternatives", "/etc/ssl/certs"}) {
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

std::string HostImage::fingerprint(const std::vector<std::string>& shared) const {
  // The boot id is included because an image is never synced to disk, so an image from before a
  // power cut cannot be trusted.
  std::string stamps = concat(boot_id(), ids_.uid, " ", ids_.gid, "\n");
  struct stat status{};
  if (::fstat(guest_.get(), &status) == 0) stamps += stamp(status);
  // The generated files' contents are compiled into the daemon, so a new daemon needs a new image.
  if (::stat("/proc/self/exe", &status) == 0) stamps += stamp(status);
  for (const std::string& path : shared) {
    if (::lstat(path.c_str(), &status) == 0) stamps += concat(path, " ", stamp(status));
  }
  return stable_hash(stamps);
}

Result<std::string> HostImage::generate() {
  const std::vector<std::string> shared = shared_paths();
  std::string name = "host-" + fingerprint(shared);
  const std::string finished = concat(folder_, "/", layout::kImages, "/", name);
  const std::string guest_name = concat("/", layout::kImageGuest);
  if (!exists(finished)) {
    const std::string draft = concat(folder_, "/", layout::kScratch, "/", random_id());
    const AtExit remove_draft([&] { std::ignore = remove_tree(draft); });
    const TreeBuilder image(draft, ids_);
    CARREL_CHECK(image.folder(""));
    ::lseek(guest_.get(), 0, SEEK_SET);
    CARREL_TRY(const std::string guest, read_to_end(guest_.get(), SIZE_MAX));
    CARREL_CHECK(image.file(guest_name, guest, 0555));
    CARREL_CHECK(build_root(TreeBuilder(resolve_against(draft, layout::kImageRoot), ids_), shared));
    if (::rename(draft.c_str(), finished.c_str()) != 0) return fail_errno("make", finished);
  }
  stale_ = false;
  return name;
}

}  // namespace carrel::local

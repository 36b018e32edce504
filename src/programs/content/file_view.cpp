#include "programs/content/file_view.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <array>

#include "lib/base/files.h"
#include "lib/base/home.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "protocol/content_calls.h"

namespace carrel::content {
namespace {

constexpr auto kSystemPaths = std::to_array<const char*>({"/usr",
                                                          "/bin",
                                                          "/sbin",
                                                          "/lib",
                                                          "/lib64",
                                                          "/proc",
                                                          "/dev/null",
                                                          "/dev/urandom",
                                                          "/etc/ld.so.cache",
                                                          "/etc/hosts",
                                                          "/etc/host.conf",
                                                          "/etc/gai.conf",
                                                          "/etc/nsswitch.conf",
                                                          "/etc/resolv.conf",
                                                          "/etc/ssl/certs",
                                                          "/etc/ssl/cert.pem",
                                                          "/etc/ssl/openssl.cnf",
                                                          "/etc/pki/tls/certs",
                                                          "/etc/pki/ca-trust",
                                                          "/etc/ca-certificates"});
constexpr auto kPathVariables =
    std::to_array<const char*>({"SSL_CERT_FILE", "SSL_CERT_DIR", "AWS_WEB_IDENTITY_TOKEN_FILE",
                                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"});

Result<> enter_mount_namespace() {
  if (::unshare(CLONE_NEWNS) == 0 &&
      ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0)
    return {};
  return fail_errno("make a mount namespace");
}

// A container may deny its root the capability for mounts. The system call filter still holds
// there.
bool lacks_power_to_mount(const Result<>& entered) {
  return !entered && entered.error().code == Code::forbidden && ::geteuid() == 0;
}

struct View {
  std::string path;
  Fd tree;
};

// The tree is empty if there is nothing at `path`.
View copy_mounts(const std::string& path, bool is_writable) {
  View view{path, Fd(::open_tree(AT_FDCWD, path.c_str(),
                                 OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE))};
  mount_attr read_only{.attr_set = MOUNT_ATTR_RDONLY};
  if (view.tree && !is_writable &&
      ::mount_setattr(view.tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &read_only,
                      sizeof read_only) != 0)
    view.tree.reset();
  return view;
}

Result<> attach_beneath(const std::string& root, const View& view) {
  const std::string target = root + view.path;
  struct stat status{};
  // Whatever is there already has come with a folder above it.
  if (::fstat(view.tree.get(), &status) != 0 || exists(target)) return {};
  CARREL_CHECK(make_directories(S_ISDIR(status.st_mode) ? target : parent_of(target), 0755));
  if (!S_ISDIR(status.st_mode)) CARREL_CHECK(open_path(target, O_WRONLY | O_CREAT, 0644));
  if (::move_mount(view.tree.get(), "", AT_FDCWD, target.c_str(), MOVE_MOUNT_F_EMPTY_PATH) == 0)
    return {};
  return fail_errno("attach", view.path);
}

// Enters the folder through the new mounts, and opens an input within it again, because ".." would
// lead from an earlier descriptor to all of the host. A volume's has nothing above it.
Result<> enter_anew(const std::string& folder, const std::string& input) {
  ::close(wire::kContentWorkingFolder);
  if (::chdir(folder.c_str()) != 0) return fail_errno("enter", folder);
  struct stat status{};
  if (!is_within(input, folder) || ::fstat(wire::kContentInput, &status) != 0 ||
      !S_ISDIR(status.st_mode))
    return {};
  CARREL_TRY(const Fd again, open_path(input, O_RDONLY | O_DIRECTORY));
  if (inode_of(again) != status.st_ino)
    return fail(Code::conflict, concat(quote(input), " has moved"), "try again");
  return ::dup2(again.get(), wire::kContentInput) >= 0 ? Result<>() : fail_errno("open", input);
}

Result<> make_rest_read_only(std::span<const std::string> folders) {
  std::vector<std::pair<Fd, Fd>> copies;
  for (const std::string& folder : folders) {
    Fd place = open_resolved(AT_FDCWD, folder, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    Fd tree(place ? ::open_tree(place.get(), "",
                                OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE)
                  : -1);
    if (!tree) return fail_errno("open", folder);
    copies.emplace_back(std::move(tree), std::move(place));
  }
  mount_attr read_only{.attr_set = MOUNT_ATTR_RDONLY};
  if (::mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof read_only) != 0)
    return fail_errno("make the host's files read-only");
  for (const auto& [tree, place] : copies) {
    if (::move_mount(tree.get(), "", place.get(), "",
                     MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) != 0)
      return fail_errno("attach a mount");
  }
  return {};
}

}  // namespace

Result<> confine_writes(std::span<const std::string> folders) {
  CARREL_CHECK(enter_mount_namespace());
  return make_rest_read_only(folders);
}

Result<> see_only(OwnFolder part) {
  CARREL_TRY(const std::string folder, absolute_path("."));
  const std::string input = read_link(AT_FDCWD, path_of(wire::kContentInput)).value_or("");
  const Result<> entered = enter_mount_namespace();
  if (lacks_power_to_mount(entered)) return {};
  CARREL_CHECK(entered);
  std::vector<View> views;
  views.reserve(kSystemPaths.size());
  for (const char* path : kSystemPaths) views.push_back(copy_mounts(path, false));
  if (part != OwnFolder::unseen) views.push_back(copy_mounts(folder, true));
  for (const char* name : kPathVariables) {
    const std::string paths = environment_variable(name).value_or("");
    for (const std::string_view path : split(paths, ':')) {
      if (path.starts_with('/')) views.push_back(copy_mounts(std::string(path), false));
    }
  }
  // Any folder that exists will do, since all that is needed has been copied.
  const std::string root = "/proc";
  if (::mount("tmpfs", root.c_str(), "tmpfs", 0, "size=1m") != 0) return fail_errno("mount", root);
  for (const View& view : views) CARREL_CHECK(attach_beneath(root, view));
  views.clear();
  for (const std::string_view name :
       {layout::kDisks, layout::kSealed, layout::kGit, layout::kApplying, layout::kImages}) {
    const std::string hidden = concat(root, folder, "/", name);
    if (part == OwnFolder::without_disks &&
        ::mount("tmpfs", hidden.c_str(), "tmpfs", MS_RDONLY, "size=4k") != 0 && errno != ENOENT)
      return fail_errno("cover", name);
  }
  if (::mount(nullptr, root.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr) != 0 ||
      ::chroot(root.c_str()) != 0 || ::chdir("/") != 0)
    return fail_errno("enter a new root");
  return part == OwnFolder::unseen ? enter_anew("/", "") : enter_anew(folder, input);
}

Result<> see_host_read_only(std::span<const std::string> writable) {
  CARREL_TRY(const std::string folder, absolute_path("."));
  const Result<> entered = enter_mount_namespace();
  if (lacks_power_to_mount(entered)) return {};
  CARREL_CHECK(entered);
  const auto hide = [](std::string_view name) {
    ::mount("/dev/null", concat("../", name).c_str(), nullptr, MS_BIND, nullptr);
  };
  hide("carrel.db");
  hide("carrel.db-wal");
  for (const SavedFile& file : kSavedFiles) {
    if (file.is_secret) hide(file.name);
  }
  std::vector<std::string> folders{folder};
  std::ranges::copy_if(writable, std::back_inserter(folders), [](const std::string& each) {
    return static_cast<bool>(
        open_resolved(AT_FDCWD, each, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS));
  });
  // A folder that lies in another comes with that one.
  std::ranges::sort(folders);
  std::vector<std::string> outermost;
  for (const std::string& each : folders) {
    if (std::ranges::none_of(outermost, [&](const auto& outer) { return is_within(each, outer); }))
      outermost.push_back(each);
  }
  CARREL_CHECK(make_rest_read_only(outermost));
  return enter_anew(folder, "");
}

}  // namespace carrel::content

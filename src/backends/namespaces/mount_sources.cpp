#include "backends/namespaces/mount_sources.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/providers.h"
#include "model/plan/layout.h"
#include "model/plan/machine.h"
#include "model/policy/credentials.h"
#include "model/policy/toolchains.h"

namespace carrel::local {
namespace {

std::string own_home() {
  std::array<char, 4096> buffer;
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_dir : "/root";
}

void warn_of_risks(MountSource& source, const HostMount& mount) {
  const auto warn = [&](std::string_view risk) {
    source.warnings.push_back(concat(quote(source.path), " ", risk));
  };
  static const std::string home = own_home();
  if (is_within(home, source.path) || source.path == "/home" || parent_of(source.path) == "/home")
    warn("is, or holds, a home folder, with its keys and tokens: mount the project alone");
  for (const std::string_view name : {".ssh", ".aws", ".gnupg", ".kube", ".docker"}) {
    if (std::ranges::count(split(source.path, '/'), name) > 0)
      warn("is where credentials are kept: use [[network.inject]]");
  }
  if (is_within("/etc", source.path) || is_within(source.path, "/run") ||
      is_within("/tmp", source.path))
    warn("holds the machine's settings or sockets");
  if (mount.mode != MountMode::rw) return;
  if (!mount.protects_git && exists(source.path + "/.git"))
    warn(
        "is a repository whose hooks and settings, which run on the host, are not protected, "
        "because of protect_git = false");
  if (source.uid == 0 && mount.allows_special_files)
    warn(
        "belongs to root, and so will all that the sandbox writes there, set-user-id programs too: "
        "give it another owner");
  for (const Guard& guard : source.is_folder ? mount.guards : std::vector<Guard>()) {
    if (!exists(resolve_against(source.path, guard.path)))
      warn(concat("has no ", quote(guard.path),
                  ": making it is denied, but only a path that exists is guarded by the kernel "
                  "against a hostile program"));
  }
}

// Covers each socket in the source that this network namespace has bound by its full path. The
// guest refuses the others.
void guard_sockets(MountSource& source, const HostMount& mount) {
  constexpr size_t kMostSockets = 64;
  const std::string table = read_file("/proc/net/unix").value_or("");
  std::set<std::string> paths;
  for (const std::string_view line : split(table, '\n')) {
    const std::string path(line.substr(std::min(line.find(" /"), line.size() - 1) + 1));
    const auto is_open = [&](const std::string& each) {
      return is_within(path, plain_path(concat(source.path, "/", each)));
    };
    const auto is_hidden = [&](const Guard& each) { return each.hides && is_open(each.path); };
    struct stat status{};
    if (paths.size() < kMostSockets && is_within(path, source.path) && path == plain_path(path) &&
        ::lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) &&
        std::ranges::none_of(mount.openings, is_open) &&
        std::ranges::none_of(mount.guards, is_hidden) &&
        std::ranges::none_of(source.guards, is_hidden))
      paths.insert(path_within(path, source.path));
  }
  for (const std::string& path : paths)
    source.guards.push_back({path, true, Guard::Origin::socket});
}

// This runs before each command, so it looks only at the top. ForeignScans looks deeper.
bool has_foreign_files(const std::string& folder) {
  constexpr size_t kMostLooks = 256;
  const auto is_foreign = [&](const std::string& name) {
    struct stat status{};
    return ::lstat(resolve_against(folder, name).c_str(), &status) == 0 &&
           (status.st_uid != ::geteuid() || status.st_gid != ::getegid());
  };
  const std::vector<std::string> names = names_in(folder);
  return is_foreign(".") || std::ranges::any_of(names | std::views::take(kMostLooks), is_foreign);
}

Result<MountSource> locate_one(const HostMount& mount, const Boundary& boundary,
                               const std::string& state) {
  struct stat status{};
  if (::stat(mount.source.c_str(), &status) != 0) {
    return fail(Code::invalid_environment, fail_errno("mount", mount.source).error().message,
                concat("the source must exist on the machine that runs Carrel; make it, or give ",
                       quote(mount.target), " another"));
  }
  MountSource source{
      .is_folder = S_ISDIR(status.st_mode), .uid = status.st_uid, .gid = status.st_gid};
  CARREL_TRY(source.path, absolute_path(mount.source));
  if (!source.is_folder &&
      (!S_ISREG(status.st_mode) || std::ranges::count(mount.guards, true, &Guard::hides) > 0)) {
    return fail(Code::invalid_environment,
                concat(quote(mount.source), S_ISREG(status.st_mode)
                                                ? " is a file, so nothing in it can be hidden"
                                                : " is a socket, pipe or device"),
                "mount a folder, or a plain file without `hide`");
  }
  if (::faccessat(AT_FDCWD, source.path.c_str(), source.is_folder ? R_OK | X_OK : R_OK,
                  AT_EACCESS) != 0)
    return fail(Code::invalid_environment, fail_errno("mount", mount.source).error().message,
                "let the user who runs Carrel read it");
  const bool is_review = mount.mode == MountMode::review;
  if (is_review && !source.is_folder)
    return fail(Code::invalid_environment,
                concat(quote(mount.source), " is a file, and a review mount takes a folder"),
                "mount the folder that holds it");
  std::vector<std::string> own_files{boundary.file};
  for (const std::string& file : boundary.build_files) {
    if (mount.mode == MountMode::rw && exists(file))
      own_files.push_back(absolute_path(file).value_or(file));
  }
  for (const std::string& file : own_files) {
    if (!is_review && !file.empty() && is_within(file, source.path))
      source.guards.push_back({path_within(file, source.path), false, Guard::Origin::carrel});
  }
  // The state folder holds the daemon's socket, which would give the sandbox the owner's control
  // over Carrel.
  if (is_within(source.path, state)) {
    source.refusal =
        Error{Code::unenforceable,
              concat(quote(source.path), " is Carrel's own state, which no sandbox may have"),
              "mount another folder"};
    source.warnings.push_back(source.refusal->message + ": every command will be refused");
  } else if (is_review && is_within(state, source.path)) {
    source.refusal =
        Error{Code::unenforceable,
              concat(quote(source.path),
                     " holds Carrel's own state, so it cannot have a private copy there"),
              "mount the project alone, or move the state with CARREL_HOME"};
    source.warnings.push_back(source.refusal->message + ": every command will be refused");
  } else if (is_within(state, source.path)) {
    source.guards.push_back({path_within(state, source.path), true, Guard::Origin::carrel});
    source.warnings.push_back(
        concat(quote(source.path), " holds Carrel's own state, which will be hidden"));
  }
  source.has_mcp_config = mount.is_project && exists(source.path + "/.mcp.json");
  // Root's daemon maps the source's ids instead.
  if (::geteuid() != 0 && source.is_folder && mount.is_writable())
    source.has_foreign_files = has_foreign_files(source.path);
  if (source.is_folder && mount.refuses_sockets()) guard_sockets(source, mount);
  // Device and inode identify the source, because its inode cannot be reused while it is mounted.
  source.identity = concat(status.st_dev, " ", status.st_ino);
  for (const Guard& guard : located(mount, source).guards) {
    if (::stat(resolve_against(source.path, guard.path).c_str(), &status) == 0)
      source.guarded_identity +=
          concat(status.st_ino, " ", status.st_ctim.tv_sec, " ", status.st_ctim.tv_nsec, "\n");
  }
  for (const std::string& path : mount.openings) {
    if (!exists(resolve_against(source.path, path))) source.missing.push_back(path);
  }
  warn_of_risks(source, mount);
  return source;
}

// Returns the path of the copy, or an empty one if the settings may hold a secret.
std::string copy_plain_settings(const std::string& file, const std::string& state) {
  const Result<std::string> text = read_file(file, kLargestToolSettings);
  if (!text || !has_only_plain_settings(*text)) return "";
  const std::string copy = concat(state, "/sandboxes/", layout::kSettings, "/", stable_hash(file));
  const bool is_there =
      read_file(copy).value_or("") == *text ||
      (make_directories(parent_of(copy), 0755) && replace_file(copy, *text, 0644));
  return is_there ? copy : "";
}

// A tool that the user has since removed must not keep the conversation from starting.
MountSource locate_toolchain(const HostMount& mount, const std::string& state) {
  const std::string path = absolute_path(mount.source).value_or("");
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 ||
      (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) || is_within(path, state) ||
      is_within(state, path))
    return {.is_absent = true};
  if (mount.is_tool_settings) {
    const std::string copy = S_ISREG(status.st_mode) ? copy_plain_settings(path, state) : "";
    return {.path = copy, .is_absent = copy.empty(), .uid = ::geteuid(), .gid = ::getegid()};
  }
  return {.path = path,
          .is_folder = S_ISDIR(status.st_mode),
          .uid = status.st_uid,
          .gid = status.st_gid};
}

// Fails if the mount's source passes through a symlink in one of the `writable` folders. A sandbox
// could point such a link at any folder of the host, and have that folder mounted at its next
// start.
Result<> check_links(const HostMount& mount, const std::vector<std::string>& writable) {
  std::string reached = "/";
  std::vector<std::string> ahead;
  const auto push = [&](std::string_view path) {
    if (path.starts_with('/')) reached = "/";
    const auto names = split(path, '/');
    ahead.insert(ahead.end(), names.rbegin(), names.rend());
  };
  push(mount.source);
  for (int links = 0; !ahead.empty() && links <= 40;) {
    const std::string next = plain_path(resolve_against(reached, ahead.back()));
    ahead.pop_back();
    const auto target = read_link(AT_FDCWD, next);
    if (!target) {
      reached = next;
      continue;
    }
    if (std::ranges::any_of(writable,
                            [&](const std::string& folder) { return is_within(next, folder); })) {
      return fail(Code::invalid_environment,
                  concat("the source ", quote(mount.source), " leads through the link ",
                         quote(next), ", which the sandbox can change"),
                  "check where it leads, and give that path as the source");
    }
    ++links;
    push(*target);
  }
  return {};
}

}  // namespace

Result<std::vector<MountSource>> locate_sources(const Boundary& boundary,
                                                const std::string& state) {
  CARREL_TRY(const std::string real_state, absolute_path(state));
  std::vector<MountSource> sources;
  std::vector<std::string> writable;
  for (const HostMount& mount : boundary.mounts) {
    if (mount.mode == MountMode::toolchain) {
      sources.push_back(locate_toolchain(mount, real_state));
      continue;
    }
    CARREL_TRY(sources.emplace_back(), locate_one(mount, boundary, real_state));
    if (mount.mode == MountMode::rw || !mount.openings.empty())
      writable.push_back(sources.back().path);
  }
  for (const HostMount& mount : boundary.mounts) CARREL_CHECK(check_links(mount, writable));
  return sources;
}

}  // namespace carrel::local

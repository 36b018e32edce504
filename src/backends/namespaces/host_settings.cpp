#include "backends/namespaces/host_settings.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/plan/host_etc.h"
#include "model/plan/plan.h"

namespace carrel::local {
namespace {

// Programs need these even where a package's script or an admin wrote them, and they do not
// normally hold passwords.
constexpr std::string_view kAlwaysShared =
    "alternatives ld.so.cache ld.so.conf ld.so.conf.d os-release lsb-release debian_version "
    "ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates.conf ca-certificates/extracted "
    "pki/ca-trust/extracted pki/java pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf "
    "crypto-policies/back-ends services protocols mime.types magic locale.alias shells inputrc "
    "terminfo fonts manpath.config groff vim/vimrc python3* java java*-openjdk maven/m2.conf "
    "maven/logging ImageMagick-* R/ldpaths R/Makeconf R/Renviron texmf/web2c login.defs "
    "apt/trusted.gpg apt/trusted.gpg.d";
constexpr std::string_view kAptSources =
    "apt/sources.list apt/sources.list.d/*.list apt/sources.list.d/*.sources";
constexpr const char* kPackageStatus = "/var/lib/dpkg/status";
constexpr const char* kUcfHashes = "/var/lib/ucf/hashfile";

// dpkg writes to its lists, which are too many to copy for every sandbox.
constexpr std::string_view kOwnPackageLists = R"(#!/bin/sh
set -e
cd /var/lib/dpkg
[ -L info ] || exit 0
rm -rf info.new
cp -rs "$(readlink info)/." info.new
rm info
mv info.new info
)";

// The host's may lead to LDAP or the like.
constexpr auto kPamStacks = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"auth", "auth required pam_unix.so\n"},
    {"account", "account required pam_permit.so\n"},
    {"password", "password required pam_unix.so\n"},
    {"session", "session required pam_permit.so\n"},
    {"session-noninteractive", "session required pam_permit.so\n"},
});

std::vector<std::string> matches_in_etc(std::string_view patterns) {
  std::vector<std::string> paths;
  for (const std::string_view pattern : split(patterns, ' ')) {
    glob_t matches{};
    if (::glob(concat("/etc/", pattern).c_str(), 0, nullptr, &matches) == 0)
      paths.insert(paths.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
    ::globfree(&matches);
  }
  return paths;
}

// Returns md5sum's line for each. This layer is also linked statically, without OpenSSL.
Result<std::string> digest_files(const std::vector<std::string>& paths) {
  std::vector<std::string> argv{"/usr/bin/md5sum", "--"};
  argv.insert(argv.end(), paths.begin(), paths.end());
  CARREL_TRY(const Fd nothing, open_path("/dev/null", O_RDWR));
  CARREL_TRY(Pipe output, make_pipe());
  CARREL_TRY(const pid_t pid,
             spawn_program(argv, {}, std::array{nothing.get(), output.write.get(), nothing.get()}));
  output.write.reset();
  Result<std::string> lines = read_to_end(output.read.get(), SIZE_MAX);
  ::waitpid(pid, nullptr, 0);
  return lines;
}

bool is_reachable_by_all(const std::string& path) {
  struct stat status{};
  const std::string folder = parent_of(path);
  return folder == "/" || (::stat(folder.c_str(), &status) == 0 &&
                           (status.st_mode & S_IXOTH) != 0 && is_reachable_by_all(folder));
}

// A file that is still as its package shipped it can hold nothing private.
Result<> share_shipped_files(const TreeBuilder& tree) {
  const auto shipped =
      shipped_digests(read_file(kPackageStatus).value_or(""), read_file(kUcfHashes).value_or(""));
  std::vector<std::string> paths;
  for (const auto& [path, digest] : shipped) {
    struct stat status{};
    if (::lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) paths.push_back(path);
  }
  if (paths.empty()) return {};
  const std::string lines = digest_files(paths).value_or("");
  for (const auto& [path, digest] : parse_digests(lines)) {
    if (shipped.contains(path) && shipped.at(path) == digest && is_reachable_by_all(path))
      CARREL_CHECK(tree.share(path));
  }
  return {};
}

// Packages switch their modules on with links, as PHP does.
Result<> share_links(const TreeBuilder& tree, const std::string& folder) {
  for (const std::string& name : names_in(folder)) {
    const std::string path = resolve_against(folder, name);
    struct stat status{};
    if (path == "/etc/alternatives" || path == "/etc/ssl" || path == "/etc/systemd" ||
        ::lstat(path.c_str(), &status) != 0 || (status.st_mode & S_IROTH) == 0)
      continue;
    if (S_ISDIR(status.st_mode)) CARREL_CHECK(share_links(tree, path));
    if (S_ISLNK(status.st_mode) && tree.has(path)) CARREL_CHECK(tree.share(path));
  }
  return {};
}

Result<> share_package_record(const TreeBuilder& tree) {
  for (const char* path :
       {"/var/cache/apt/archives/partial", "/var/cache/debconf", "/var/lib/apt/lists/partial",
        "/var/lib/dpkg/parts", "/var/lib/dpkg/updates", "/var/lib/ucf/cache", "/var/log/apt",
        "/etc/apt/apt.conf.d", "/etc/apt/keyrings", "/etc/apt/preferences.d",
        "/etc/apt/sources.list.d"})
    CARREL_CHECK(tree.folder(path));
  for (const std::string_view name :
       {"status", "arch", "diversions", "statoverride", "triggers", "alternatives"})
    CARREL_CHECK(tree.share(concat("/var/lib/dpkg/", name)));
  CARREL_CHECK(tree.link(kHostPackageLists, kPackageLists));
  CARREL_CHECK(tree.file("/var/lib/dpkg/available", ""));
  CARREL_CHECK(tree.file("/etc/carrel/own-package-lists", kOwnPackageLists, 0755));
  CARREL_CHECK(
      tree.file("/etc/dpkg/dpkg.cfg.d/carrel", "pre-invoke=/etc/carrel/own-package-lists\n"));
  for (const std::string& path : matches_in_etc(kAptSources))
    CARREL_CHECK(tree.file(
        path, public_apt_sources(read_file(path).value_or(""), path.ends_with(".sources"))));
  for (const auto& [name, text] : kPamStacks)
    CARREL_CHECK(tree.file(concat("/etc/pam.d/common-", name), text));
  return {};
}

}  // namespace

std::vector<std::string> setting_sources() {
  std::vector<std::string> paths =
      matches_in_etc(concat(kAlwaysShared, " ", kAptSources, " passwd group"));
  paths.insert(paths.end(), {kPackageStatus, kUcfHashes});
  return paths;
}

Result<> share_host_settings(const TreeBuilder& tree) {
  if (exists(kPackageStatus)) CARREL_CHECK(share_package_record(tree));
  CARREL_CHECK(share_shipped_files(tree));
  for (const std::string& path : matches_in_etc(kAlwaysShared)) CARREL_CHECK(tree.share(path));
  return share_links(tree, "/etc");
}

}  // namespace carrel::local

#include "programs/carrel/build_context.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "protocol/tree.h"

namespace carrel::cli {
namespace {

Result<DockerIgnore> read_ignore_rules(const std::string& folder, const std::string& dockerfile,
                                       const ImageNeed& need) {
  std::vector<std::string> paths{dockerfile + ".dockerignore", folder + "/.containerignore",
                                 folder + "/.dockerignore"};
  // A sandbox may decide only about files that it can read anyway.
  for (const std::string& source : need.writable) {
    const std::string real = absolute_path(source).value_or(source);
    if (!is_within(folder, real) && is_within(absolute_path(dockerfile).value_or(dockerfile), real))
      paths.front().clear();
  }
  for (const std::string& path : paths) {
    if (!exists(path)) continue;
    CARREL_TRY(const std::string text, read_file(path, kLargestDockerfile));
    // To ignore nothing instead would put the files that it names into the image.
    if (text.contains('\0') || (text.contains('\r') && !text.contains('\n')))
      return fail(Code::invalid_request, concat(quote(path), " is not UTF-8 text in lines"),
                  "save it as UTF-8, with LF or CRLF");
    return DockerIgnore(text);
  }
  return DockerIgnore("");
}

// A link may lead to any other part of the context. A glob may match one in the folder `path`.
bool leads_through_link(const std::string& folder, const std::string& path) {
  const std::string whole = resolve_against(folder, path);
  const auto is_link = [&](const std::string& name) {
    return read_link(AT_FDCWD, resolve_against(whole, name)).has_value();
  };
  return path == "." || absolute_path(whole).value_or(whole) != whole ||
         std::ranges::any_of(names_in(whole), is_link);
}

}  // namespace

Result<BuildContext> BuildContext::survey(const BuildSettings& settings,
                                          const std::vector<std::string>& wanted,
                                          const ImageNeed& need) {
  BuildContext context;
  for (const std::string& path : need.hidden)
    context.hidden_.insert(absolute_path(path).value_or(path));
  CARREL_TRY(context.folder_, absolute_path(settings.context));
  CARREL_CHECK(list_directory(context.folder_));
  CARREL_TRY(const DockerIgnore ignore,
             read_ignore_rules(context.folder_, settings.dockerfile, need));
  const bool needs_all = std::ranges::any_of(
      wanted, [&](const std::string& path) { return leads_through_link(context.folder_, path); });
  const std::vector<std::string> tops = needs_all ? names_in(context.folder_) : wanted;
  for (const std::string& path : std::set(tops.begin(), tops.end()))
    CARREL_CHECK(context.add(path, ignore));
  context.stamp_ = stable_hash(context.stamp_);
  return context;
}

Result<> BuildContext::add(const std::string& path, const DockerIgnore& ignore) {
  const std::string whole = resolve_against(folder_, path);
  if (std::ranges::any_of(hidden_, [&](const std::string& each) { return is_within(whole, each); }))
    return {};
  const bool is_excluded = ignore.excludes(path);
  struct stat status{};
  if ((is_excluded && !ignore.may_include_within(path)) || ::lstat(whole.c_str(), &status) != 0)
    return {};
  const bool is_folder = S_ISDIR(status.st_mode);
  if (!is_folder && (is_excluded || (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))))
    return {};
  if (!is_excluded) {
    if (!S_ISLNK(status.st_mode) && ::access(whole.c_str(), is_folder ? R_OK | X_OK : R_OK) != 0)
      return fail(Code::invalid_request, fail_errno("read", whole).error().message,
                  "leave it out in .dockerignore");
    for (std::string each = whole; each != folder_ && paths_.insert(each).second;)
      each = parent_of(each);
    stamp_ += concat(path, " ", status.st_mode, "\n");
    if (!is_folder)
      stamp_ +=
          concat(status.st_size, " ", status.st_ctim.tv_sec, " ", status.st_ctim.tv_nsec, "\n");
  }
  if (!is_folder) return {};
  for (const std::string& name : names_in(whole))
    CARREL_CHECK(add(concat(path, "/", name), ignore));
  return {};
}

Result<Fd> BuildContext::stream() const {
  return wire::pack_tree_in_child(
      folder_, [this](const std::string& path) { return paths_.contains(path); });
}

}  // namespace carrel::cli

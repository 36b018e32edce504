#include "programs/carrel/project.h"

#include <sys/stat.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/own_tools.h"

namespace carrel::cli {
namespace {

Result<std::string> real_folder(const std::string& given) {
  const std::string path = expand_home(given);
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) return absolute_path(path);
  return fail(Code::invalid_request, concat("the project ", quote(path), " is not a folder"),
              "name the folder to work in, such as: --project .");
}

bool holds_a_home(const std::string& folder) {
  const std::string home = absolute_path(environment_variable("HOME").value_or("/")).value_or("/");
  return is_within(home, folder) || folder == "/home" || folder == "/root";
}

// A repository of dotfiles, or one that another user has put above the folder, does not count.
std::string top_of_repository(const std::string& folder) {
  struct stat own{};
  ::stat(folder.c_str(), &own);
  for (std::string top = folder; !holds_a_home(top); top = parent_of(top)) {
    if (struct stat git{}; ::lstat((top + "/.git").c_str(), &git) == 0)
      return git.st_uid == own.st_uid ? top : folder;
  }
  return folder;
}

std::string own_conversation(const std::string& top) {
  constexpr size_t kLongestName = 40;
  std::string name = name_of(top).substr(0, kLongestName);
  std::ranges::replace_if(
      name, [](char letter) { return !is_plain_name(std::string{'a', letter}); }, '-');
  name.erase(0, name.find_first_not_of(".-"));
  return concat(name.empty() ? "project" : name, "-", stable_hash(top).substr(8));
}

bool has_conversation(const std::string& id) {
  Result<Call> call = Call::open({wire::OperationCall{"listNotices", {{"{id}", id}}}});
  for (Result<wire::Frame> frame; call && (frame = call->next());) {
    if (frame->kind == wire::Kind::result) return true;
  }
  return false;
}

Result<Addition> shown_file(const std::string& given, const std::string& folder,
                            const std::string& top) {
  CARREL_CHECK(check_path(given));
  CARREL_TRY(const std::string here, absolute_path("."));
  for (const std::string& start : {here, folder, top}) {
    const std::string path = plain_path(resolve_against(start, given));
    if (struct stat status{};
        is_within(path, top) && ::lstat(path.c_str(), &status) == 0 && !S_ISDIR(status.st_mode))
      return Addition{Addition::Kind::approved_path, path, top};
  }
  return fail(Code::invalid_request,
              concat("--show: ", quote(given), " is no file in ", quote(top)),
              "name each file of the project that the sandbox may read, such as: --show .env");
}

}  // namespace

std::string expand_home(std::string path) {
  if ((path + "/").starts_with("~/"))
    path.replace(0, 1, environment_variable("HOME").value_or("~"));
  return path;
}

Result<> add_project(const Options& options, Target& target) {
  if (!options.project && (options.live || !options.shown.empty()))
    return fail(Code::invalid_request,
                concat(options.live ? "--live" : "--show", " needs a project"), "add --project .");
  if (!options.project) return {};
  if (uses_server())
    return fail(Code::invalid_request,
                "--project takes this machine's files, and CARREL_URL names a server",
                "unset CARREL_URL, or use `carrel cp`");
  CARREL_TRY(const std::string folder, real_folder(*options.project));
  if (holds_a_home(folder))
    return fail(Code::invalid_request,
                concat(quote(folder), " is, or holds, your home folder, with its keys and tokens"),
                "go to the project's own folder, or name it with --project");
  const std::string top = top_of_repository(folder);
  if (!parse_mount_target(top))
    return fail(Code::invalid_request,
                concat("a sandbox cannot have ", quote(top), " at its own path"),
                "use --mount FOLDER:/workspace:review");
  if (!target.conversation) target.conversation = own_conversation(top);
  target.directory = plain_path(resolve_against(folder, target.directory));
  target.additions.push_back(
      {Addition::Kind::project, top, top, options.live ? MountMode::rw : MountMode::review});
  for (const std::string& given : options.shown) {
    CARREL_TRY(target.additions.emplace_back(), shown_file(given, folder, top));
  }
  std::ranges::move(find_own_tools(top, folder), std::back_inserter(target.additions));
  return {};
}

std::string conversation_named(const std::string& word) {
  const auto starts_it = [&](const char* start) { return (word + "/").starts_with(start); };
  if (word.empty() || std::ranges::none_of(std::array{"./", "../", "/", "~/"}, starts_it) ||
      uses_server())
    return word;
  const Result<std::string> folder = real_folder(word);
  // An id may be any text, such as "$PWD".
  if (!folder || has_conversation(word)) return word;
  return own_conversation(top_of_repository(*folder));
}

}  // namespace carrel::cli

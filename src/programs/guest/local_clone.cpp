#include "programs/guest/local_clone.h"

#include <fcntl.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "programs/guest/path_walk.h"

namespace carrel::guest {
namespace {

constexpr size_t kLongestPointer = 8192;

bool has_option(const std::vector<std::string_view>& words, char letter, std::string_view name) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return word.starts_with("--") ? word == name : word.starts_with('-') && word.contains(letter);
  });
}

// Returns where a file of git's that holds a path leads, or `otherwise` if there is no such file.
std::string follow(pid_t thread, const std::string& file, std::string_view prefix,
                   const std::string& otherwise) {
  const auto place = resolve_for(thread, file, true);
  if (!place || place->holds != Place::Holds::file) return otherwise;
  const Fd opened = open_path(place->path, O_RDONLY | O_NONBLOCK).value_or(Fd());
  const std::string text = read_to_end(opened.get(), kLongestPointer).value_or("");
  if (!text.starts_with(prefix)) return otherwise;
  return resolve_against(parent_of(file), trim(std::string_view(text).substr(prefix.size())));
}

}  // namespace

bool is_git(pid_t thread) {
  return read_file(concat("/proc/", thread, "/comm")).value_or("") == "git\n";
}

std::vector<std::string> objects_of_local_clone(pid_t thread) {
  const std::string line = read_file(concat("/proc/", thread, "/cmdline")).value_or("");
  std::vector<std::string_view> words = split(line, '\0');
  words.erase(words.begin(), std::ranges::find(words, "clone"));
  if (!has_option(words, 'l', "--local") || has_option(words, 's', "--shared") ||
      std::ranges::count(words, "--no-hardlinks") > 0)
    return {};
  const std::string start = read_link(AT_FDCWD, concat("/proc/", thread, "/cwd")).value_or("/");
  std::vector<std::string> folders;
  // Trying each word saves knowing which options take a value.
  for (const std::string_view word : words) {
    for (const std::string_view suffix : {"/.git", "", ".git/.git", ".git"}) {
      const std::string named = concat(resolve_against(start, word), suffix);
      const std::string own = follow(thread, named, "gitdir: ", named);
      const std::string common = follow(thread, own + "/commondir", "", own);
      const auto objects = resolve_for(thread, common + "/objects", true);
      if (objects && objects->holds == Place::Holds::folder && exists(own + "/HEAD"))
        folders.push_back(objects->path);
    }
  }
  return folders;
}

}  // namespace carrel::guest

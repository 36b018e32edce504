#include "services/turns/terminal/user_files.h"

#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "model/policy/credentials.h"

namespace carrel::turns {
namespace {

constexpr size_t kMostUserFiles = 2000;
constexpr size_t kLargestUserFile = size_t{4} << 20U;
constexpr size_t kMostUserBytes = size_t{32} << 20U;
constexpr size_t kDeepestUserFolder = 12;

class UserFileReader {
 public:
  // Links are followed, since people keep these files in their dotfiles' repository. Within a
  // skill, which may be a download, they must stay in that skill.
  void read(const std::string& from, const std::string& to, size_t depth,
            const std::string& within) {
    constexpr size_t kDepthOfSkill = 1;
    const std::string name = name_of(from);
    struct stat status{};
    if (::stat(from.c_str(), &status) != 0 || name == ".git" || name == "node_modules" ||
        is_env_file_name(name))
      return;
    const std::string real = absolute_path(from).value_or(from);
    if (!is_within(real, within) || depth > kDeepestUserFolder)
      return files.left_out.push_back(from);
    if (S_ISDIR(status.st_mode)) {
      for (const std::string& inner : names_in(from))
        read(resolve_against(from, inner), resolve_against(to, inner), depth + 1,
             depth == kDepthOfSkill ? real : within);
      return;
    }
    const bool fits = S_ISREG(status.st_mode) && files.contents.size() < kMostUserFiles &&
                      bytes_ < kMostUserBytes;
    Result<std::string> content =
        fits ? read_file(from, kLargestUserFile) : fail(Code::too_large, "");
    if (!content) return files.left_out.push_back(from);
    bytes_ += content->size();
    files.contents[to] = std::move(*content);
    if ((status.st_mode & S_IXUSR) != 0) files.executables.push_back(to);
  }

  UserFiles files;

 private:
  size_t bytes_ = 0;
};

}  // namespace

std::string value_of(const Variables& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found != variables.end() ? std::string(trim(found->second)) : "";
}

std::string folder_of(const json::object* place, const Variables& variables) {
  std::string named = value_of(variables, text_at(place, "variable"));
  if (named.starts_with('/')) return named;
  const std::string home = value_of(variables, "HOME");
  return home.starts_with('/') ? resolve_against(home, text_at(place, "folder")) : "";
}

UserFiles read_user_files(const Profile& profile, const Variables& variables,
                          const std::string& state) {
  UserFileReader reader;
  for (const json::value& each : profile.data.at("user_files").as_array()) {
    const std::string from = folder_of(each.if_object(), variables);
    const std::string to = filled(text_at(each.if_object(), "into"), {.state = state});
    for (const std::string& name :
         from.empty() ? std::vector<std::string>() : texts_at(each.if_object(), "names"))
      reader.read(resolve_against(from, name), resolve_against(to, name), 0, "/");
  }
  return std::move(reader.files);
}

}  // namespace carrel::turns

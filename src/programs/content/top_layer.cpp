#include "programs/content/top_layer.h"

#include <fcntl.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "programs/content/layer_writer.h"

namespace carrel::content {
namespace {

struct NeededFolder {
  std::string_view path;
  mode_t mode = 0755;
  uint32_t owner = 0;
};

// These are made as real folders whatever the image has there, so that no link can redirect a
// mount.
constexpr auto kFolders = std::to_array<NeededFolder>({
    {"dev"},
    {"proc"},
    {"run"},
    {"run/carrel"},
    {"run/lock", 01777},
    {"sys"},
    {"tmp", 01777},
    {"home/user", 0755, kUserId},
    {kWorkspace.substr(1), 0755, kUserId},
});

std::string text_of(const Stack& stack, std::string_view path) {
  const auto found = stack.follow(path);
  if (!found || !S_ISREG(found->status.st_mode)) return {};
  return read_file(path_of(found->file.get()), size_t{4} << 20U).value_or("");
}

// Adds `user` to the text of /etc/passwd or /etc/group, and root if it is missing. Our line goes
// before any other with the same id, because the first such line gives the id its name.
std::string with_user(std::string_view table, std::string_view root_line,
                      std::string_view user_line) {
  std::vector<std::string_view> lines = split(table, '\n');
  std::erase_if(lines, [](std::string_view line) { return line.starts_with("user:"); });
  if (std::ranges::none_of(lines,
                           [](std::string_view line) { return line.starts_with("root:"); })) {
    lines.insert(lines.begin(), root_line);
  }
  const auto same_id =
      std::ranges::find_if(lines, [](std::string_view line) { return line.contains(":1000:"); });
  lines.insert(same_id, user_line);
  return join(lines, "\n") + "\n";
}

Result<> write_file(const Work& work, const Stack& stack, std::string_view path,
                    std::string_view content) {
  CARREL_TRY(const Fd file,
             open_at(stack.top(), std::string(path), O_WRONLY | O_CREAT | O_EXCL, 0644));
  if (const int error = write_fully(file.get(), content)) return fail_errno("write", path, error);
  return work.set_owner(file.get(), "", 0, 0);
}

}  // namespace

std::string find_shell(const Stack& stack) {
  for (const char* path :
       {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh", "/usr/bin/sh"}) {
    if (stack.follow(path)) return path;
  }
  return "/bin/sh";
}

void note_accounts(const Stack& stack, Image& image) {
  if (!image.settings) return;
  // The image has to fit in a report.
  const auto first_lines = [&](std::string_view path) {
    constexpr size_t kLongest = size_t{16} << 10U;
    std::string text = text_of(stack, path);
    if (text.size() > kLongest) text.resize(text.rfind('\n', kLongest) + 1);
    std::erase(text, '\0');
    return to_utf8(text);
  };
  image.settings->passwd = first_lines("etc/passwd");
  image.settings->groups = first_lines("etc/group");
}

bool has_own_user(const Stack& stack, const ImageSettings& settings) {
  const Result<Account> user =
      find_account(settings.user, text_of(stack, "etc/passwd"), text_of(stack, "etc/group"));
  return user && user->name == default_account().name;
}

Result<> write_top_layer(const Work& work, const Stack& stack, bool keeps_user) {
  const std::string shell = find_shell(stack);
  const std::string users =
      with_user(text_of(stack, "etc/passwd"), "root:x:0:0:root:/root:" + shell,
                concat(kUserPasswdStart, shell));
  const std::string groups = with_user(text_of(stack, "etc/group"), "root:x:0:", kUserGroupLine);
  for (const char* path : {"etc", "home", "root"}) CARREL_CHECK(mirror_folder(work, stack, path));
  for (const NeededFolder& folder : kFolders) {
    const std::string path(folder.path);
    if (keeps_user && path == "home/user" && stack.find(path)) continue;
    if (::mkdirat(stack.top(), path.c_str(), folder.mode) != 0)
      return fail_errno("make the folder", path);
    CARREL_CHECK(work.set_owner(stack.top(), path, folder.owner, folder.owner));
  }
  if (text_of(stack, "etc/machine-id").empty())
    CARREL_CHECK(write_file(work, stack, "etc/machine-id", kMachineId));
  if (!keeps_user) {
    CARREL_CHECK(write_file(work, stack, "etc/passwd", users));
    CARREL_CHECK(write_file(work, stack, "etc/group", groups));
  }
  for (const auto& [path, content] : kNetworkFiles) {
    CARREL_CHECK(write_file(work, stack, path.substr(1), content));
  }
  return {};
}

}  // namespace carrel::content

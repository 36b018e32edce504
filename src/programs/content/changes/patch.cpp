#include "programs/content/changes/patch.h"

#include <fcntl.h>

#include "lib/base/quantity.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "programs/content/git/file_versions.h"

namespace carrel::changes {
namespace {

using overlays::Entry;

// One side of a file's patch. An empty `mode` means that there is no file.
struct Side {
  std::string mode;
  std::string content;
};

std::string git_mode(const Entry& entry) {
  return entry.is_link()               ? "120000"
         : !entry.is_file()            ? ""
         : (entry.mode & S_IXUSR) != 0 ? "100755"
                                       : "100644";
}

// Quotes a name as git does.
std::string patch_name(std::string_view prefix, std::string_view path, bool is_for_reading) {
  std::string escaped;
  const bool keeps_letters = is_for_reading && is_utf8(path) && !has_control_character(path);
  for (const unsigned char byte : path) {
    if (byte < 0x20 || (byte >= 0x7f && !keeps_letters)) {
      escaped += concat("\\", byte >> 6U, (byte >> 3U) & 7U, byte & 7U);
    } else {
      escaped.append(byte == '"' || byte == '\\' ? 1 : 0, '\\') += static_cast<char>(byte);
    }
  }
  return escaped == path ? concat(prefix, path) : concat("\"", prefix, escaped, "\"");
}

std::string blob_id(const Side& side) {
  git_oid id{};
  if (!side.mode.empty())
    ::git_odb_hash(&id, side.content.data(), side.content.size(), GIT_OBJECT_BLOB);
  return git::format_id(id);
}

// Calls `take` with each run of text between the characters that a patch may hold as they are.
void each_run(std::string_view text, const auto& take) {
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\n\t\f"), text.size());
    const bool ends_in_return = end > 0 && text.substr(end - 1).starts_with("\r\n");
    take(text.substr(0, end - (ends_in_return ? 1 : 0)), ends_in_return, text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

bool drives_terminal(std::string_view text) {
  bool found = false;
  each_run(text, [&](std::string_view run, bool, std::string_view) {
    found = found || has_control_character(to_utf8(run));
  });
  return found;
}

std::string escape_for_reading(std::string_view text) {
  std::string shown;
  each_run(text, [&](std::string_view run, bool ends_in_return, std::string_view end) {
    shown += concat(printable(run), ends_in_return ? "^M" : "", end == "\f" ? "^L" : end);
  });
  return shown;
}

// Returns what follows the header: the hunks, or the binary patch.
Result<std::string> body_of(const Side& before, const Side& after, uint32_t flags,
                            FilePatch& counts) {
  CARREL_TRY(const git::Patch patch,
             git::compare_texts(before.content, after.content, flags | GIT_DIFF_INDENT_HEURISTIC));
  if ((flags & GIT_DIFF_FORCE_TEXT) != 0) {
    size_t added = 0;
    size_t removed = 0;
    ::git_patch_line_stats(nullptr, &added, &removed, patch.get());
    counts.lines_added += added;
    counts.lines_removed += removed;
  }
  git_buf buffer{};
  const AtExit free_buffer([&] { ::git_buf_dispose(&buffer); });
  CARREL_CHECK(git::check(::git_patch_to_buf(&buffer, patch.get()), "compare two files"));
  const std::string_view text(buffer.ptr, buffer.size);
  return std::string(text.substr(
      std::min({text.find("\n@@ "), text.find("\nGIT binary patch"), text.size() - 1}) + 1));
}

Result<> add_patch(const std::string& path, const Side& before, const Side& after,
                   bool is_for_reading, FilePatch& patch) {
  if (before.mode == after.mode && before.content == after.content) return {};
  const std::string old_name = patch_name("a/", path, is_for_reading);
  const std::string new_name = patch_name("b/", path, is_for_reading);
  patch.text += concat("diff --git ", old_name, " ", new_name, "\n",
                       before.mode.empty()  ? concat("new file mode ", after.mode, "\n")
                       : after.mode.empty() ? concat("deleted file mode ", before.mode, "\n")
                       : before.mode != after.mode
                           ? concat("old mode ", before.mode, "\nnew mode ", after.mode, "\n")
                           : "");
  if (before.content == after.content) return {};
  git::start();
  if (!is_for_reading)
    patch.text += concat("index ", blob_id(before), "..", blob_id(after),
                         before.mode == after.mode ? " " + after.mode : "", "\n");
  if (!before.content.contains('\0') && !after.content.contains('\0')) {
    CARREL_TRY(const std::string hunks, body_of(before, after, GIT_DIFF_FORCE_TEXT, patch));
    const std::string_view end = path.contains(' ') ? "\t\n" : "\n";
    if (is_for_reading || !drives_terminal(hunks)) {
      patch.text += concat("--- ", before.mode.empty() ? "/dev/null\n" : concat(old_name, end),
                           "+++ ", after.mode.empty() ? "/dev/null\n" : concat(new_name, end),
                           is_for_reading ? escape_for_reading(hunks) : hunks);
      return {};
    }
  }
  if (is_for_reading) {
    patch.text += concat("Binary file: ", before.content.size(), " bytes before, ",
                         after.content.size(), " after\n");
    return {};
  }
  CARREL_TRY(const std::string binary,
             body_of(before, after, GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY, patch));
  patch.text += binary;
  return {};
}

// A root daemon must not show what the sandbox could only delete, and not read.
bool is_beyond_sandbox(const overlays::Overlay& overlay, const std::string& path) {
  struct stat top{};
  struct stat file{};
  return ::fstat(overlay.host(), &top) == 0 &&
         ::fstat(overlays::open_beneath(overlay.host(), path, O_PATH).get(), &file) == 0 &&
         file.st_uid != top.st_uid && (file.st_mode & S_IROTH) == 0;
}

}  // namespace

Result<FilePatch> patch_of(const MountChanges& mount, const Difference& difference,
                           bool is_for_reading, uint64_t largest_compared) {
  FilePatch patch;
  if (is_beyond_sandbox(mount.overlay, difference.path)) return patch;
  if (std::max({difference.base.size, difference.ours.size, difference.theirs.size}) >
      std::min<uint64_t>(kLargestPatch, largest_compared)) {
    if (is_for_reading)
      return FilePatch{concat("diff --git ", patch_name("a/", difference.path, true), " ",
                              patch_name("b/", difference.path, true),
                              "\nA file too large to compare\n")};
    return fail(
        Code::too_large,
        concat(quote(difference.path), " is over a patch's limit of ", format_size(kLargestPatch)),
        "name the other paths; `carrel apply` takes a file of any size");
  }
  Side before{git_mode(difference.base)};
  Side after{git_mode(difference.ours)};
  if (std::optional<std::string> base =
          before.mode.empty() ? "" : read_base(mount, difference, kLargestPatch)) {
    before.content = std::move(*base);
  } else if (before.mode = git_mode(difference.theirs); !before.mode.empty()) {
    CARREL_TRY(before.content, read_theirs(mount, difference, kLargestPatch));
  }
  if (!after.mode.empty()) {
    CARREL_TRY(after.content, read_ours(mount, difference, kLargestPatch));
  }
  // Git has no patch from a file to a link.
  if (!before.mode.empty() && !after.mode.empty() && before.mode[1] != after.mode[1])
    CARREL_CHECK(add_patch(difference.path, std::exchange(before, {}), {}, is_for_reading, patch));
  CARREL_CHECK(add_patch(difference.path, before, after, is_for_reading, patch));
  return patch;
}

}  // namespace carrel::changes

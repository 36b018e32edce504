#include "model/environment/tool_settings.h"

#include <fnmatch.h>
#include <algorithm>
#include <functional>
#include <ranges>
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/environment.h"

namespace carrel {

namespace {

constexpr std::string_view kWildcards = "*?[\\";

bool fits_tool_name(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || letter == '_' || letter == '-';
}

}  // namespace

std::string BundleReference::text() const {
  return digest.empty() ? concat(name, ":", tag) : concat(name, "@", digest);
}

Result<> check_bundle_name(std::string_view name) {
  if (is_plain_name(name)) return {};
  return fail(Code::invalid_request, concat(quote(name), " is not a bundle's name"),
              std::string(kPlainNameRule));
}

Result<BundleReference> parse_bundle_reference(std::string_view text) {
  const size_t mark = std::min(text.find_first_of(":@"), text.size());
  BundleReference reference{.name = std::string(text.substr(0, mark))};
  const std::string_view rest = mark == text.size() ? "latest" : text.substr(mark + 1);
  const bool is_pinned = text.substr(mark).starts_with('@');
  (is_pinned ? reference.digest : reference.tag) = rest;
  if (is_plain_name(reference.name) && (is_pinned ? is_digest(rest) : is_plain_name(rest)))
    return reference;
  return fail(
      Code::invalid_request, concat(quote(text), " does not name a bundle"),
      concat("write NAME, NAME:TAG, or NAME@sha256: and all 64 digits; for a name or a tag, ",
             kPlainNameRule));
}

bool ToolSettings::could_offer(std::string_view glob) const {
  const std::array globs{std::string(glob)};
  return !import_file.empty() || std::ranges::any_of(bundles, [&](const auto& each) {
    return reaches_key(glob, each.first);
  }) || std::ranges::any_of(servers, [&](const auto& each) {
    return reaches_key(glob, each.key);
  }) || std::ranges::any_of(tools, [&](const auto& each) { return matches_any(globs, each.name); });
}

std::vector<std::string> roots_of(const ToolServer& server, const std::string& workspace) {
  if (server.roots || !server.in_sandbox())
    return server.roots.value_or(std::vector<std::string>());
  const std::string program = name_of(server.command.front());
  const bool takes_script =
      program == "node" || program.starts_with("python") || program == "sh" || program == "bash";
  const auto is_folder = [&](const std::string& word) {
    const bool is_script =
        std::ranges::any_of(std::array{".js", ".mjs", ".cjs", ".ts", ".py", ".jar"},
                            [&](const char* ending) { return word.ends_with(ending); });
    return !word.empty() && std::string_view("/.~").contains(word.front()) && !is_script;
  };
  if (std::ranges::any_of(server.command | std::views::drop(takes_script ? 2 : 1), is_folder))
    return {};
  return {workspace};
}

bool is_builtin_tool(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"bash", "read_file", "write_file", "edit_file", "job_output", "job_stop", "request_access",
       kStatusTool, kChangesTool, kDispatchTool});
  return std::ranges::count(kNames, name) > 0;
}

bool is_tool_name(std::string_view name) {
  return !name.empty() && name.size() <= kLongestToolName &&
         std::ranges::all_of(name, fits_tool_name);
}

Result<> check_tool_key(std::string_view key, size_t longest) {
  if (is_tool_name(key) && key.size() <= longest && !key.starts_with('-')) return {};
  return fail(Code::invalid_request, concat(quote(key), " cannot be part of a tool's name"),
              concat("use up to ", longest, " letters, digits, '_' and '-'"));
}

std::string offered_name(std::string_view key, std::string_view name) {
  constexpr size_t kHashDigits = 8;
  std::string offered = concat(key, "_", name);
  std::ranges::replace_if(offered, std::not_fn(fits_tool_name), '_');
  if (offered.size() <= kLongestToolName) return offered;
  offered.resize(kLongestToolName - kHashDigits - 1);
  return concat(offered, "_", stable_hash(name).substr(16 - kHashDigits));
}

bool matches_any(std::span<const std::string> globs, const std::string& name) {
  // fnmatch would stop at the NUL, and match only the part before it.
  if (name.contains('\0')) return false;
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    return glob == "*" || ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  });
}

bool is_glob(std::string_view text) { return text.find_first_of(kWildcards) != text.npos; }

bool reaches_key(std::string_view glob, std::string_view key) {
  const std::string prefix = concat(key, "_");
  const std::string_view fixed = glob.substr(0, glob.find_first_of(kWildcards));
  return fixed.starts_with(prefix) || (is_glob(glob) && prefix.starts_with(fixed));
}

}  // namespace carrel

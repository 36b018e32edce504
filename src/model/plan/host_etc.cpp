#include "model/plan/host_etc.h"

#include "lib/base/text.h"
#include "model/environment/accounts.h"

namespace carrel {
namespace {

bool is_public_archive(std::string_view url) {
  constexpr auto kArchives =
      std::to_array<std::string_view>({"debian", "debian-security", "ubuntu", "ubuntu-ports"});
  const std::vector<std::string_view> parts = split(url, '/');
  return parts.size() == 3 && (parts[0] == "http:" || parts[0] == "https:") &&
         !parts[1].contains('@') && std::ranges::count(kArchives, parts[2]) > 0;
}

bool has_only_public_archives(std::string entry) {
  std::ranges::replace_if(
      entry, [](char letter) { return letter == '\n' || letter == '\t' || letter == '\r'; }, ' ');
  std::vector<std::string_view> urls = split(entry, ' ');
  std::erase_if(urls, [](std::string_view word) { return !word.contains(":/"); });
  return !urls.empty() && std::ranges::all_of(urls, is_public_archive);
}

}  // namespace

std::map<std::string, std::string> shipped_digests(std::string_view dpkg_status,
                                                   std::string_view ucf_hashes) {
  constexpr size_t kDigits = 32;
  std::map<std::string, std::string> digests;
  for (const std::string_view line : split(dpkg_status, '\n')) {
    const auto words =
        line.starts_with(" /etc/") ? split(line, ' ') : std::vector<std::string_view>();
    if (words.size() >= 2 && words[1].size() == kDigits) digests.emplace(words[0], words[1]);
  }
  // Other packages give ucf files that they have written from an admin's answers.
  for (const auto& [path, digest] : parse_digests(ucf_hashes)) {
    if (path.starts_with("/etc/php/")) digests.emplace(path, digest);
  }
  return digests;
}

std::map<std::string, std::string> parse_digests(std::string_view lines) {
  std::map<std::string, std::string> digests;
  for (const std::string_view line : split(lines, '\n')) {
    if (const auto words = split(line, ' '); words.size() == 2) digests.emplace(words[1], words[0]);
  }
  return digests;
}

std::string public_apt_sources(std::string_view text, bool is_deb822) {
  std::string kept;
  std::string entry;
  const auto end_entry = [&] {
    if (has_only_public_archives(entry)) kept += entry + (is_deb822 ? "\n" : "");
    entry.clear();
  };
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const std::string_view content = line.substr(0, line.find('#'));
    if (!trim(content).empty()) entry += concat(content, "\n");
    if (!is_deb822 || trim(line).empty()) end_entry();
  }
  end_entry();
  return kept;
}

std::string system_accounts(std::string_view text, bool are_groups) {
  std::string kept;
  for (const Account& each : parse_accounts(text)) {
    if (each.id == 0 || each.id >= kUserId || each.name == "user") continue;
    kept += are_groups ? concat(each.name, ":x:", each.id, ":\n")
                       : concat(each.name, ":x:", each.id, ":", each.group, ":", each.name, ":",
                                each.home, ":", each.shell, "\n");
  }
  return kept;
}

}  // namespace carrel

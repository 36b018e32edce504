#include "overlays/layer_delta.h"

#include "lib/base/text.h"

namespace carrel::overlays {

LayerDelta delta_between(const Listing& earlier, const Listing& later) {
  LayerDelta delta;
  const auto copy = [&](std::string path) {
    while (!path.empty() && delta.copied.insert(path).second) path = folder_of(path);
  };
  // Folders in which nothing of the earlier copy shows. A folder sorts before what it holds.
  std::set<std::string> replaced;
  for (const auto& [path, now] : later) {
    const auto before = replaced.contains(folder_of(path)) ? earlier.end() : earlier.find(path);
    const bool is_new = before == earlier.end();
    if (!is_new && before->second == now) continue;
    copy(path);
    if (!now.entry.is_folder() ||
        (!is_new && before->second.entry.is_folder() && before->second.is_opaque == now.is_opaque))
      continue;
    replaced.insert(path);
    if (now.is_opaque || !is_new) delta.opaque.insert(path);
    delta.hides_more = delta.hides_more || (!now.is_opaque && !is_new);
  }
  // Hard links hold only within one layer.
  std::set<uint64_t> inodes;
  for (const std::string& path : delta.copied) inodes.insert(later.at(path).entry.inode);
  for (const auto& [path, now] : later) {
    if (now.entry.is_file() && inodes.contains(now.entry.inode)) copy(path);
  }
  for (const auto& [path, before] : earlier) {
    if (later.contains(path)) continue;
    const std::string folder = folder_of(path);
    const auto now = later.find(folder);
    if (!folder.empty() &&
        (now == later.end() || !now->second.entry.is_folder() || replaced.contains(folder)))
      continue;
    copy(folder);
    delta.hides_more = true;
    delta.removed[folder].push_back(path.substr(folder.empty() ? 0 : folder.size() + 1));
  }
  return delta;
}

std::string format_listing(const Listing& listing) {
  std::string text;
  for (const auto& [path, listed] : listing) {
    text += concat(format_entry(listed.entry), listed.is_opaque, " ", path) + '\0';
  }
  return text;
}

std::optional<Listing> parse_listing(std::string_view text) {
  Listing listing;
  for (std::string_view line : split(text, '\0')) {
    const std::optional<Entry> entry = parse_entry(line);
    const std::optional<bool> is_opaque = parse_flag(line);
    if (!entry || !is_opaque.has_value()) return std::nullopt;
    listing.emplace_hint(listing.end(), line, ListedEntry{*entry, *is_opaque});
  }
  return listing;
}

}  // namespace carrel::overlays

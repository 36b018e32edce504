#include "model/environment/bundle.h"

#include <algorithm>
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/image.h"
#include "model/plan/machine.h"

namespace carrel {

std::string BundleState::folder() const { return concat(kBundleRoot, "/", key); }

std::string ResolvedBundles::fingerprint() const {
  std::string text;
  for (const BundleState& each : all())
    text += concat(each.key, "=", each.content ? each.content->digest : "", " ");
  return text;
}

std::vector<std::string> bundle_changes(const ResolvedBundles& mounted,
                                        const ResolvedBundles& wanted) {
  std::vector<std::string> changes;
  for (const BundleState& next : wanted.all()) {
    const auto had = std::ranges::find(mounted.all(), next.key, &BundleState::key);
    const bool was_named = had != mounted.all().end();
    const Bundle* before = was_named ? had->content.get() : nullptr;
    if (next.content) {
      if (before == nullptr || before->digest != next.content->digest)
        changes.push_back(concat(next.key, " is at ", short_digest(next.content->digest)));
    } else if (!was_named || had->reference != next.reference) {
      changes.push_back(concat(next.key, " is ", next.reference.text()));
    } else if (before != nullptr && !next.unanswered) {
      changes.push_back(concat(next.key, " can no longer be had"));
    }
  }
  for (const BundleState& had : mounted.all()) {
    if (had.content && std::ranges::count(wanted.all(), had.key, &BundleState::key) == 0)
      changes.push_back(concat(had.key, " is left out"));
  }
  return changes;
}

Result<> check_declared_names(const ToolSettings& settings, const ResolvedBundles& bundles) {
  if (bundles.all().empty()) return {};
  std::set<std::string> names;
  for (const DeclaredTool& tool : settings.tools) names.insert(tool.name);
  for (const BundleState& each : bundles.all()) {
    if (!each.content) continue;
    for (const DeclaredTool& tool : each.content->manifest.tools) {
      const std::string name = offered_name(each.key, tool.name);
      if (!is_builtin_tool(name) && names.insert(name).second) continue;
      return fail(Code::invalid_environment,
                  concat("the tool ", quote(tool.name), " of the bundle ", quote(each.key),
                         " would be named ", quote(name), ", which collides with another tool"),
                  "give the bundle another key in [bundles]");
    }
  }
  if (names.size() <= kMostTools) return {};
  return fail(Code::too_large,
              concat("the environment and its bundles declare ", names.size(),
                     " tools, which is over the limit of ", kMostTools),
              "leave some out, or use several environments");
}

Result<> check_bundle_places(const ToolSettings& settings, std::span<const HostMount> mounts) {
  for (const HostMount& mount : mounts) {
    for (const auto& [key, reference] : settings.bundles) {
      const std::string folder = BundleState{.key = key}.folder();
      if (!is_within(folder, mount.target) && !is_within(mount.target, folder)) continue;
      return fail(Code::invalid_environment,
                  concat("the mount at ", quote(mount.target), " overlaps the bundle at ", folder),
                  "mount it somewhere else");
    }
  }
  return {};
}

std::vector<std::string> command_in(const BundleState& bundle, std::vector<std::string> command) {
  for (std::string& word : command) {
    if (bundle.content->own_files.contains(word))
      word = resolve_against(bundle.folder(), word.substr(word.starts_with("./") ? 2 : 0));
  }
  return command;
}

std::string bundle_folder(std::string_view digest) {
  return std::string(digest.substr(digest.find(':') + 1));
}

std::string bundle_files::tag(const BundleReference& reference) {
  return concat(kRoot, "/", reference.name, "/tags/", reference.tag);
}

std::string bundle_files::content(std::string_view name, std::string_view digest,
                                  std::string_view suffix) {
  return concat(kRoot, "/", name, "/sha256/", bundle_folder(digest), suffix);
}

std::string signed_statement(std::string_view name, std::string_view digest) {
  return concat("carrel bundle 1\n", name, "\n", digest, "\n");
}

}  // namespace carrel

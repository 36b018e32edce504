#include "model/conversation/project_summary.h"

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "model/policy/allow_entries.h"
#include "model/policy/toolchains.h"
#include "model/text/typed_word.h"

namespace carrel {
namespace {

std::string short_list(std::span<const std::string> items) {
  return printable(first_few(items, 12));
}

}  // namespace

ProjectSummary::Lines ProjectSummary::lines(std::string_view conversation) const {
  Lines all{{"project", concat(printable(folder),
                               is_live ? ", live: changes go to your real files"
                                       : concat(", a private copy; to review it: carrel diff ",
                                                typed_word(conversation)))}};
  std::vector<std::string> names;
  for (const auto& [name, path] : toolchains) {
    const std::string shown = name == kFileToolchain || name == kSettingsToolchain ||
                                      name == kOptToolchain || name == kVirtualenvToolchain
                                  ? path
                                  : name;
    if (std::ranges::count(names, shown) == 0) names.push_back(shown);
  }
  all.emplace_back(
      "tools", concat("the image's", names.empty() ? "" : ", and your own: ", short_list(names)));
  if (!left_out.empty())
    all.emplace_back("left out", short_list(left_out) + "; --mount PATH:PATH brings one");
  if (!hidden.empty())
    all.emplace_back("hidden", short_list(hidden) + "; --show PATH lets one be read");
  all.emplace_back("network", concat(allowed_hosts.empty() ? "none" : short_list(allowed_hosts),
                                     "; to add a host: ", allow_command(conversation, "HOST")));
  if (has_untaken_mcp_config)
    all.emplace_back("not taken",
                     "the project's .mcp.json; --mcp-config .mcp.json adds its servers");
  return all;
}

std::optional<ProjectSummary> summarize_project(const Boundary& boundary, const ToolSettings& tools,
                                                std::span<const Addition> additions) {
  const HostMount* project = project_among(boundary.mounts);
  if (project == nullptr) return std::nullopt;
  ProjectSummary summary{project->source, project->mode == MountMode::rw};
  for (const Addition& each : additions) {
    const auto is_its_mount = [&](const HostMount& mount) {
      return mount.source == each.target &&
             (!mount.overlays.empty() || each.source == kFileToolchain || mount.is_tool_settings);
    };
    const auto brings_it = [&](const HostMount& mount) {
      return is_within(each.target, mount.target);
    };
    if (each.kind == Addition::Kind::toolchain &&
        std::ranges::any_of(boundary.mounts, is_its_mount))
      summary.toolchains.emplace_back(each.source, each.target);
    if (each.kind == Addition::Kind::left_out && std::ranges::none_of(boundary.mounts, brings_it))
      summary.left_out.push_back(each.target);
  }
  for (const Guard& guard : project->guards) {
    if (guard.origin == Guard::Origin::secret) summary.hidden.push_back(guard.path);
  }
  for (const auto& [file, text] : project->cleaned_files)
    summary.hidden.push_back("the credentials in " + (is_within(file, project->source)
                                                          ? path_within(file, project->source)
                                                          : file));
  summary.allowed_hosts = allow_entries(boundary.network);
  summary.has_untaken_mcp_config =
      project->has_mcp_config && boundary.mcp_configs.empty() && tools.import_file.empty();
  return summary;
}

}  // namespace carrel

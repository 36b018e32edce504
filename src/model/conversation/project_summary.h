#pragma once

#include "model/environment/tool_settings.h"
#include "model/policy/boundary.h"

namespace carrel {

// What --project has given a sandbox.
struct ProjectSummary {
  std::string folder;
  bool is_live = false;
  // Such as "nvm", and the paths on the host.
  std::vector<std::pair<std::string, std::string>> toolchains;
  std::vector<std::string> left_out;
  std::vector<std::string> hidden;
  std::vector<std::string> allowed_hosts;
  bool has_untaken_mcp_config = false;

  // Each is a heading and a text for a person.
  using Lines = std::vector<std::pair<std::string, std::string>>;
  Lines lines(std::string_view conversation) const;
};

// The boundary's mounts must have been through located(). Returns nullopt if there is no project.
std::optional<ProjectSummary> summarize_project(const Boundary& boundary, const ToolSettings& tools,
                                                std::span<const Addition> additions);

}  // namespace carrel

#pragma once

#include "model/conversation/description.h"
#include "services/tools/upstream/upstream.h"

namespace carrel::tools {

struct Builtin;

// How a caller reaches the gateway.
enum class Frontend : uint8_t {
  mcp,
  // These two are from inside the sandbox.
  shim,
  script,
  // `carrel tools`.
  command,
  http,
  // What a turn gives its harness, as the daemon sees it beforehand.
  turn,
};
std::string_view frontend_name(Frontend frontend);
inline bool is_inside(Frontend frontend) {
  return frontend == Frontend::shim || frontend == Frontend::script;
}
inline bool serves_model(Frontend frontend) {
  return frontend == Frontend::mcp || frontend == Frontend::shim;
}
inline bool has_own_shell(Frontend frontend) {
  return is_inside(frontend) || frontend == Frontend::turn;
}

// A tool that can be called. Its pointers last as long as its catalogue.
struct Tool {
  struct Declared {
    const DeclaredTool* tool = nullptr;
    // Null unless it is a bundle's.
    const BundleState* bundle = nullptr;
  };
  struct Served {
    const ServerTool* tool = nullptr;
    std::shared_ptr<Upstream> upstream;
  };

  std::string name;
  std::variant<const Builtin*, Declared, Served> source;
  // Each call needs an approval.
  bool asks = false;

  bool is_builtin() const { return source.index() == 0; }
  std::string_view kind() const;
};

struct MissingTool {
  // A tool's, or KEY_* for all those of a bundle or a server.
  std::string name;
  std::string reason;
  // What a call gets.
  Code code = Code::tool_unavailable;
  // A turn may run without it.
  bool is_optional = false;
};

// All that is known of an environment's tools at one moment.
struct ToolSources {
  struct Server {
    std::shared_ptr<Upstream> upstream;
    // Unset if it was not asked.
    std::optional<Result<std::shared_ptr<const Listing>>> listing;
  };

  SandboxFacts facts;
  std::vector<Server> servers;
  // Declared tools that cannot be called now, by name, with the reason.
  std::map<std::string, std::string> unusable;
};

struct Catalogue {
  ToolSources sources;
  std::vector<Tool> offered;
  std::vector<MissingTool> missing;
  std::vector<std::string> warnings;

  const SandboxFacts& facts() const { return sources.facts; }
};

struct ToolCaller {
  const Authority& who;
  Frontend frontend = Frontend::mcp;
  bool answers_client_tools = false;
  // If set, the catalogue may leave out what has no bearing on this name.
  std::optional<std::string> only;
};

bool is_granted(const ToolSettings& settings, const Authority& who, const std::string& name);
// Whether a tool of that bundle or server could be granted, and be the one that is asked about.
bool is_of_interest(const ToolSettings& settings, const ToolCaller& caller, std::string_view key);

// The one rule for what is listed and what is callable. A name that is not granted is in neither
// list.
Catalogue decide(ToolSources sources, const ToolCaller& caller);
// The tool, or the refusal.
Result<const Tool*> find_tool(const Catalogue& catalogue, const Authority& who,
                              const std::string& name);

// The same for all, each with its kind and whether it needs an approval.
json::array offered_json(const Catalogue& catalogue);
json::array missing_json(const std::vector<MissingTool>& missing);
// Without those that are reached only through workspace_tool. For a harness, that includes each
// whose schema is not portable.
json::array listed_json(const Catalogue& catalogue, bool for_harness);

}  // namespace carrel::tools

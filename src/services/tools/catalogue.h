#pragma once

#include "model/conversation/description.h"
#include "services/tools/upstream/upstream.h"

namespace carrel::tools {

struct Builtin;

// How a caller reaches the gateway.
enum class Frontend : uint8_t {
  mcp,
  // `shim` and `script` call from inside the sandbox.
  shim,
  script,
  // `carrel tools`.
  command,
  http,
  // The daemon's own preview of the tools that a turn will give its harness.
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

// A tool that can be called. Its pointers are valid for as long as its Catalogue lives.
struct Tool {
  struct Declared {
    const DeclaredTool* tool = nullptr;
    // Null unless the tool comes from a bundle.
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
  // A tool's name, or KEY_* for all the tools of a bundle or server.
  std::string name;
  std::string reason;
  // The error code for a call of this tool.
  Code code = Code::tool_unavailable;
  // A turn may run without this tool.
  bool is_optional = false;
};

// All that is known of an environment's tools at one moment.
struct ToolSources {
  struct Server {
    std::shared_ptr<Upstream> upstream;
    // Unset if the server was not asked for its tools.
    std::optional<Result<std::shared_ptr<const Listing>>> listing;
  };

  SandboxFacts facts;
  std::vector<Server> servers;
  // Declared tools that cannot be called now, by name, with the reason.
  std::map<std::string, std::string> unusable;
  // The same for imported servers, by their keys.
  std::map<std::string, std::string> unusable_servers;
  // Whether cells can be run. Unset if that was not looked into.
  std::optional<Result<>> kernel;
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
  // If set, the catalogue may leave out whatever does not affect the tool of this name.
  std::optional<std::string> only;
};

bool is_granted(const ToolSettings& settings, const Authority& who, const std::string& name);
// Whether the bundle or server `key` could provide a tool that is granted to the caller and, if
// `caller.only` is set, has that name.
bool is_of_interest(const ToolSettings& settings, const ToolCaller& caller, std::string_view key);

// Decides which tools are listed and callable; no other code does. A tool that is not granted
// appears in neither `offered` nor `missing`.
Catalogue decide(ToolSources sources, const ToolCaller& caller);
// The offered tool of this name, or an error that says why it cannot be called.
Result<const Tool*> find_tool(const Catalogue& catalogue, const Authority& who,
                              const std::string& name);

// Every offered tool in MCP's format, plus its kind and whether it needs an approval.
json::array offered_json(const Catalogue& catalogue);
json::array missing_json(const std::vector<MissingTool>& missing);
// The tools for MCP's tools/list, which leaves out those reached only through workspace_tool. With
// `for_harness`, tools whose schema is not portable are left out too.
json::array listed_json(const Catalogue& catalogue, bool for_harness);

}  // namespace carrel::tools

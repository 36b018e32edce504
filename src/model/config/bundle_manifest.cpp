#include "model/config/tool_values.h"
#include "model/environment/bundle.h"

namespace carrel {

namespace {

using namespace keys;

Result<> read_bundle_name(const toml::node& node, Manifest& manifest) {
  CARREL_TRY(manifest.name, text_of(node, R"(name = "lint")"));
  return check_bundle_name(manifest.name);
}

Result<> read_bundle_description(const toml::node& node, Manifest& manifest) {
  CARREL_TRY(manifest.description, text_of(node, R"(description = "Checks style.")"));
  return {};
}

Result<> start_bundle_tool(const toml::node& /*node*/, Manifest& manifest) {
  manifest.tools.emplace_back();
  if (manifest.tools.size() <= kMostTools) return {};
  return fail(Code::too_large, concat("there are over ", kMostTools, " tools"), "split the bundle");
}

Result<> finish_bundle_tool(const toml::node& node, Manifest& manifest) {
  CARREL_CHECK(require_keys(node, "name description command",
                            R"(name = "check", description = "…" and command = ["bin/check"])"));
  const std::string& name = manifest.tools.back().name;
  if (std::ranges::count(manifest.tools, name, &DeclaredTool::name) == 1) return {};
  return invalid(concat("two tools are named ", quote(name)), "rename one");
}

Result<> read_bundle_tool_name(const toml::node& node, Manifest& manifest) {
  CARREL_TRY(manifest.tools.back().name, text_of(node, R"(name = "check")"));
  return check_tool_key(manifest.tools.back().name, kLongestToolName);
}

Result<std::string> description_of(const toml::node& node) {
  return text_of(node, R"(description = "Checks a file.")");
}

template <auto member, auto value_of>
Result<> read_into_tool(const toml::node& node, Manifest& manifest) {
  CARREL_TRY(manifest.tools.back().*member, value_of(node));
  return {};
}

template <auto member, auto value_of>
Result<> read_into_server(const toml::node& node, Manifest& manifest) {
  if (!manifest.server) manifest.server.emplace();
  CARREL_TRY((*manifest.server).*member, value_of(node));
  return {};
}

Result<> finish_bundle_server(const toml::node& node, Manifest& manifest) {
  CARREL_CHECK(require_keys(node, "command", R"(command = ["node", "server.js"])"));
  if (!holds_secret(manifest.server->variables)) return {};
  return invalid("a bundle runs in the sandbox, where no secret may go", "remove the reference");
}

constexpr auto kManifestKeys = std::to_array<KeyOf<Manifest>>({
    {"", "name", read_bundle_name},
    {"", "description", read_bundle_description},
    {"", "tools", start_bundle_tool, finish_bundle_tool},
    {"tools", "name", read_bundle_tool_name},
    {"tools", "description", read_into_tool<&DeclaredTool::description, description_of>},
    {"tools", "input_schema", read_into_tool<&DeclaredTool::input_schema, schema_of>},
    {"tools", "command", read_into_tool<&DeclaredTool::command, command_of>},
    {"tools", "timeout", read_into_tool<&DeclaredTool::timeout, timeout_of>},
    {"", "mcp", nullptr, finish_bundle_server},
    {"mcp", "command", read_into_server<&ToolServer::command, command_of>},
    {"mcp", "env", read_into_server<&ToolServer::variables, variables_of>},
    {"mcp", "timeout", read_into_server<&ToolServer::timeout, timeout_of>},
});

Result<Manifest> read_manifest(std::string_view text) {
  CARREL_TRY(const toml::table table, parse_toml(kBundleManifest, text));
  Manifest manifest;
  CARREL_CHECK(FileReader<Manifest>(kBundleManifest, kManifestKeys, manifest).read_table(table));
  if (!manifest.name.empty()) return manifest;
  return invalid(concat(kBundleManifest, " gives no name"), R"(start it with: name = "lint")");
}

}  // namespace

Result<Manifest> parse_manifest(std::string_view text) {
  Result<Manifest> manifest = read_manifest(text);
  if (!manifest && manifest.error().code == Code::invalid_environment)
    manifest.error().code = Code::invalid_request;
  return manifest;
}

}  // namespace carrel

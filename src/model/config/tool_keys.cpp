#include "lib/address/address.h"
#include "lib/base/files.h"
#include "model/config/tool_values.h"
#include "model/environment/command.h"
#include "model/policy/authority.h"

namespace carrel::keys {

namespace {

constexpr size_t kMostBundles = 64;
constexpr size_t kMostServers = 64;
constexpr size_t kPublicKeyDigits = 64;

std::unexpected<Error> too_many(size_t most, std::string_view things) {
  return fail(Code::too_large, concat("an environment takes at most ", most, " ", things),
              "leave some out, or use several environments");
}

Result<> read_bundle(std::string_view key, const toml::node& node, Environment& environment) {
  CARREL_CHECK(check_tool_key(key));
  CARREL_TRY(const std::string text, text_of(node, R"(lint = "lint:1.2")"));
  CARREL_TRY(environment.tools->bundles[std::string(key)], parse_bundle_reference(text));
  if (environment.tools->bundles.size() > kMostBundles) return too_many(kMostBundles, "bundles");
  return {};
}

Result<std::string> url_of(const toml::node& node) {
  CARREL_TRY(std::string url, text_of(node, R"(url = "https://tools.example.com/")"));
  if (url.contains("${"))
    return invalid("a URL is shown in errors, and so can hold no secret", "put it in a header");
  CARREL_CHECK(parse_web_url(url));
  return url;
}

Result<> read_store_url(const toml::node& node, Environment& environment) {
  CARREL_TRY(std::string url, url_of(node));
  if (url.contains('?')) return invalid("a store's URL names a folder", "leave out the query");
  environment.tools->store.url = url.ends_with('/') ? url : url + "/";
  return {};
}

Result<> read_store_token(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.tools->store.token, header_value_of(node, R"(token = "${secret:store}")"));
  return {};
}

Result<> read_store_timeout(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.tools->store.timeout, timeout_of(node));
  return {};
}

Result<> read_trusted_keys(const toml::node& node, Environment& environment) {
  CARREL_TRY(const auto keys, texts_of(node, R"(trusted_keys = ["ed25519:…"])"));
  // An empty list is an error: a user who has removed the last key does not mean to trust every
  // bundle.
  if (keys.empty())
    return invalid("the list is empty",
                   "name a key, or leave the setting out to accept unsigned bundles");
  for (const std::string& given : keys) {
    const std::string key = lower_case(trim(given));
    if (!key.starts_with(kPublicKeyPrefix) ||
        key.size() != kPublicKeyPrefix.size() + kPublicKeyDigits ||
        !from_hex(key.substr(kPublicKeyPrefix.size()))) {
      return invalid(concat(quote(given), " is not a public key"),
                     "give what `carrel bundle sign` printed: ed25519: and 64 hex digits");
    }
    environment.tools->store.trusted_keys.push_back(key);
  }
  return {};
}

Result<> finish_store(const toml::node& /*node*/, Environment& environment) {
  const BundleStore& store = environment.tools->store;
  if (store.token.empty() || !store.url.empty()) return {};
  return invalid("there is a token, and no url to send it to", "add the url, or remove the token");
}

template <std::vector<std::string> ToolSettings::* list>
Result<> read_globs(const toml::node& node, Environment& environment) {
  CARREL_TRY((*environment.tools).*list, texts_of(node, R"(["lint_*", "tasks_get"])"));
  return {};
}

Result<> read_expose(const toml::node& node, Environment& environment) {
  CARREL_TRY(const std::string way, text_of(node, R"(expose = "dispatch")"));
  environment.tools->dispatch = way == "dispatch";
  if (way == "direct" || way == "dispatch") return {};
  return invalid(concat(quote(way), " is no way to expose tools"), R"(use "direct" or "dispatch")");
}

Result<> read_import(const toml::node& node, Environment& environment) {
  CARREL_TRY(const std::string path, text_of(node, R"(import = ".mcp.json")"));
  CARREL_CHECK(check_path(path));
  const std::string& file = environment.boundary.file;
  if (file.empty() && !path.starts_with('/'))
    return invalid("the path is relative, and this environment is no file on the daemon's machine",
                   "give an absolute path");
  environment.tools->import_file = plain_path(resolve_against(parent_of(file), path));
  return {};
}

Result<> start_server(std::string_view key, const toml::node& node, Environment& environment) {
  if (!node.is_table())
    return invalid("a server needs a name", "write [tools.mcp.NAME], and put its keys below that");
  environment.tools->servers.push_back({.key = std::string(key)});
  if (environment.tools->servers.size() > kMostServers)
    return too_many(kMostServers, "MCP servers");
  return check_tool_key(key);
}

template <auto member, auto value_of>
Result<> read_of_server(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.tools->servers.back().*member, value_of(node));
  return {};
}

template <auto member, auto value_of>
Result<> read_of_tool(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.tools->tools.back().*member, value_of(node));
  return {};
}

template <auto list, auto member, auto value_of>
Result<> read_of_endpoint(const toml::node& node, Environment& environment) {
  CARREL_TRY(((*environment.tools).*list).back().endpoint.*member, value_of(node));
  return {};
}

Result<bool> place_of(const toml::node& node) {
  CARREL_TRY(const std::string place, text_of(node, R"(run_in = "host")"));
  if (place == "host" || place == "sandbox") return place == "host";
  return invalid(concat(quote(place), " is no place to run a server"),
                 R"(use "sandbox" or "host")");
}

Result<std::string> directory_of(const toml::node& node) {
  CARREL_TRY(std::string path, text_of(node, R"(cwd = "server")"));
  CARREL_CHECK(check_path(path));
  return path;
}

Result<std::vector<std::string>> roots_in(const toml::node& node) {
  CARREL_TRY(std::vector<std::string> paths, texts_of(node, R"(roots = ["/workspace"])"));
  for (const std::string& path : paths) {
    if (!path.starts_with('/'))
      return invalid(concat(quote(path), " is not an absolute path"),
                     "write it as the server sees it");
  }
  return paths;
}

Result<std::string> client_id_of(const toml::node& node) {
  return text_of(node, R"(client_id = "carrel")");
}

Result<std::string> client_secret_of(const toml::node& node) {
  return header_value_of(node, R"(client_secret = "${secret:tracker}")");
}

Result<std::string> tool_description_of(const toml::node& node) {
  return text_of(node, R"(description = "Find an order.")");
}

Result<> finish_server(const toml::node& node, Environment& environment) {
  ToolServer& server = environment.tools->servers.back();
  const bool has_url = !server.endpoint.url.empty();
  if (has_url != server.command.empty())
    return invalid("a server takes either a command or a url",
                   R"(for example: command = ["node", "tasks.js"])");
  for (const std::string_view key :
       split(has_url ? "run_in env cwd" : "headers client_id client_secret", ' ')) {
    if (node.as_table()->contains(key)) {
      return invalid(
          concat(quote(key), " does nothing for a server with a ", has_url ? "url" : "command"),
          "remove it");
    }
  }
  if (server.in_sandbox() && holds_secret(server.variables)) {
    return invalid("a secret cannot go to a server that runs in the sandbox",
                   R"(add run_in = "host", or have [[network.inject]] add the credential)");
  }
  const std::string& file = environment.boundary.file;
  const std::string start = !server.on_host ? std::string(kWorkspace)
                            : file.empty()  ? "/"
                                            : parent_of(file);
  server.directory = server.directory.empty() ? start : resolve_against(start, server.directory);
  return {};
}

template <DeclaredTool::Kind kind>
Result<> start_tool(std::string_view key, const toml::node& node, Environment& environment) {
  if (!node.is_table())
    return invalid("a tool needs a name", "write [tools.KIND.NAME], and put its keys below that");
  CARREL_CHECK(check_tool_key(key, kLongestToolName));
  std::vector<DeclaredTool>& tools = environment.tools->tools;
  if (is_builtin_tool(key) || key == kShellGrant || key == kBundleStoreGrant ||
      std::ranges::count(tools, key, &DeclaredTool::name) > 0)
    return invalid(concat("the name ", quote(key), " collides with another tool's or grant's"),
                   "rename it");
  if (tools.size() == kMostTools) return too_many(kMostTools, "tools");
  tools.push_back({.kind = kind, .name = std::string(key)});
  return {};
}

Result<> finish_http_tool(const toml::node& node, Environment& /*environment*/) {
  return require_keys(
      node, "url description",
      R"(url = "https://api.example.com/lookup" and description = "Find an order.")");
}

Result<> finish_client_tool(const toml::node& node, Environment& /*environment*/) {
  return require_keys(node, "description",
                      R"(description = "Ask the user to connect an account.")");
}

constexpr auto kServers = &ToolSettings::servers;
constexpr auto kTools = &ToolSettings::tools;

constexpr auto kToolKeys = std::to_array<Key>({
    {"", "bundles", nullptr, nullptr, read_bundle},
    {"", "bundle_store", nullptr, finish_store},
    {"bundle_store", "url", read_store_url},
    {"bundle_store", "token", read_store_token},
    {"bundle_store", "trusted_keys", read_trusted_keys},
    {"bundle_store", "timeout", read_store_timeout},
    {"tools", "grants", read_globs<&ToolSettings::grants>},
    {"tools", "optional", read_globs<&ToolSettings::optional>},
    {"tools", "ask", read_globs<&ToolSettings::ask>},
    {"tools", "expose", read_expose},
    {"tools", "import", read_import},
    {"tools", "mcp", nullptr, finish_server, start_server},
    {"tools.mcp", "command", read_of_server<&ToolServer::command, command_of>},
    {"tools.mcp", "run_in", read_of_server<&ToolServer::on_host, place_of>},
    {"tools.mcp", "cwd", read_of_server<&ToolServer::directory, directory_of>},
    {"tools.mcp", "env", read_of_server<&ToolServer::variables, variables_of>},
    {"tools.mcp", "timeout", read_of_server<&ToolServer::timeout, timeout_of>},
    {"tools.mcp", "roots", read_of_server<&ToolServer::roots, roots_in>},
    {"tools.mcp", "client_id", read_of_server<&ToolServer::client_id, client_id_of>},
    {"tools.mcp", "client_secret", read_of_server<&ToolServer::client_secret, client_secret_of>},
    {"tools.mcp", "url", read_of_endpoint<kServers, &WebEndpoint::url, url_of>},
    {"tools.mcp", "headers", read_of_endpoint<kServers, &WebEndpoint::headers, headers_of>},
    {"tools", "http", nullptr, finish_http_tool, start_tool<DeclaredTool::Kind::http>},
    {"tools.http", "url", read_of_endpoint<kTools, &WebEndpoint::url, url_of>},
    {"tools.http", "headers", read_of_endpoint<kTools, &WebEndpoint::headers, headers_of>},
    {"tools.http", "description", read_of_tool<&DeclaredTool::description, tool_description_of>},
    {"tools.http", "input_schema", read_of_tool<&DeclaredTool::input_schema, schema_of>},
    {"tools.http", "timeout", read_of_tool<&DeclaredTool::timeout, timeout_of>},
    {"tools", "client", nullptr, finish_client_tool, start_tool<DeclaredTool::Kind::client>},
    {"tools.client", "description", read_of_tool<&DeclaredTool::description, tool_description_of>},
    {"tools.client", "input_schema", read_of_tool<&DeclaredTool::input_schema, schema_of>},
});

Result<> check_glob(const ToolSettings& settings, const std::string& glob) {
  if (glob == kStatusTool)
    return invalid(concat(glob, " needs no grant, and can be neither granted nor withheld"),
                   "remove it");
  if (is_builtin_tool(glob) || glob == kShellGrant) {
    return invalid(concat(quote(glob), " is built in, and this list covers only declared tools"),
                   "remove it; tools.shell = false withholds bash and the file tools");
  }
  if (glob.empty() || glob.find_first_of(", ") != std::string::npos || has_control_character(glob))
    return invalid(concat(quote(glob), " is not one name or glob"),
                   R"(write ["lint_*", "tasks_get"])");
  if (glob == "*" || settings.could_offer(glob)) return {};
  return invalid(concat(quote(glob), " matches no tool that this file declares"),
                 "the tools of a bundle or a server are named KEY_TOOL, so KEY_* covers them all");
}

}  // namespace

std::span<const Key> tool_keys() { return kToolKeys; }

Result<> check_tools_together(std::string_view path, const toml::table& file,
                              const Environment& environment) {
  const ToolSettings& settings = *environment.tools;
  const auto placed = [&](std::string_view label, const Result<>& checked) -> Result<> {
    if (checked) return {};
    return at_line(
        path, file.at_path(label).node()->source().begin.line,
        {checked.error().code, concat(label, ": ", checked.error().message), checked.error().hint});
  };
  for (const auto& [label, globs] :
       {std::pair{"tools.grants", &settings.grants},
        std::pair{"tools.optional", &settings.optional}, std::pair{"tools.ask", &settings.ask}}) {
    for (const std::string& glob : *globs) CARREL_CHECK(placed(label, check_glob(settings, glob)));
  }
  for (const ToolServer& server : settings.servers) {
    if (!settings.bundles.contains(server.key)) continue;
    return placed(
        "tools.mcp." + server.key,
        invalid("[bundles] has that key too, so their tools' names would collide", "rename one"));
  }
  return {};
}

}  // namespace carrel::keys

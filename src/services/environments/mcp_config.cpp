#include "services/environments/mcp_config.h"

#include <fcntl.h>
#include <linux/openat2.h>

#include "lib/address/address.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/json/json.h"
#include "model/environment/command.h"
#include "model/policy/network.h"

namespace carrel {
namespace {

constexpr size_t kMostImportedServers = 64;

std::unexpected<Error> unusable(std::string reason) {
  return fail(Code::invalid_environment, std::move(reason));
}

// Clients replace ${NAME} and ${NAME:-DEFAULT}. Here no name has a value.
Result<std::string> with_defaults(const json::value& value) {
  if (!value.is_string())
    return unusable(concat("it has ", json_text(value), " where a string belongs"));
  std::string_view text = value.get_string();
  std::string result;
  for (size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
    const size_t end = text.find('}', start);
    const size_t mark = text.find(":-", start);
    if (end == std::string_view::npos || mark > end ||
        text.substr(start + 2, end - start - 2).contains("${"))
      return unusable(concat("it needs ", quote(text.substr(start, end - start + 1)),
                             ", and no variable or secret of the host's is filled in; declare it "
                             "under [tools.mcp] in an environment file"));
    result += concat(text.substr(0, start), text.substr(mark + 2, end - mark - 2));
    text.remove_prefix(end + 1);
  }
  result += text;
  if (result.contains("${")) return unusable("its text would name a secret");
  return result;
}

Result<Templates> texts_by_name(const json::object* members) {
  Templates texts;
  for (const auto& [name, value] : members != nullptr ? *members : json::object()) {
    CARREL_TRY(texts[name], with_defaults(value));
  }
  return texts;
}

Result<ToolServer> read_imported_server(std::string key, const json::object* entry) {
  ToolServer server{.key = std::move(key), .is_imported = true};
  const std::string type = text_at(entry, "type");
  if (entry == nullptr || entry->contains("url") == entry->contains("command"))
    return unusable("it needs either a command or a url");
  if (type == "ws") return unusable(concat("Carrel does not speak the transport ", quote(type)));
  if (entry->contains("url")) {
    CARREL_TRY(server.endpoint.url, with_defaults(entry->at("url")));
    CARREL_CHECK(parse_web_url(server.endpoint.url));
    CARREL_TRY(const Templates headers, texts_by_name(object_at(entry, "headers")));
    for (const auto& [name, value] : headers) {
      CARREL_CHECK(check_injected_header(name));
      if (has_control_character(value))
        return unusable("one of its headers has a control character");
      server.endpoint.headers[lower_case(name)] = value;
    }
    return server;
  }
  CARREL_TRY(server.command.emplace_back(), with_defaults(entry->at("command")));
  if (entry->contains("args") && !entry->at("args").is_array())
    return unusable("its args are not a list");
  for (const json::value& each :
       entry->contains("args") ? entry->at("args").get_array() : json::array()) {
    CARREL_TRY(server.command.emplace_back(), with_defaults(each));
  }
  CARREL_TRY(server.variables, texts_by_name(object_at(entry, "env")));
  for (const auto& [name, value] : server.variables) CARREL_CHECK(check_variable(name, value));
  CARREL_CHECK(check_command({.argv = server.command}));
  server.directory = text_at(entry, "cwd");
  return server;
}

}  // namespace

Result<McpConfig> parse_mcp_config(std::string_view path, std::string_view text) {
  constexpr std::string_view kHint =
      R"(write {"mcpServers": {"NAME": {"command": "…", "args": […]}}}, in UTF-8)";
  const Result<json::value> parsed = parse_json(text, quote(path));
  if (!parsed) return fail(Code::invalid_environment, parsed.error().message, std::string(kHint));
  const json::object* entries = object_at(parsed->if_object(), "mcpServers");
  // VS Code's file has this name for them.
  if (entries == nullptr) entries = object_at(parsed->if_object(), "servers");
  if (entries == nullptr)
    return fail(Code::invalid_environment, concat(quote(path), " has no mcpServers"),
                std::string(kHint));
  if (entries->size() > kMostImportedServers)
    return fail(Code::too_large,
                concat(quote(path), " has over ", kMostImportedServers, " servers"),
                "leave some out");
  McpConfig config;
  for (const auto& [name, entry] : *entries) {
    if (flag_at(entry.if_object(), "disabled")) continue;
    const std::string key = offered_name("", name).substr(1, kLongestToolKey);
    CARREL_CHECK(check_tool_key(key));
    Result<ToolServer> server = read_imported_server(key, entry.if_object());
    if (server) config.servers.push_back(std::move(*server));
    if (!server) config.unusable[key] = server.error().message;
  }
  return config;
}

Result<McpConfig> read_mcp_config(const std::string& path) {
  // A sandbox could have put a link there, to a file of the user's that has tokens.
  const Fd file = open_resolved(AT_FDCWD, path, O_RDONLY | O_NONBLOCK, RESOLVE_NO_SYMLINKS);
  const Result<std::string> text =
      file ? read_to_end(file.get(), kLargestMcpConfig) : fail_errno("read", path);
  if (text) return parse_mcp_config(path, *text);
  return fail(Code::invalid_environment, "tools.import: " + text.error().message,
              "name a file of up to 256 KiB on the daemon's machine, by a path without links");
}

}  // namespace carrel

#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>
#include "lib/base/result.h"

namespace carrel {

inline constexpr size_t kMostTools = 1024;
// Models accept tool names of up to 64 characters, and harnesses add a prefix.
inline constexpr size_t kLongestToolName = 48;
// The key of a bundle or server is the prefix of its tools' names, so it must leave room for the
// rest.
inline constexpr size_t kLongestToolKey = 32;
inline constexpr auto kDefaultToolTimeout = std::chrono::seconds(30);

inline constexpr std::string_view kStatusTool = "workspace_status";
inline constexpr std::string_view kChangesTool = "workspace_changes";
inline constexpr std::string_view kDispatchTool = "workspace_tool";
inline constexpr std::string_view kPublicKeyPrefix = "ed25519:";

// Maps the names of headers or variables to values that may hold ${secret:NAME}.
using Templates = std::map<std::string, std::string>;

// The URL of an HTTP tool or MCP server, and the headers that are sent to it.
struct WebEndpoint {
  std::string url;
  Templates headers;
  bool operator==(const WebEndpoint&) const = default;
};

// A tool that a file describes in full. A bundle's command, an HTTP endpoint or the client answers
// its calls.
struct DeclaredTool {
  enum class Kind : uint8_t { bundle, http, client };

  Kind kind = Kind::bundle;
  std::string name;
  std::string description;
  // A JSON Schema, as text.
  std::string input_schema = R"({"type":"object"})";
  std::vector<std::string> command;
  WebEndpoint endpoint;
  std::chrono::milliseconds timeout = kDefaultToolTimeout;
  bool operator==(const DeclaredTool&) const = default;
};

// An MCP server. It has either a command or a URL.
struct ToolServer {
  std::string key;
  std::vector<std::string> command;
  bool on_host = false;
  std::string directory;
  Templates variables;
  WebEndpoint endpoint;
  std::chrono::milliseconds timeout = kDefaultToolTimeout;
  // It comes from a .mcp.json, so the sandbox's network rules hold for its URL.
  bool is_imported = false;
  // The folders that it is told to work in. Unset for the default.
  std::optional<std::vector<std::string>> roots;
  // For an authorization server that does not register clients by itself. The secret may hold
  // ${secret:NAME}.
  std::string client_id;
  std::string client_secret;
  bool operator==(const ToolServer&) const = default;

  bool in_sandbox() const { return !on_host && endpoint.url.empty(); }
};

// A server in the sandbox gets `workspace`, unless its command names a folder: roots would replace
// that one.
std::vector<std::string> roots_of(const ToolServer& server, const std::string& workspace);

// NAME[:TAG] or NAME@DIGEST. Exactly one of the tag and the digest is set.
struct BundleReference {
  std::string name;
  std::string tag;
  std::string digest;
  bool operator==(const BundleReference&) const = default;

  std::string text() const;
};

Result<BundleReference> parse_bundle_reference(std::string_view text);
Result<> check_bundle_name(std::string_view name);

// The settings of [bundle_store]: where bundles are fetched, and whose signatures are trusted.
struct BundleStore {
  // Ends in a slash. Empty for the daemon's own store.
  std::string url;
  // May hold ${secret:NAME}.
  std::string token;
  std::vector<std::string> trusted_keys;
  // The longest that a sandbox's start waits for the store.
  std::chrono::milliseconds timeout = std::chrono::seconds(5);
  bool operator==(const BundleStore&) const = default;
};

// The settings of [bundles], [bundle_store] and [tools], except `tools.shell`.
struct ToolSettings {
  std::map<std::string, BundleReference> bundles;
  BundleStore store;
  std::vector<std::string> grants{"*"};
  std::vector<std::string> optional;
  std::vector<std::string> ask;
  bool dispatch = false;
  std::vector<ToolServer> servers;
  // The absolute path of a .mcp.json with further servers, or empty.
  std::string import_file;
  std::vector<DeclaredTool> tools;
  bool operator==(const ToolSettings&) const = default;

  // Whether `glob` could match a declared tool, or a tool of one of the bundles or servers.
  bool could_offer(std::string_view glob) const;
};

bool is_builtin_tool(std::string_view name);
bool is_tool_name(std::string_view name);
Result<> check_tool_key(std::string_view key, size_t longest = kLongestToolKey);

// Returns KEY_NAME, with characters replaced and the length cut if a model would refuse it. The
// same arguments always give the same name.
std::string offered_name(std::string_view key, std::string_view name);

bool matches_any(std::span<const std::string> globs, const std::string& name);
// Whether the glob could match a name that starts with KEY_. When in doubt, it returns true.
bool reaches_key(std::string_view glob, std::string_view key);
bool is_glob(std::string_view text);

}  // namespace carrel

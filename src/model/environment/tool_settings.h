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
// Harnesses add a prefix, and models stop at 64.
inline constexpr size_t kLongestToolName = 48;
// A key starts each of its tools' names, and must leave room for the rest.
inline constexpr size_t kLongestToolKey = 32;
inline constexpr auto kDefaultToolTimeout = std::chrono::seconds(30);

inline constexpr std::string_view kStatusTool = "workspace_status";
inline constexpr std::string_view kDispatchTool = "workspace_tool";
inline constexpr std::string_view kPublicKeyPrefix = "ed25519:";

// Values may hold ${secret:NAME}.
using Templates = std::map<std::string, std::string>;

struct WebEndpoint {
  std::string url;
  Templates headers;
  bool operator==(const WebEndpoint&) const = default;
};

// A tool that a file describes in full: in a bundle, over HTTP, or for the client to answer.
struct DeclaredTool {
  enum class Kind : uint8_t { bundle, http, client };

  Kind kind = Kind::bundle;
  std::string name;
  std::string description;
  // JSON.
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
  bool operator==(const ToolServer&) const = default;

  bool in_sandbox() const { return !on_host && endpoint.url.empty(); }
};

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

struct BundleStore {
  // Ends in a slash. Empty for the daemon's own.
  std::string url;
  // May hold ${secret:NAME}.
  std::string token;
  std::vector<std::string> trusted_keys;
  // The most that a sandbox's start waits for it.
  std::chrono::milliseconds timeout = std::chrono::seconds(5);
  bool operator==(const BundleStore&) const = default;
};

// [bundles], [bundle_store] and [tools], less `shell`.
struct ToolSettings {
  std::map<std::string, BundleReference> bundles;
  BundleStore store;
  std::vector<std::string> grants{"*"};
  std::vector<std::string> optional;
  std::vector<std::string> ask;
  bool dispatch = false;
  std::vector<ToolServer> servers;
  std::vector<DeclaredTool> tools;
  bool operator==(const ToolSettings&) const = default;

  // Whether a glob could match a tool that these settings lead to.
  bool could_offer(std::string_view glob) const;
};

bool is_builtin_tool(std::string_view name);
bool is_tool_name(std::string_view name);
Result<> check_tool_key(std::string_view key, size_t longest = kLongestToolKey);

// KEY_NAME, rewritten if a model would not take that: the same way every time.
std::string offered_name(std::string_view key, std::string_view name);

bool matches_any(std::span<const std::string> globs, const std::string& name);
// Whether the glob could match a name that starts with KEY_. It errs towards yes.
bool reaches_key(std::string_view glob, std::string_view key);
bool is_glob(std::string_view text);

}  // namespace carrel

#pragma once

#include <map>

#include "lib/json/schema.h"
#include "services/tools/upstream/peer.h"

namespace carrel::tools {

struct ServerTool {
  // The name that the server uses, before the key is prefixed.
  std::string name;
  // Why the tool cannot be offered; empty if it can.
  std::string flaw;
  Schema input;
  // The title, description, annotations and output schema, reduced to what a strict client accepts.
  json::object details;
};

// The tools that one MCP server has listed.
struct Listing {
  // Keyed by the name under which the gateway offers the tool.
  std::map<std::string, ServerTool> tools;
  std::vector<std::string> warnings;
  // Equal for two listings that a model could not tell apart.
  std::string fingerprint;
};

// Fetches every page of tools/list. An error's message is worded to follow "the server".
Task<Result<Listing>> fetch_listing(std::shared_ptr<Peer> peer, std::string key,
                                    std::vector<Mask> masks, Cancellation* cancellation);

// The headers in which stateless MCP repeats the arguments that the schema marks with x-mcp-header.
net::Headers mirrored_arguments(const json::value& schema, const json::value& arguments);

}  // namespace carrel::tools

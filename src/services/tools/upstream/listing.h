#pragma once

#include <map>

#include "lib/json/schema.h"
#include "services/tools/upstream/peer.h"

namespace carrel::tools {

struct ServerTool {
  // The server's own.
  std::string name;
  // Why it cannot be offered; empty if it can.
  std::string flaw;
  Schema input;
  // Its title, description, annotations and output schema, as far as a strict client would take
  // them.
  json::object details;
};

// What a server has said that it has.
struct Listing {
  // By the name under which each is offered.
  std::map<std::string, ServerTool> tools;
  std::vector<std::string> warnings;
  // The same for two that a model could not tell apart.
  std::string fingerprint;
};

// Follows the pages. An error's message completes "the server".
Task<Result<Listing>> fetch_listing(std::shared_ptr<Peer> peer, std::string key,
                                    std::vector<Mask> masks, Cancellation* cancellation);

// The headers in which the stateless era repeats those arguments that the schema marks.
net::Headers mirrored_arguments(const json::value& schema, const json::value& arguments);

}  // namespace carrel::tools

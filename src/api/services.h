#pragma once

#include "access/tokens.h"
#include "conversations/approvals.h"
#include "conversations/bookings.h"
#include "conversations/conversations.h"
#include "json/json.h"
#include "tools/gateway.h"
#include "turns/turns.h"

namespace carrel::api {

// What every door translates onto.
struct Services {
  Loop& loop;
  Conversations& conversations;
  Bookings& bookings;
  Environments& environments;
  Images& images;
  Bundles& bundles;
  Tokens& tokens;
  Secrets& secrets;
  Approvals& approvals;
  tools::Gateway& gateway;
  turns::Turns& turns;
  Journal& journal;
  Metrics& metrics;
  cluster::Membership& membership;
  cluster::Depot& depot;
  std::string home;
  // Both may be empty: where it listens, and beneath which name sandboxes' ports are.
  std::string url;
  std::string domain;
  std::function<void()> stop;
  // The URL of a port that it listens on. If there is none, this opens one on loopback.
  std::function<Result<std::string>()> find_port;
};

// Deletes images and bundles that nothing has, their layers, and dead tokens. Returns the report.
Task<Result<json::object>> collect_garbage(const Services* services, const Authority* who);

}  // namespace carrel::api

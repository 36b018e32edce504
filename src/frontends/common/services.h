#pragma once

#include "lib/json/json.h"
#include "services/conversations/approvals.h"
#include "services/conversations/bookings.h"
#include "services/conversations/conversations.h"
#include "services/tokens/tokens.h"
#include "services/tools/gateway.h"
#include "services/turns/turns.h"

namespace carrel::frontends {

// What every frontend translates onto.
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
  EventLog& event_log;
  Metrics& metrics;
  cluster::Membership& membership;
  cluster::BlobReplicator& replicator;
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

}  // namespace carrel::frontends

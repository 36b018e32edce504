#pragma once

#include "cluster/disk_backups.h"
#include "lib/json/json.h"
#include "services/conversations/approvals.h"
#include "services/conversations/conversation_services.h"
#include "services/tokens/tokens.h"
#include "services/tools/gateway.h"
#include "services/turns/turns.h"

namespace carrel::frontends {

// What every frontend translates onto.
struct Services {
  Loop& loop;
  ConversationServices& conversation_services;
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
  cluster::DiskBackups& backups;
  std::string home;
  // Both may be empty: where it listens, and beneath which name sandboxes' ports are.
  std::string url;
  std::string domain;
  std::function<void()> stop;
  // The URL of a port that it listens on. If there is none, this opens one on loopback.
  std::function<Result<std::string>()> find_port;

  Conversations& conversations = conversation_services.conversations;
  Snapshots& snapshots = conversation_services.snapshots;
  Notices& notices = conversation_services.notices;
  const LiveSandboxes& live = conversation_services.live;
  Runtime& runtime = conversation_services.deps.runtime;
};

// Removes a conversation, and asks its node to if that is another.
Task<Result<>> remove_anywhere(const Services* services, Who who, std::string id);

// Deletes images and bundles that nothing has, their layers, and dead tokens. Returns the report.
Task<Result<json::object>> collect_garbage(const Services* services, const Authority* who);

}  // namespace carrel::frontends

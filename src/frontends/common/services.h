#pragma once

#include "cluster/disk_backups.h"
#include "lib/json/json.h"
#include "services/builds/builds.h"
#include "services/conversations/allowances.h"
#include "services/conversations/approvals.h"
#include "services/conversations/conversation_services.h"
#include "services/jobs/jobs.h"
#include "services/tokens/tokens.h"
#include "services/tools/gateway.h"
#include "services/turns/turns.h"

namespace carrel::bookings {
class Sandboxes;
class Templates;
}  // namespace carrel::bookings

namespace carrel::frontends {

// The services that every frontend calls.
struct Services {
  Loop& loop;
  ConversationServices& conversation_services;
  Environments& environments;
  Images& images;
  builds::Builds& builds;
  Bundles& bundles;
  Tokens& tokens;
  Secrets& secrets;
  Approvals& approvals;
  Allowances& allowances;
  jobs::Jobs& jobs;
  cells::Cells& cells;
  tools::Gateway& gateway;
  turns::Turns& turns;
  EventLog& event_log;
  Metrics& metrics;
  cluster::Membership& membership;
  cluster::BlobReplicator& replicator;
  cluster::DiskBackups& backups;
  bookings::Sandboxes& sandboxes;
  bookings::Templates& templates;
  // For TLS to the names under `localhost`.
  Certificates& local_certificates;
  std::string home;
  // The URL that the daemon listens on, and the domain under which sandboxes' ports get their host
  // names. Either may be empty.
  std::string url;
  std::string domain;
  std::function<void()> stop;
  // Returns the URL of a port that the daemon listens on, opening one on loopback if there is none.
  std::function<Result<std::string>()> find_port;

  Conversations& conversations = conversation_services.conversations;
  Snapshots& snapshots = conversation_services.snapshots;
  Changes& changes = conversation_services.changes;
  DiskUsage& disk_usage = conversation_services.disk_usage;
  Budgets& budgets = conversation_services.budgets;
  Notices& notices = conversation_services.notices;
  const LiveSandboxes& live = conversation_services.live;
  Runtime& runtime = conversation_services.deps.runtime;
};

// Removes a conversation. If another node owns the conversation, that node is asked to remove it.
Task<Result<>> remove_anywhere(const Services* services, Who who, std::string id, bool force);

// Deletes unused images, layers and bundles, and dead tokens. Returns a report of what was deleted.
Task<Result<json::object>> collect_garbage(const Services* services, const Authority* who);

}  // namespace carrel::frontends

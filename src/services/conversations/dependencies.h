#pragma once

#include "backends/interface/disk_store.h"
#include "egress/egress_context.h"
#include "events/event_log.h"
#include "model/config/daemon_settings.h"
#include "services/conversations/placement.h"
#include "services/environments/environments.h"

namespace carrel {

// What the classes of this folder need from the layers below.
struct ConversationDependencies {
  Loop& loop;
  db::Executor& database;
  Runtime& runtime;
  DiskStore& disks;
  Environments& environments;
  Images& images;
  Bundles& bundles;
  EventLog& event_log;
  Metrics& metrics;
  EgressContext& egress;
  Placement& placement;
  Capacity capacity;
};

using Who = const Authority*;

}  // namespace carrel

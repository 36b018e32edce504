#pragma once

#include "services/conversations/backups.h"
#include "services/conversations/changes.h"
#include "services/conversations/conversations.h"
#include "services/conversations/disk_usage.h"
#include "services/conversations/notices.h"
#include "services/conversations/overviews.h"
#include "services/conversations/reaper.h"
#include "services/conversations/snapshots.h"

namespace carrel {

// The classes of this folder, wired together. Each uses only those declared before it.
struct ConversationServices {
  explicit ConversationServices(ConversationDependencies given) : deps(std::move(given)) {}

  // Call this after Secrets::open(), and before the first caller.
  Task<Result<>> open();
  // Ends every sandbox, stores the notices of that, and refuses new ones.
  Task<> close();

  ConversationDependencies deps;
  Budgets budgets{deps.loop, deps.metrics};
  ConversationSignals signals;
  BookingIndex bookings{deps.database, deps.egress.secrets()};
  LiveSandboxes live;
  ConversationRegistry registry{deps, bookings};
  SpecResolver resolver{deps};
  SandboxFactory factory{deps, registry, live};
  Setups setups{deps, factory};
  ServiceStarter starter{deps, registry};
  Lifecycle lifecycle{deps, registry, resolver, factory, setups, starter, signals};
  BookingTerms terms{deps.event_log, registry, lifecycle};
  Reaper reaper{deps, registry, resolver, lifecycle, terms};

  // The frontends call these.
  Conversations conversations{deps,
                              {bookings, live, registry, resolver, factory, lifecycle, terms,
                               signals, budgets, setups, starter}};
  Snapshots snapshots{deps, registry, resolver, lifecycle};
  Backups backups{deps, registry, resolver, snapshots};
  Changes changes{deps, registry, resolver};
  DiskUsage disk_usage{deps, conversations, reaper};
  Overviews overviews{deps, registry, resolver};
  Notices notices{deps.database, registry};
};

}  // namespace carrel

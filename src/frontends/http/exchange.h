#pragma once

#include <map>

#include "frontends/common/origin.h"
#include "frontends/common/services.h"
#include "frontends/http/response_writer.h"
#include "lib/json/arguments.h"
#include "services/conversations/notice_inbox.h"

namespace carrel::frontends {
class CliFrontend;
}

namespace carrel::frontends::http {

class McpSessions;
class PreviewHosts;

// What the requests of one server share.
struct Shared {
  const Services& services;
  CliFrontend& cli;
  McpSessions& mcp;
  PreviewHosts& previews;
  // For JSON that is too large to parse on the loop.
  Worker& parser;
};

// A browser cannot set headers on a WebSocket, so it offers the protocols "carrel" and
// "bearer.TOKEN".
inline constexpr std::string_view kBearerProtocol = "bearer.";

// One HTTP call: its request, its response, and who makes it with which arguments.
class Exchange {
 public:
  // `place` is the connection's share of its tenant's budget, which admit() fills in.
  Exchange(const Shared& shared, std::shared_ptr<net::Socket> socket, Budgets::Lease& place);

  const Shared& shared() const { return shared_; }
  const Services& services() const { return shared_.services; }
  Conversations& conversations() const { return shared_.services.conversations; }
  const net::Head& head() const { return request.head(); }
  const std::shared_ptr<net::Socket>& socket() const { return socket_; }

  // The dispatcher fills these in, and checks them, before a handler runs.
  Origin origin = Origin::remote;
  std::optional<Authority> authority;
  std::map<std::string_view, std::string> path;
  Arguments query;
  Arguments body;

  // Call this once the caller is known, and before the body is read. It applies the budgets.
  Task<Result<>> admit(std::string conversation);

  const Authority* who() const { return &authority.value(); }
  const std::string& id() const { return path.at("id"); }
  Target target() const { return {.conversation = id(), .must_exist = true}; }
  NoticeInbox inbox() const { return {&services().notices, who(), id()}; }
  Task<Result<std::shared_ptr<SandboxHandle>>> acquire_sandbox() const {
    return conversations().acquire(who(), target());
  }
  // Null if the sandbox is asleep or paused, and so would not answer. This does not count as use.
  Task<Result<std::shared_ptr<SandboxHandle>>> peek_at_sandbox() const;
  bool wants_events() const { return head().lists("accept", kEventsType); }

  // Cancelled when the client goes, or the exchange is interrupted.
  Cancellation cancellation;
  RequestReader request;
  ResponseWriter response;

  // Completes the response. An interruption takes the place of any other error.
  Task<> finish(Result<> outcome);
  void interrupt(Error reason);
  const std::optional<Error>& interruption() const { return interruption_; }
  // The request never ends by itself, so a server that is stopping does not wait for it.
  bool is_lasting = false;
  // Another node serves the request, and rechecks its token.
  bool is_relayed = false;

 private:
  const Shared& shared_;
  std::shared_ptr<net::Socket> socket_;
  Budgets::Lease& place_;
  std::optional<Error> interruption_;
};

}  // namespace carrel::frontends::http

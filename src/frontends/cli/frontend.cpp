#include "frontends/cli/frontend.h"

#include <fcntl.h>
#include "frontends/cli/calls.h"
#include "frontends/cli/relay.h"

namespace carrel::frontends {
namespace {

bool has_no_end(const wire::DaemonCall& call) {
  const auto* exec = std::get_if<wire::ExecCall>(&call);
  return exec != nullptr ? exec->command.terminal.has_value()
                         : std::holds_alternative<wire::McpCall>(call) ||
                               std::holds_alternative<wire::PortCall>(call) ||
                               std::holds_alternative<wire::AgentCall>(call) ||
                               std::holds_alternative<wire::AttachCall>(call) ||
                               std::holds_alternative<wire::LogsCall>(call);
}

Reply serve_here(Caller* caller, wire::DaemonCall call) {
  return std::visit([&](auto& each) { return serve(caller, std::move(each)); }, call);
}

Reply serve_in_cluster(Caller* caller, wire::DaemonCall call, std::string encoded) {
  if (!std::holds_alternative<wire::StatusCall>(call) &&
      !std::holds_alternative<wire::StopCall>(call))
    CARREL_CO_CHECK(co_await caller->services->membership.catch_up());
  const bool is_mcp = std::holds_alternative<wire::McpCall>(call);
  // An MCP call consumes the attached descriptor before it learns which node owns the conversation,
  // so a copy is kept for relaying.
  Fd spare(is_mcp ? ::fcntl(caller->attached.get(), F_DUPFD_CLOEXEC, 0) : -1);
  Result<wire::Finish> outcome = co_await serve_here(caller, std::move(call));
  if (!is_elsewhere(outcome)) co_return outcome;
  if (caller->is_node)
    co_return node_unavailable("the conversation has just moved to another node");
  if (is_mcp) caller->attached = std::move(spare);
  co_return co_await relay_to_node(caller, outcome.error().message, std::move(encoded), is_mcp);
}

Task<> serve_call(Caller caller, std::shared_ptr<const Authority> who, std::string encoded,
                  std::function<void()> on_lasting) {
  caller.who = who.get();
  Result<wire::DaemonRequest> request = wire::decode<wire::DaemonRequest>(encoded);
  if (!request) {
    caller.client->answer<wire::Finish>(std::unexpected(request.error()));
    co_return;
  }
  caller.json = request->json;
  if (on_lasting && has_no_end(request->call)) on_lasting();
  caller.client->when_over([weak = std::weak_ptr(caller.cancellation)] {
    if (const auto cancellation = weak.lock()) cancellation->cancel();
  });
  Reply reply = caller.services->membership.is_shared()
                    ? serve_in_cluster(&caller, std::move(request->call), std::move(encoded))
                    : serve_here(&caller, std::move(request->call));
  Result<wire::Finish> outcome = co_await std::move(reply);
  if (!outcome) outcome.error() = masked(outcome.error());
  if (outcome) {
    for (std::string& remark : outcome->remarks) remark = masked(remark);
  }
  caller.client->answer(outcome);
}

// Keeps as much of a tenant's budget of memory as one link's input takes.
class LinkRoom {
 public:
  LinkRoom(Budgets& budgets, std::string tenant) : budgets_(budgets), payer_{std::move(tenant)} {}

  Task<Result<>> fit(size_t held) {
    // A request is copied as it is decoded and passed on.
    constexpr size_t kStep = size_t{256} << 10U;
    constexpr size_t kCopies = 3;
    while (leases_.size() > held / kStep) leases_.pop_back();
    while (leases_.size() < held / kStep) {
      CARREL_CO_TRY(Budgets::Lease lease,
                    co_await budgets_.room_for_bytes(payer_, kCopies * kStep));
      leases_.push_back(std::move(lease));
    }
    co_return Result<>();
  }

 private:
  Budgets& budgets_;
  ConversationKey payer_;
  std::vector<Budgets::Lease> leases_;
};

}  // namespace

std::shared_ptr<Link> CliFrontend::adopt(Fd stream, Authority who, Origin origin,
                                         std::function<void()> on_lasting) {
  const uint64_t key = ++links_seen_;
  std::function<Task<Result<>>(size_t)> make_room;
  if (origin == Origin::remote)
    make_room = [room = std::make_shared<LinkRoom>(services_.budgets, who.scope.tenant)](
                    size_t held) { return room->fit(held); };
  const auto on_call = [this, origin, on_lasting,
                        shared = std::make_shared<const Authority>(std::move(who))](
                           std::shared_ptr<Channel> client, wire::Frame request) {
    Caller caller{.services = &services_,
                  .client = std::move(client),
                  .is_local = origin == Origin::local,
                  .is_node = origin == Origin::node,
                  .attached = std::move(request.descriptor)};
    services_.loop.spawn(
        serve_call(std::move(caller), shared, std::move(request.payload), on_lasting));
  };
  const auto on_end = [this, key](const Error&) {
    services_.loop.post([this, key] { links_.erase(key); });
  };
  return links_[key] = Link::start(services_.loop, std::move(stream),
                                   {.role = wire::Role::callee,
                                    .when_lost = {Code::io_error, "the caller has gone", ""},
                                    .on_call = on_call,
                                    .on_end = on_end,
                                    .make_room = make_room});
}

void CliFrontend::close() {
  for (const auto& [key, link] : links_) link->end("the daemon was stopped");
}

}  // namespace carrel::frontends

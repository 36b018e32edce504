#include "services/conversations/approvals.h"

#include <algorithm>

#include "lib/base/masking.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/policy/allow_entries.h"
#include "model/policy/zones.h"

namespace carrel {
namespace {

using Status = Approval::Status;

constexpr size_t kLongestReason = 2000;
// A person must be able to read all that they approve.
constexpr size_t kLongestArguments = 65536;
constexpr size_t kMostPendingForOne = 16;
constexpr size_t kMostRemembered = 1024;

bool may_see(const Authority& who, const Approval& approval) {
  const std::string& id = approval.conversation.id;
  return who.scope.admin ||
         (who.scope.tenant == approval.conversation.tenant &&
          has_grant(who, approval.kind == DenialKind::tool ? approval.target
                                                           : std::string(kShellGrant)) &&
          require_conversation(who, id.empty() ? std::nullopt : std::optional(id)) &&
          require_environment(who, approval.environment));
}

std::string caveat_for(const Boundary& boundary, const Addition& wanted) {
  if (wanted.kind == Addition::Kind::approved_path) {
    const std::vector<Zone> zones = zones_of(boundary.mounts);
    const Zone* zone = zone_at(zones, plain_path(wanted.target));
    if (zone != nullptr && zone->access == Access::hidden)
      return "It is hidden now, and the agent could then read it.";
    return "The agent could then change it. If it is missing from a read-only folder, it is made, "
           "empty.";
  }
  Network added;
  const HostRule rule = add_allowed(added, wanted.target) ? added.allow.front() : HostRule();
  std::vector<std::string> headers;
  for (const Injection& each : boundary.network.inject) {
    const auto covers = [&](uint16_t port) { return each.host.covers({rule.host, port}); };
    if (std::ranges::any_of(rule.ports(), covers)) headers.push_back(each.header);
  }
  return headers.empty()
             ? ""
             : concat("Requests there will carry the injected ", join(headers, " and "), ".");
}

std::unexpected<Error> no_such_request(const std::string& id) {
  return fail(Code::not_found, concat("there is no request ", quote(id)),
              "`carrel approvals` lists those that wait");
}

}  // namespace

std::string_view Approval::status_name() const {
  return status == Status::pending ? "pending" : status == Status::approved ? "approved" : "denied";
}

std::string Approval::subject() const {
  return kind == DenialKind::tool ? digest_of(arguments) : "";
}

std::string Approval::question() const {
  if (kind == DenialKind::tool)
    return concat("The agent asks to call the tool ", quote(target),
                  " once, with these arguments: ", printable(masked(arguments)));
  return concat("The agent asks ",
                kind != DenialKind::network ? "for access to "
                : names_requests(target)
                    ? "to send, from the machine that runs Carrel, the request "
                    : "to connect, from the machine that runs Carrel, to ",
                quote(target), ", for the rest of this conversation. ", caveat,
                caveat.empty() ? "" : " ", "The agent's own words: ", quote(reason));
}

Result<std::shared_ptr<const Approval>> Approvals::request(Who who,
                                                           std::shared_ptr<SandboxHandle> sandbox,
                                                           const Asked& asked) {
  if (asked.reason.size() > kLongestReason)
    return fail(Code::too_large,
                concat("the reason is over the limit of ", kLongestReason, " bytes"),
                "say it in a sentence or two");
  if (masked_data(asked.target) != asked.target)
    return fail(Code::invalid_request, "the target holds a secret",
                "name the host or the path alone");
  BoundaryEnforcer& enforcer = sandbox->enforcer();
  CARREL_TRY(std::optional<Addition> wanted,
             widening_for(enforcer.in_force(), asked.kind, asked.target));
  if (!wanted) return nullptr;
  if (enforcer.denial_tracker().wanted_folder(wanted->target)) wanted->target += "/";
  auto made = std::make_shared<Entry>();
  made->conversation = sandbox->key();
  made->environment = sandbox->environment().name;
  made->kind = wanted->denial_kind();
  made->target = wanted->target;
  made->wanted = std::move(*wanted);
  made->caveat = caveat_for(enforcer.in_force(), made->wanted);
  made->reason = masked(asked.reason);
  made->sandbox = std::move(sandbox);
  made->by_agent = asked.by_agent;
  return enter(who, std::move(made), enforcer.in_force().approval_timeout, asked.can_ask);
}

Result<std::shared_ptr<const Approval>> Approvals::request(Who who, const AskedCall& asked) {
  if (asked.arguments.size() > kLongestArguments)
    return fail(Code::too_large,
                "the arguments of a call that needs an approval are over the limit of 64 KiB",
                "send less at once");
  auto made = std::make_shared<Entry>();
  made->conversation = asked.conversation;
  made->environment = asked.environment.name;
  made->kind = DenialKind::tool;
  made->target = asked.tool;
  made->arguments = asked.arguments;
  made->by_agent = asked.by_agent;
  return enter(who, std::move(made), asked.environment.boundary.approval_timeout, asked.can_ask);
}

std::shared_ptr<Approvals::Entry> Approvals::enter(Who who, std::shared_ptr<Entry> made,
                                                   std::chrono::milliseconds patience,
                                                   bool can_ask) {
  const auto is_pending_here = [&](const auto& other) {
    return other->status == Status::pending && other->conversation == made->conversation;
  };
  made->id = random_id();
  made->created_ms = unix_milliseconds();
  made->expires_ms = made->created_ms + patience.count();
  if (!can_ask || closed_) {
    deny(*made, "there is nobody to ask", asked_by(*who));
  } else if (std::cmp_greater_equal(std::ranges::count_if(entries_, is_pending_here),
                                    kMostPendingForOne)) {
    deny(*made, "too many requests are waiting already", asked_by(*who));
  } else {
    if (entries_.size() >= kMostRemembered)
      std::erase_if(entries_, [](const auto& old) { return old->status != Status::pending; });
    entries_.push_back(made);
    record(*made, asked_by(*who));
    changed_.notify();
  }
  return made;
}

bool Approvals::spend(const std::string& id) {
  const auto found = entry(owner_authority(), id);
  return found && found->status == Status::approved && !std::exchange(found->spent, true);
}

void Approvals::write(const Entry& entry, std::string_view type, const Details& details) {
  entry.by_agent ? event_log_.record_shared(entry.conversation, type, details)
                 : event_log_.record(entry.conversation, type, details);
}

void Approvals::record(const Entry& entry, const Details& by) {
  Details details;
  details.add("id", entry.id)
      .add("status", entry.status_name())
      .add("kind", denial_kind_name(entry.kind))
      .add("target", entry.target)
      .add("reason", entry.reason);
  if (entry.kind == DenialKind::tool)
    details.add("arguments", entry.arguments).add("subject", entry.subject());
  if (entry.status != Status::pending)
    details.add("duration_ms", unix_milliseconds() - entry.created_ms);
  if (!entry.cause.empty()) details.add("cause", entry.cause);
  write(entry, "approval", details.append(by));
}

void Approvals::settle(Entry& entry, Status status, const Details& by) {
  entry.status = status;
  record(entry, by);
  entry.sandbox.reset();
  changed_.notify();
}

void Approvals::deny(Entry& entry, std::string cause, const Details& by) {
  if (entry.status != Status::pending || entry.being_approved) return;
  entry.cause = std::move(cause);

  entry.denial = Denial{
      .kind = entry.kind,
      .target = entry.kind == DenialKind::path ? plain_path(entry.target) : entry.target,
      .remedy = concat(entry.kind == DenialKind::tool ? "each call needs an approval, and this one"
                                                      : "a request for it",
                       " was denied, because ", entry.cause),
      .was_requested = true,
      .subject = entry.subject()};
  write(entry, "denial", denial_details(*entry.denial, entry.id));
  settle(entry, Status::denied, by);
}

void Approvals::withdraw(const std::string& id, std::string cause) {
  if (const auto found = entry(owner_authority(), id)) deny(*found, std::move(cause));
}

Task<> Approvals::wait(std::shared_ptr<const Approval> approval, Cancellation* cancellation) {
  cancellation->when_cancelled(
      [this, id = approval->id] { withdraw(id, "the agent stopped waiting"); });
  while (approval->status == Status::pending) co_await changed_.wait();
}

std::shared_ptr<Approvals::Entry> Approvals::entry(const Authority& who,
                                                   const std::string& id) const {
  const auto found = std::ranges::find(entries_, id, &Entry::id);
  return found != entries_.end() && may_see(who, **found) ? *found : nullptr;
}

std::vector<Approval> Approvals::list(const Authority& who) const {
  std::vector<Approval> pending;
  for (const auto& each : entries_) {
    if (each->status == Status::pending && may_see(who, *each))
      pending.push_back(static_cast<const Approval&>(*each));
  }
  return pending;
}

Result<std::shared_ptr<const Approval>> Approvals::find(const Authority& who,
                                                        const std::string& id) const {
  if (auto found = entry(who, id)) return found;
  return no_such_request(id);
}

Task<Result<Approval>> Approvals::decide(Who who, std::string id, bool approve) {
  const std::shared_ptr<Entry> found = entry(*who, id);
  if (!found) co_return no_such_request(id);
  if (approve) CARREL_CO_CHECK(require_admin(*who, "approve a request"));
  while (found->being_approved) co_await changed_.wait();
  const Approval& shown = *found;
  if (found->status == (approve ? Status::approved : Status::denied)) co_return shown;
  if (found->status != Status::pending) {
    co_return fail(
        Code::conflict,
        concat("the request was ", found->status_name(), " already",
               found->cause.empty() ? "" : ", because ", found->cause),
        approve ? "the agent can ask again" : "an approval lasts as long as its conversation");
  }
  if (!approve) {
    deny(*found, "a person said no", asked_by(*who));
    co_return shown;
  }
  if (found->kind == DenialKind::tool) {
    settle(*found, Status::approved, asked_by(*who));
    co_return shown;
  }
  found->being_approved = true;
  const Result<> widened = co_await conversations_.widen(found->sandbox, found->wanted);
  found->being_approved = false;
  if (!widened) {
    deny(*found, "it could not be granted: " + widened.error().message, asked_by(*who));
    co_return std::unexpected(widened.error());
  }
  found->sandbox->enforcer().denial_tracker().record_approval(
      found->wanted, found->sandbox->enforcer().in_force(), asked_by(*who).add("approval", id));
  settle(*found, Status::approved, asked_by(*who));
  co_return shown;
}

Task<> Approvals::keep_watch() {
  while (!closed_) {
    bool any_pending = false;
    for (const auto& each : entries_) {
      if (each->sandbox && !each->sandbox->alive()) deny(*each, "its sandbox ended");
      if (unix_milliseconds() >= each->expires_ms) deny(*each, "nobody answered in time");
      any_pending = any_pending || each->status == Status::pending;
    }
    const auto soon = Clock::now() + std::chrono::milliseconds(100);
    co_await changed_.wait_until(any_pending ? std::optional(soon) : std::nullopt);
  }
}

void Approvals::close() {
  closed_ = true;
  for (const auto& each : entries_) deny(*each, "the daemon was stopped");
  changed_.notify();
}

}  // namespace carrel

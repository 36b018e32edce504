#include "services/tools/tool_session.h"

#include "services/conversations/notice_inbox.h"
#include "services/tools/resumable_call.h"

namespace carrel::tools {
namespace {

std::unexpected<Error> sandbox_has_ended() {
  return fail(Code::sandbox_lost, "the sandbox has ended");
}

}  // namespace

ToolSession::ToolSession(Gateway& gateway, Target target, Frontend frontend)
    : gateway_(gateway),
      conversations_(gateway.parts().conversations),
      target_(std::move(target)),
      frontend_(frontend),
      acquiring_(gateway.parts().loop),
      directory_(target_.directory),
      list_watch_(gateway.parts().loop),
      entry_(gateway_.tool_sessions().emplace(target_.conversation.value_or(""), this)) {
  if (!target_.conversation && target_.label.empty()) target_.label = random_id();
  if (frontend_ == Frontend::mcp && !target_.conversation) session_notices_.start_empty();
}

ToolSession::ToolSession(Gateway& gateway, const ShimConnection& connection)
    : ToolSession(gateway,
                  {.conversation =
                       connection.key.id.empty() ? std::nullopt : std::optional(connection.key.id),
                   .must_exist = true},
                  connection.kind == wire::ShimKind::mcp ? Frontend::shim : Frontend::script) {
  target_.label = connection.key.label;
  principal_ = connection.principal;
  target_.for_agent = connection.principal && connection.principal->is_agent;
  around_ = connection.guest;
  origin_ = connection.origin;
}

ToolSession::~ToolSession() { gateway_.tool_sessions().erase(entry_); }

std::shared_ptr<LiveSandbox> ToolSession::own_guest() const {
  const std::shared_ptr<LiveSandbox> guest = own_ ? own_->guest() : around_.lock();
  return guest && guest->alive() ? guest : nullptr;
}

Task<Result<SandboxFacts>> ToolSession::facts(const Authority* who, Conversations::Look look) {
  Result<SandboxFacts> facts = sandbox_has_ended();
  if (const std::shared_ptr<LiveSandbox> guest = own_guest()) {
    facts = conversations_.describe(*who, *guest, key(*who));
  } else if (!is_inside(frontend_)) {
    facts = co_await conversations_.describe(who, target_, look);
  }
  // The session's copy of the environment file dates from the start of the connection, perhaps
  // hours ago, so a newer stored revision wins.
  if (facts && target_.conversation &&
      std::holds_alternative<EnvironmentFile>(target_.environment) &&
      conversations_.environments().revised_since(facts->environment.name, connected_)) {
    target_.environment = facts->environment.name;
    facts = co_await conversations_.describe(who, target_, look);
  }
  if (!facts) co_return facts;
  session_notices_.mind_mounts(facts->environment.boundary.mounts);
  session_notices_.mind_provider(facts->environment.is_rented());
  facts->directory = StartPoint{.directory = facts->directory}.resolve(target_.directory);
  has_trail_ = facts->exists;
  co_return facts;
}

SandboxFacts ToolSession::with_sandbox(SandboxFacts facts, const SandboxHandle& sandbox) {
  facts.state = ConversationState::running;
  facts.generation = sandbox.generation();
  facts.exists = facts.conversation.has_value();
  facts.bundles = sandbox.origin().bundles;
  return facts;
}

Task<Result<std::shared_ptr<SandboxHandle>>> ToolSession::sandbox(const Authority* who,
                                                                  bool interactive) {
  const Mutex::Lock lock = co_await acquiring_.lock();
  if (const auto guest = own_guest())
    CARREL_CO_CHECK(co_await guest->enforcer().adopt(nullptr, std::nullopt));
  ++own_uses_;
  if (auto guest = own_guest()) {
    directory_ = guest->start().resolve(directory_);
    co_return conversations_.revisit({*who, interactive, target_.for_agent}, key(*who),
                                     std::move(guest));
  }
  if (is_inside(frontend_)) co_return sandbox_has_ended();
  Target target = target_;
  target.interactive = interactive;
  CARREL_CO_TRY(std::shared_ptr<SandboxHandle> sandbox,
                co_await conversations_.acquire(who, target, Conversations::Use::tool));
  meet(*who, *sandbox);
  if (target_.conversation) {
    // The session's flags and its copy of the environment file are now stored. Sending them again
    // would undo later changes.
    additions_given_ = std::exchange(target_.additions, {});
    if (std::holds_alternative<EnvironmentFile>(target_.environment))
      target_.environment = sandbox->environment().name;
    has_trail_ = true;
    co_return sandbox;
  }
  own_ = std::move(sandbox);
  own_uses_ = 1;
  if (!own_servers_) own_servers_ = gateway_.new_servers();
  own_->guest()->attach(own_servers_);
  co_return conversations_.revisit({*who, interactive, target_.for_agent}, key(*who),
                                   own_->guest());
}

void ToolSession::meet(const Authority& who, const SandboxHandle& sandbox) {
  if (disk_ == sandbox.disk() && generation_ == sandbox.generation()) return;
  ++starts_;
  if (!disk_.empty())
    session_notices_.meet_loss(disk_ != sandbox.disk() ? Reason::sandbox_reset
                                                       : Reason::sandbox_restarted);
  if (disk_ != sandbox.disk()) directory_ = sandbox.guest()->start().resolve(target_.directory);
  disk_ = sandbox.disk();
  generation_ = sandbox.generation();
  session_notices_.use_sandbox(generation_, unstored_notices(sandbox, Audience::model),
                               unstored_notices(sandbox, Audience::user));
  list_watch_.consider(key(who), sandbox.origin().bundles);
}

Task<> ToolSession::take_back(std::shared_ptr<SandboxHandle> sandbox) {
  const Mutex::Lock lock = co_await acquiring_.lock();
  if (target_.conversation) {
    co_await conversations_.take_back(sandbox);
  } else if (own_ && own_->guest() == sandbox->guest() && own_uses_ == 1) {
    own_.reset();
  }
  if (sandbox->alive() && (target_.conversation || own_)) co_return;
  target_.additions = additions_given_;
  if (starts_ == 1) disk_.clear();
}

Task<Result<>> ToolSession::make_conversation(const Authority* who, const SandboxFacts* facts) {
  if (!target_.conversation || facts->exists) co_return Result<>();
  CARREL_CO_CHECK(co_await conversations_.make(who, *target_.conversation, target_.environment));
  has_trail_ = true;
  co_return Result<>();
}

std::shared_ptr<Servers> ToolSession::servers(const Authority& who, const SandboxFacts& facts) {
  std::shared_ptr<Servers> servers;
  if (target_.conversation) {
    servers = gateway_.servers_of(key(who), facts.environment.name);
  } else if (const std::shared_ptr<LiveSandbox> guest = around_.lock()) {
    if (!guest->attachment<Servers>()) guest->attach(gateway_.new_servers());
    servers = guest->attachment<Servers>();
  } else {
    if (!own_servers_) own_servers_ = gateway_.new_servers();
    servers = own_servers_;
  }
  list_watch_.follow(servers);
  return servers;
}

void ToolSession::cancel_paused_calls() {
  for (const auto& [id, call] : std::exchange(paused_calls_, {})) call->cancel();
}

void ToolSession::count_denials(const Denials& denials) const {
  const std::shared_ptr<LiveSandbox> guest = around_.lock();
  for (const Denial& denial : denials.listed) {
    if (guest) guest->enforcer().denial_tracker().add_refusal(origin_, denial);
  }
}

void ToolSession::count_approval(const Approval& approval) const {
  if (const std::shared_ptr<LiveSandbox> guest = around_.lock())
    guest->enforcer().denial_tracker().resolve_call(approval.target, approval.subject());
}

// Stored notices are meant for the model of the conversation's caller. A program inside the sandbox
// cannot prove that it is that model, so it gets none.
Task<ResultPreamble> ToolSession::take_preamble(const Authority* who) {
  if (is_inside(frontend_)) co_return ResultPreamble();
  const NoticeInbox inbox{&parts().notices, who, target_.conversation};
  const std::vector<Notice> pending = co_await pending_notices(inbox, Audience::model);
  co_return session_notices_.take(pending);
}

void ToolSession::tell_of_missing(const Catalogue& catalogue) {
  const SandboxFacts& facts = catalogue.facts();
  std::map<std::string, std::string> missing;
  for (const MissingTool& each : catalogue.missing) {
    // A bundle that is not mounted has a notice of its own.
    const auto is_its = [&](const BundleState& bundle) {
      return !bundle.content && each.name == bundle.key + "_*";
    };
    if (each.name.ends_with("_*") && std::ranges::none_of(facts.bundles->all(), is_its))
      missing[each.name] = each.reason;
  }
  if (frontend_ == Frontend::mcp) session_notices_.miss_servers(missing);
}

}  // namespace carrel::tools

#include "api/mcp/workspace.h"

#include "api/notices.h"

namespace carrel::api::mcp {

Workspace::Workspace(const Services& services, Target target)
    : services_(services),
      conversations_(services.conversations),
      target_(std::move(target)),
      acquiring_(services.loop) {
  // The client may be resuming a transcript that describes the files of an earlier connection.
  if (!target_.conversation) {
    remarks_.emplace_back(
        "This connection's sandbox is new and empty. Files, packages and processes from any "
        "earlier "
        "session are not here, whatever the transcript says.");
  }
}

Task<Result<SandboxFacts>> Workspace::facts(const Authority* who) {
  Result<SandboxFacts> facts = co_await conversations_.describe(who, target_);
  // Our copy of the file dates from the start of the connection, perhaps hours ago.
  if (facts && target_.conversation &&
      std::holds_alternative<EnvironmentFile>(target_.environment) &&
      conversations_.environments().revised_since(facts->environment.name, connected_)) {
    target_.environment = facts->environment.name;
    facts = co_await conversations_.describe(who, target_);
  }
  if (facts && own_ && own_->alive()) {
    facts->state = ConversationState::running;
    facts->generation = own_->generation();
    facts->environment = own_->environment();
    facts->environment.boundary = own_->warden().in_force();
    facts->image = own_->origin().image;
  }
  if (facts) has_mounts_ = !facts->environment.boundary.mounts.empty();
  co_return facts;
}

Task<Result<std::shared_ptr<Sandbox>>> Workspace::sandbox(const Authority* who) {
  const Mutex::Lock lock = co_await acquiring_.lock();
  if (own_ && own_->alive()) CARREL_CO_CHECK(co_await own_->warden().adopt(nullptr, std::nullopt));
  if (own_ && own_->alive()) co_return own_;
  CARREL_CO_TRY(std::shared_ptr<Sandbox> sandbox, co_await conversations_.acquire(who, target_));
  notice_change(*sandbox);
  if (target_.conversation) {
    // Our flags and our copy of the file are stored now. Sending them again would undo later
    // changes.
    target_.additions.clear();
    if (std::holds_alternative<EnvironmentFile>(target_.environment))
      target_.environment = sandbox->environment().name;
  } else {
    own_ = sandbox;
  }
  co_return sandbox;
}

void Workspace::notice_change(const Sandbox& sandbox) {
  if (!disk_.empty() && disk_ != sandbox.disk()) {
    directory_ = kWorkspace;
    met_ = Lost{Reason::sandbox_reset, generation_};
  } else if (!disk_.empty() && generation_ != sandbox.generation() && !met_) {
    met_ = Lost{Reason::sandbox_restarted, generation_};
  }
  disk_ = sandbox.disk();
  generation_ = sandbox.generation();
}

Task<News> Workspace::take_news(const Authority* who) {
  const Mailbox mailbox{&conversations_, who, target_.conversation};
  const auto pending = co_await pending_notices(mailbox, Audience::model);
  News news;
  for (const Notice& notice : pending) {
    if (!delivered_.insert(notice.id).second) continue;
    news.notices.push_back(notice);
    if (notice.reason == Reason::stale_image || notice.reason == Reason::stale_tools) continue;
    const bool stands = told_ == Reason::sandbox_reset && notice.reason != Reason::sandbox_reset;
    // A loss from before this session used any sandbox explains none that it meets later.
    if (!stands && !disk_.empty() && notice.generation >= (met_ ? met_->generation : generation_)) {
      told_ = notice.reason;
    }
  }
  // No stored notice covers a throwaway or a removed conversation, or one that another session
  // took.
  if (const auto met = std::exchange(met_, std::nullopt)) {
    const auto told = std::exchange(told_, std::nullopt);
    if (told != met->loss && told != Reason::sandbox_reset) {
      const auto because = met->loss == Reason::sandbox_reset ? reset_because : restarted_because;
      remarks_.push_back(because("the earlier sandbox is gone").for_model);
    }
  }
  news.remarks = std::exchange(remarks_, {});
  // Each is about files that are gone.
  for (std::string& remark : news.remarks) {
    if (has_mounts_ && !remark.ends_with(kMountsStay)) remark += kMountsStay;
  }
  co_return news;
}

void Workspace::put_back(const News& news) {
  for (const Notice& notice : news.notices) delivered_.erase(notice.id);
  remarks_.insert(remarks_.begin(), news.remarks.begin(), news.remarks.end());
}

}  // namespace carrel::api::mcp

#include "services/conversations/registry.h"

#include "lib/async/log.h"
#include "lib/base/text.h"
#include "model/conversation/lifetime.h"

namespace carrel {
namespace {

bool is_unused(const ConversationEntry& entry) { return entry.mutex.is_free() && !entry.sandbox(); }

Result<ConversationKey> checked_key(const Authority& who, const std::string& id) {
  CARREL_CHECK(ConversationId::parse(id));
  CARREL_CHECK(require_conversation(who, id));
  return ConversationKey{who.scope.tenant, id};
}

}  // namespace

Conversation new_conversation(const ConversationKey& key, const Environment& environment) {
  return {.tenant = key.tenant,
          .id = key.id,
          .environment = environment.name,
          .provider = environment.provider,
          .image = environment.image,
          .created_ms = unix_milliseconds(),
          .last_active_ms = unix_milliseconds(),
          .lifetime = environment.lifetime};
}

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
ConversationLock::~ConversationLock() {
  if (!held_) return;
  held_.reset();
  if (is_unused(*entry_)) registry_->cache_or_drop(key_, *entry_);
}

void ConversationRegistry::cache_or_drop(const ConversationKey& key, ConversationEntry& entry) {
  constexpr size_t kMostCached = 256;
  if (!entry.row) return void(entries_.erase(key));
  if (!std::exchange(entry.is_cached, true)) cached_.push_back(key);
  if (cached_.size() <= kMostCached) return;
  const auto oldest = entries_.find(cached_.front());
  cached_.pop_front();
  if (oldest == entries_.end()) return;
  oldest->second.is_cached = false;
  if (is_unused(oldest->second)) entries_.erase(oldest);
}

const ConversationEntry* ConversationRegistry::find_entry(const ConversationKey& key) const {
  const auto found = entries_.find(key);
  return found != entries_.end() ? &found->second : nullptr;
}

Task<Result<>> ConversationRegistry::load(const ConversationLock* lock, Claim claim) {
  const ConversationKey& key = lock->key();
  CARREL_CO_TRY(const bool may_exist, co_await deps_.placement.claim(key, claim));
  if (!may_exist) co_return Result<>();
  CARREL_CO_TRY(std::optional<Conversation> row, co_await queries_.find_conversation(key));
  if (!row) co_return Result<>();
  row->booking = bookings_.of(key);
  // Neither the index nor the reaper knows a conversation that another daemon had until now.
  if (!row->booking && is_reserved_id(key.id)) {
    CARREL_CO_TRY(const std::optional<Booked> booked, co_await bookings_.read(key.id));
    if (booked) row->booking = booked->booking;
    bookings_.remember(*row);
  }
  // Uses are stored only when a sandbox ends. After a crash, err on the side of keeping the files.
  if (row->awake) row->last_active_ms = unix_milliseconds();
  schedule(*row, view_of(*row).state);
  lock->entry().row = std::move(row);
  co_return Result<>();
}

Task<> ConversationRegistry::tell_of_kills(const ConversationLock* lock) {
  const std::shared_ptr<LiveSandbox> sandbox = lock->entry().sandbox();
  const Kills kills = sandbox->kills();
  Conversation next = *lock->row();
  add_notice(next, processes_killed(kills.cause));
  const Result<> stored = co_await save(lock, std::move(next));
  if (stored) sandbox->told_kills = kills.count;
}

Task<Result<ConversationLock>> ConversationRegistry::lock(ConversationKey key, Claim claim) {
  ConversationEntry& entry = entries_.try_emplace(key, deps_.loop).first->second;
  Mutex::Lock held = co_await entry.mutex.lock();
  ConversationLock locked(*this, std::move(key), entry, std::move(held));
  if (!entry.row) CARREL_CO_CHECK(co_await load(&locked, claim));
  if (entry.owes_notice()) {
    const std::string cause = is_closing_
                                  ? "the daemon was stopped"
                                  : entry.cause_of_end("it, or the daemon, ended unexpectedly");
    // A failure is not fatal, so that a conversation can be removed from a full disk. Waking the
    // conversation tries again, and fails if the notice cannot be stored.
    const Result<> told = co_await put_to_sleep(&locked, cause);
    if (!told) log_error(told.error().message);
  }
  if (entry.row && entry.is_alive() && entry.sandbox()->has_untold_kills())
    co_await tell_of_kills(&locked);
  co_return locked;
}

Task<Result<ConversationLock>> ConversationRegistry::lock(Who who, std::string id, Claim claim) {
  CARREL_CO_TRY(const ConversationKey key, checked_key(*who, id));
  CARREL_CO_CHECK(deps_.placement.check_lease());
  const bool must_exist = !claim.may_make;
  claim.may_make = claim.may_make && !is_reserved_id(id);
  CARREL_CO_TRY(ConversationLock locked, co_await lock(key, claim));
  // The wait for the lock may have been long.
  CARREL_CO_CHECK(deps_.placement.check_lease());
  if (locked.row() != nullptr) {
    CARREL_CO_CHECK(require_environment(*who, locked.row()->environment));
  } else if (is_reserved_id(id)) {
    // A booked conversation must not come back empty, and without the rules that it had.
    co_return no_such_sandbox(id);
  } else if (must_exist) {
    co_return fail(Code::not_found, concat("there is no conversation ", quote(id)),
                   "`carrel ls` lists them; over HTTP, PUT makes one");
  }
  co_return locked;
}

Task<Result<ConversationLock>> ConversationRegistry::lock(Who who, std::string id,
                                                          bool must_exist) {
  return lock(who, std::move(id), Claim{.may_make = !must_exist, .may_be_elsewhere = true});
}

Task<Result<Conversation>> ConversationRegistry::read(Who who, std::string id) {
  CARREL_CO_TRY(const ConversationKey key, checked_key(*who, id));
  const ConversationEntry* entry = find_entry(key);
  if (entry == nullptr || !entry->row || entry->owes_notice() ||
      (entry->mutex.is_free() && entry->is_alive() && entry->sandbox()->has_untold_kills())) {
    CARREL_CO_TRY(const ConversationLock locked, co_await lock(who, std::move(id)));
    co_return *locked.row();
  }
  CARREL_CO_CHECK(deps_.placement.check_lease());
  CARREL_CO_CHECK(require_environment(*who, entry->row->environment));
  co_return *entry->row;
}

Task<Result<>> ConversationRegistry::save(const ConversationLock* lock, Conversation next,
                                          std::optional<db::NewRevision> revision) {
  CARREL_CO_CHECK(co_await queries_.save(next, std::move(revision)));
  std::optional<Conversation>& row = lock->entry().row;
  for (const Notice& notice : next.notices) {
    const bool is_known = row && std::ranges::count(row->notices, notice.id, &Notice::id) > 0;
    if (is_known || notice.audience != Audience::user) continue;
    deps_.event_log.record(
        next.key(), "notice",
        Details().add("reason", reason_name(notice.reason)).add("text", notice.text));
  }
  // A call may have ended during the wait.
  if (row) next.last_active_ms = std::max(next.last_active_ms, row->last_active_ms);
  bookings_.remember(next);
  if (next.booking) schedule(next, ConversationState::asleep);
  row = std::move(next);
  if (!row->awake && !row->disk.empty()) deps_.placement.files_changed(row->key());
  co_return Result<>();
}

Task<> ConversationRegistry::add_notice_if_running(ConversationKey key,
                                                   std::weak_ptr<LiveSandbox> guest,
                                                   NoticeText text) {
  const Result<ConversationLock> held = co_await lock(key);
  if (!held || !held->entry().is_alive() || held->entry().sandbox() != guest.lock()) co_return;
  Conversation next = *held->row();
  add_notice(next, text);
  std::ignore = co_await save(&*held, std::move(next));
}

Task<Result<>> ConversationRegistry::erase(const ConversationLock* lock) {
  CARREL_CO_CHECK(co_await queries_.delete_conversation(lock->key()));
  if (lock->row()->booking) bookings_.forget(lock->key().id);
  deadlines_.forget(lock->key());
  lock->entry().row.reset();
  co_return Result<>();
}

Task<std::string> ConversationRegistry::keep_worktrees(std::string disk) {
  if (disk.empty() || is_remote_disk(disk)) co_return "";
  const wire::ChangesCall call{.action = wire::ChangesCall::Action::keep_worktrees};
  const Result<wire::ChangeReport> report = co_await deps_.disks.on_changes(std::move(disk), call);
  if (!report) log_error("could not look for worktrees in /tmp: " + report.error().message);
  co_return report && !report->remarks.empty() ? " " + join(report->remarks, " ") : "";
}

// The row says `awake` until the notice is stored, so after a crash at any point here the next
// lock() reports the loss.
Task<Result<>> ConversationRegistry::put_to_sleep(const ConversationLock* lock, std::string cause) {
  const bool was_busy = lock->entry().is_busy();
  if (const auto sandbox = lock->entry().sandbox()) co_await sandbox->stop_services();
  co_await lock->entry().end_sandbox(cause);
  if (lock->row() == nullptr || !lock->row()->awake) co_return Result<>();
  const std::string kept = co_await keep_worktrees(lock->row()->disk);
  Conversation next = *lock->row();
  next.awake = false;
  if (was_busy) next.last_active_ms = unix_milliseconds();
  NoticeText notice_text = restarted_because(cause, is_rented_disk(next.disk));
  notice_text.for_user += kept;
  notice_text.for_model += kept;
  note_loss(next, notice_text);
  Result<> stored = co_await save(lock, next);
  // On a full disk, trying again at once would keep the daemon busy with nothing else.
  deadlines_.look_by(next.key(), unix_milliseconds() + (stored ? 0 : 10'000));
  co_return stored;
}

std::shared_ptr<SandboxHandle> ConversationRegistry::open_handle(
    Principal principal, const ConversationKey& key, std::shared_ptr<LiveSandbox> sandbox) {
  Action on_release;
  if (const auto found = entries_.find(key);
      found != entries_.end() && found->second.sandbox() == sandbox) {
    ++found->second.started()->open_handles;
    found->second.started()->before.reset();
    on_release = [this, key, used = sandbox.get()] {
      const auto still = entries_.find(key);
      if (still == entries_.end() || still->second.sandbox().get() != used) return;
      ConversationEntry& entry = still->second;
      --entry.started()->open_handles;
      entry.row->last_active_ms = unix_milliseconds();
      schedule(*entry.row, ConversationState::running);
    };
  }
  return std::make_shared<SandboxHandle>(std::move(sandbox), deps_.event_log, key,
                                         std::move(principal), std::move(on_release));
}

ConversationView ConversationRegistry::view_of(const Conversation& row) const {
  ConversationView view{row,
                        row.disk.empty() ? ConversationState::empty : ConversationState::asleep};
  view.stored.booking = bookings_.of(row.key());
  if (view.stored.node.empty()) view.stored.node = deps_.placement.node_name();
  if (row.is_running_there) view.state = ConversationState::running;
  const ConversationEntry* entry = find_entry(row.key());
  if (entry == nullptr || !entry->is_alive()) return view;
  view.state = ConversationState::running;
  // Uses are stored only when a sandbox ends.
  view.stored.last_active_ms = entry->row->last_active_ms;
  return view;
}

void ConversationRegistry::schedule(const Conversation& row, ConversationState state) {
  if (const auto deadline = next_deadline(row, state, false, row.last_active_ms))
    deadlines_.look_by(row.key(), deadline->due_ms);
}

void ConversationRegistry::begin_closing() {
  is_closing_ = true;
  deadlines_.interrupt();
  for (auto& [key, entry] : entries_) {
    if (entry.is_busy()) entry.row->last_active_ms = unix_milliseconds();
  }
}

Task<Result<>> ConversationRegistry::put_to_sleep_if_idle(const ConversationLock* lock,
                                                          std::string cause) {
  if (lock->entry().is_alive() && lock->entry().is_busy())
    co_return fail(Code::conflict, "the sandbox is busy, and has to restart for this",
                   "nothing was changed; try again when its turn, commands, jobs and terminals "
                   "have ended (`carrel jobs` lists those), or use `carrel sleep`");
  co_return co_await put_to_sleep(lock, std::move(cause));
}

}  // namespace carrel

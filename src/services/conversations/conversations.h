#pragma once

#include <map>
#include <memory>
#include <set>

#include <deque>
#include "cluster/blob_replicator.h"
#include "model/config/daemon_settings.h"
#include "model/conversation/description.h"
#include "sandbox/sandbox_handle.h"
#include "services/conversations/deadline_queue.h"
#include "services/environments/environments.h"
#include "storage/bundles.h"

namespace carrel {

inline constexpr Metric kStartTime{"carrel_sandbox_start_seconds",
                                   "Time until a sandbox is ready, blank or on stored files."};

struct ConversationView {
  Conversation stored;
  ConversationState state = ConversationState::empty;
};

struct Booked {
  ConversationKey key;
  std::string environment;
  std::shared_ptr<const Booking> booking;
};

// A program in a sandbox that has connected for its tools.
struct ShimConnection {
  std::shared_ptr<Channel> channel;
  wire::ShimKind kind = wire::ShimKind::mcp;
  std::weak_ptr<LiveSandbox> guest;
  ConversationKey key;
  // The channel of the command that it came from, and who ran that.
  uint32_t origin = 0;
  std::shared_ptr<const Principal> principal;
};

// The only way to a sandbox, for every frontend. Each call checks the caller's authority itself,
// and looks for ids in that caller's tenant alone. `who` must outlive the call.
class Conversations {
 public:
  struct Parts {
    Loop& loop;
    db::Store& store;
    Provider& provider;
    Environments& environments;
    Images& images;
    Bundles& bundles;
    EventLog& event_log;
    Metrics& metrics;
    EgressContext& egress_context;
    cluster::Membership& membership;
    cluster::BlobReplicator& replicator;
  };
  using Who = const Authority*;

  Conversations(const Parts& parts, Capacity capacity);

  // Finishes what a crash left undone, and starts the reaper.
  Task<Result<>> open();

  // Checks the whole target, and only then finds, wakes or makes its sandbox. One without a
  // conversation lasts until the caller drops it; one with a conversation is busy until then.
  enum class Use : uint8_t {
    shell,
    // For a tool, whose own grant the gateway has checked.
    tool,
  };
  Task<Result<std::shared_ptr<SandboxHandle>>> acquire(Who who, Target target,
                                                       Use use = Use::shell);
  // Undoes an acquire() for a request that was then refused, if the sandbox was started for that
  // and has served nobody else.
  Task<> take_back(std::shared_ptr<SandboxHandle> sandbox);
  // Makes the same checks as acquire(), and says what it would give, without starting a sandbox.
  enum class Look : uint8_t {
    no_further,
    // Makes sure that the sources of the mounts are there.
    at_sources,
    at_bundles,
  };
  Task<Result<SandboxFacts>> describe(Who who, Target target, Look look = Look::no_further);

  // In equipping.cpp. For those who have a guest from an earlier acquire(), or are inside it.
  SandboxFacts describe(const Authority& who, const LiveSandbox& guest,
                        const ConversationKey& key) const;
  std::shared_ptr<SandboxHandle> revisit(Principal principal, const ConversationKey& key,
                                         std::shared_ptr<LiveSandbox> guest);
  struct Listener {
    std::function<void(const Environment&)> revised;
    std::function<void(const ConversationKey&, const ResolvedBundles&)> woken;
    // It was reset or removed, or someone put it to sleep.
    std::function<void(const ConversationKey&, bool is_removed)> stopped;
  };
  void listen(Listener listener) { listener_ = std::move(listener); }
  void on_shim(std::function<Task<>(ShimConnection)> serve) { serve_shim_ = std::move(serve); }

  struct Made {
    ConversationView view;
    bool is_new = false;
  };
  // Starts no sandbox.
  Task<Result<Made>> make(Who who, std::string id, EnvironmentChoice environment);
  Task<Result<ConversationView>> find(Who who, std::string id);
  struct Listing {
    // Its tenant counts only with `in_all_tenants`, which is for an admin.
    ConversationKey after;
    size_t limit = SIZE_MAX;
    bool in_all_tenants = false;
    // Each of these is empty for any.
    std::string state;
    std::string environment;
    std::string part_of_id;
  };
  // In the order of their ids. Fewer than `limit` means that there are no more.
  Task<Result<std::vector<ConversationView>>> list(Who who, Listing listing);
  Task<Result<std::vector<AuditEvent>>> events(Who who, std::string id, EventRange range);
  // Null unless it is running. This is no use of it, and keeps it from no sleep.
  Task<Result<std::shared_ptr<SandboxHandle>>> peek(Who who, std::string id);

  // In losses.cpp.
  Task<Result<ConversationView>> sleep(Who who, std::string id);
  Task<Result<ConversationView>> reset(Who who, std::string id);
  // Ends its processes, and deletes its files, snapshots and history.
  Task<Result<>> remove(Who who, std::string id);
  // Reading consumes nothing. With no audience, both.
  Task<Result<std::vector<Notice>>> notices(Who who, std::string id,
                                            std::optional<Audience> audience);
  // Ids that are no longer pending are ignored. Returns how many were. Without `wait`, a failure
  // to store it only brings them back later.
  Task<Result<size_t>> acknowledge(Who who, std::string id, std::vector<std::string> notices,
                                   bool wait = true);

  // In widening.cpp. widen() checks no authority: it is for Approvals.
  Task<Result<>> widen(std::shared_ptr<SandboxHandle> sandbox, Addition approved);
  Task<Result<Denials>> denials(Who who, std::string id);
  // Puts a revision's network rules in force in every sandbox of its environment.
  Task<> spread(std::shared_ptr<const Environment> revision);

  // In copies.cpp. A running sandbox stands still while its files are copied.
  Task<Result<Snapshot>> snapshot(Who who, std::string id, std::optional<std::string> name);
  Task<Result<std::vector<Snapshot>>> snapshots(Who who, std::string id);
  Task<Result<ConversationView>> restore(Who who, std::string id, std::string snapshot);
  Task<Result<>> remove_snapshot(Who who, std::string id, std::string snapshot);
  Task<Result<ConversationView>> fork(Who who, std::string id, std::string copy,
                                      std::optional<std::string> snapshot,
                                      std::shared_ptr<const Booking> booking = nullptr);
  Task<Result<NamedImage>> commit(Who who, std::string id, std::string name);

  // In owning.cpp. Any call above fails with owned_by() if another node has the conversation.
  Task<Result<>> remove_anywhere(Who who, std::string id);
  // Call this after each renewal.
  void renew_leases();
  void when_unsaved(std::function<void()> action) { when_unsaved_ = std::move(action); }
  // Uploads the files of sleeping conversations, and snapshots.
  Task<Result<>> save_files();
  size_t unsaved() const { return unsaved_.size(); }
  Task<Result<>> tidy_after_takeovers();

  // Sandboxes that callers have, not those in a pool. With no tenant, everyone's.
  size_t live(std::string_view tenant = {}) const;
  const Environments& environments() const { return environments_; }
  Provider& provider() { return provider_; }
  const Capacity& capacity() const { return capacity_; }

  // Call this at a steady interval, to end sandboxes whose guests hang.
  void check_pulses();
  // Ends every sandbox, and refuses new ones.
  Task<> close();

 private:
  friend class Bookings;

  // A conversation that is in use or has a sandbox. Whoever changes it holds its mutex.
  struct Slot {
    explicit Slot(Loop& loop) : mutex(loop) {}
    Mutex mutex;
    std::optional<Conversation> stored;
    std::shared_ptr<LiveSandbox> guest;
    size_t callers = 0;
    bool is_recent = false;
    // While the guest has been lent only once: the row before its start, if there was one.
    struct Before {
      std::optional<Conversation> stored;
    };
    std::unique_ptr<Before> before_start;

    bool running() const { return guest && guest->alive(); }
    std::string cause_of_end(std::string_view otherwise) const {
      return guest ? guest->enforcer().ended_because().value_or(std::string(otherwise))
                   : std::string(otherwise);
    }
    bool busy() const { return guest && callers > 0; }
    bool can_give_up_place() const {
      return running() && !busy() &&
             !(stored->booking && stored->booking->state == Booking::State::running);
    }
  };
  class Turn;

  // What a call's sandbox is, or would be, made from.
  struct ResolvedSpec {
    ChosenEnvironment chosen;
    std::shared_ptr<const Image> image;
    std::string image_name;
    // That of the environment's image, which a conversation with files may be behind.
    std::string newest_digest;
    // The conversation's own, and those of this call.
    std::vector<Addition> additions;
    Boundary boundary;
    std::shared_ptr<const Booking> booking;
  };

  // For one that has no sandbox. The latest stay in memory, for callers whose tools need none.
  void put_away(const ConversationKey& key, Slot& slot);
  // What a turn may do, in a cluster, to get a conversation that no running node has.
  struct Claim {
    bool may_make = false;
    bool may_be_elsewhere = false;
    // One who is about to reset or remove it, and so need not wait for its files.
    Who giving_up = nullptr;
  };
  Task<Result<Turn>> take_turn(ConversationKey key, Claim claim);
  Task<Result<Turn>> take_turn(ConversationKey key);
  Task<Result<Turn>> take_turn(Who who, std::string id, Claim claim);
  Task<Result<Turn>> take_turn(Who who, std::string id, bool must_exist = true);
  Task<Result<>> load(ConversationKey key, Claim claim, Slot* slot);

  // In owning.cpp. The first gives false if it does not exist, and may not be made.
  Task<Result<bool>> make_ours(ConversationKey key, Claim claim);
  Task<Result<Node>> choose_node(Claim claim);
  Task<Result<>> take_from(Node owner, ConversationKey key, Claim claim);
  // From the bucket, if they are not here.
  Task<Result<>> fetch_files(Slot* slot);
  void owe_copy(const ConversationKey& key);
  // With the generation that last changed each.
  Task<Result<std::map<std::string, int64_t>>> disks_at_rest(const Turn* turn);
  // False if none was left to save.
  Task<Result<bool>> save_one_disk(ConversationKey key);
  Task<Result<std::shared_ptr<Fd>>> open_disk(std::string disk);

  // `booking` is for one that does not exist yet.
  Task<Result<ResolvedSpec>> choose(Who who, Target target, const Conversation* existing,
                                    std::shared_ptr<const Booking> booking = nullptr);
  static Conversation new_conversation(const ConversationKey& key, const Environment& environment);
  ConversationView view_of(const Conversation& conversation) const;

  // In waking.cpp.
  Task<Result<std::shared_ptr<SandboxHandle>>> start_throwaway(Principal principal,
                                                               const ResolvedSpec* makings,
                                                               std::string label);
  Task<Result<std::shared_ptr<LiveSandbox>>> start(const ResolvedSpec* makings,
                                                   ResolvedBundles bundles,
                                                   const Conversation* conversation,
                                                   ConversationKey key,
                                                   std::function<void()> on_launch = {});
  Task<> store_aside(Slot* slot, Conversation next, Result<>* stored);
  Task<Result<>> wake(Who who, const Turn* turn, const ResolvedSpec* makings);
  Task<Result<>> make_way(Slot* slot, const ResolvedSpec* makings);
  Task<Result<>> refresh(Slot* slot, const ResolvedSpec* makings);
  // Leaves it with a running sandbox that has all that the target asks for.
  Task<Result<std::unique_ptr<Slot::Before>>> bring_up(Who who, const Turn* turn, Target target,
                                                       Use use);

  // In pausing.cpp.
  std::shared_ptr<const Booking> booking_of(const ConversationKey& key) const;
  Task<Result<>> store_booking(Slot* slot, Booking booking);
  // Its processes go on when the channel is written to, or closed.
  Task<Result<std::shared_ptr<Channel>>> freeze(Who who, const Turn* turn);
  Task<Result<>> pause(Who who, const Turn* turn, bool keeps_processes);
  // `booking` is what resumed() gives. With `afresh`, the caller expects no processes.
  Task<Result<>> resume(Who who, const Turn* turn, Booking booking, bool afresh = false);
  Task<Result<>> end_term(const Turn* turn);

  // In equipping.cpp.
  Task<Result<ResolvedBundles>> bundles_for(const ResolvedSpec* makings);
  Task<Result<>> tell_of_other_setup(Slot* slot);
  void answer_shims(const std::shared_ptr<LiveSandbox>& guest, ConversationKey key);
  Task<> serve_shim(ShimConnection visit);

  // In losses.cpp. A `cause` completes a notice's "because".
  Task<Result<>> store_change(Slot* slot, Conversation next,
                              std::optional<db::NewRevision> revision = {});
  Task<Result<>> remove_disk(std::string disk);
  Task<Result<>> erase(const Turn* turn, Details by);
  Task<Result<>> end_and_erase(const Turn* turn, std::string cause, Details by);
  Task<Result<>> put_to_sleep(Slot* slot, std::string cause);
  // With a `replacement`, which is a draft, it gets those files and not none.
  Task<Result<>> wipe(Slot* slot, std::string cause, NoticeText notice_text,
                      const Snapshot* replacement = nullptr);

  // In widening.cpp.
  // A revision may have been stored since the call chose its own.
  Task<Result<>> catch_up(std::shared_ptr<LiveSandbox> guest, const ResolvedSpec* makings);
  Task<NoticeText> mind_mounts(const Conversation* conversation, NoticeText notice_text);

  // In reaper.cpp.
  bool is_full(std::string_view tenant, size_t most) const;
  // On success, the caller has been added to `starting_`.
  Task<Result<>> make_room(std::string tenant);
  // Has the reaper look by the first deadline that it would have, if left idle in that state.
  void schedule(const Conversation& conversation, ConversationState state);
  Task<Result<>> reap(ConversationKey key);
  Task<> reap_all_due();
  Task<> keep_reaping();

  // In copies.cpp.
  class Stillness;
  Task<Result<Stillness>> hold_still(Who who, const Turn* turn);
  Task<Result<>> release_and_sync(const Stillness* still);
  Task<Result<Snapshot>> find_snapshot(ConversationKey key, std::string name);
  // Of the snapshot, or else of its files as they are. The result's disk is a draft, safely on
  // disk.
  Task<Result<Snapshot>> draft_copy(Who who, const Turn* turn, std::optional<std::string> snapshot);

  Loop& loop_;
  db::Store& store_;
  Provider& provider_;
  Environments& environments_;
  Images& images_;
  Bundles& bundles_;
  EventLog& event_log_;
  Metrics& metrics_;
  EgressContext& egress_context_;
  cluster::Membership& membership_;
  cluster::BlobReplicator& replicator_;
  // Those whose files may be newer than the bucket's.
  std::set<ConversationKey> unsaved_;
  std::function<void()> when_unsaved_;
  // Adds a booking that came from another node to `booked_`.
  std::function<Task<Result<>>(std::string id)> load_booking_;
  Capacity capacity_;
  DeadlineQueue deadlines_;
  Listener listener_;
  std::function<Task<>(ShimConnection)> serve_shim_;
  std::map<ConversationKey, std::shared_ptr<Slot>> slots_;
  std::deque<ConversationKey> recent_;
  // All of them, by their ids, which no two tenants share.
  std::map<std::string, Booked> booked_;
  std::set<LiveSandbox*> guests_;
  // A tenant for each sandbox that has its place and is not running yet.
  std::multiset<std::string, std::less<>> starting_;
  bool closed_ = false;
};

}  // namespace carrel

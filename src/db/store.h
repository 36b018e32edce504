#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include <map>
#include "db/sqlite.h"
#include "lib/async/loop.h"
#include "lib/base/text.h"
#include "model/conversation/conversation.h"
#include "model/conversation/nodes.h"

namespace carrel::db {

struct NewRevision {
  std::string name;
  EnvironmentFile file;
};

struct Revision {
  std::string name;
  EnvironmentFile file;
  int64_t number = 0;
  int64_t created_ms = 0;
};

struct ImageName {
  std::string name;
  std::string digest;
  int64_t created_ms = 0;
};

struct StoredImages {
  std::vector<Image> images;
  std::vector<ImageName> names;
};

// One build of a bundle, as one store has it.
struct BundleBuild {
  // Its URL; empty for the daemon's own.
  std::string store;
  std::string digest;
  std::string name;
  uint64_t size = 0;
  int64_t created_ms = 0;
  // As in a store's file. All have been verified.
  std::string signatures;
};

struct BundleTag {
  std::string store;
  std::string name;
  std::string tag;
  std::string digest;
};

struct StoredBundles {
  std::vector<BundleBuild> builds;
  std::vector<BundleTag> tags;
};

struct SealedSecret {
  std::string name;
  std::string sealed;
  int64_t updated_ms = 0;
};

struct StoredBooking {
  std::string tenant;
  std::string environment;
  // Still sealed.
  Booking booking;
};

// A machine that a provider was asked to make, and that is not known to be destroyed.
struct CloudMachineRow {
  std::string name;
  std::string install;
  // The last that led to it. Only what it takes to stop and destroy it is stored.
  ProviderSettings settings;
  // The vendor's own name for it, once that is known.
  std::string id;
  bool is_running = false;
  // Until then, a request to make it that got no answer may still take effect.
  int64_t doubt_until_ms = 0;
  // It tells the key, or the engine, that last reached it from any other.
  std::string account;
  bool operator==(const CloudMachineRow&) const = default;
};

// The places on other machines where this install keeps sandboxes.
struct StoredSshHosts {
  // The last settings that led to each.
  std::map<std::string, ProviderSettings> ssh_hosts;
  // What ssh made of those: the account, the host and the port.
  std::map<std::string, std::string> places;
  // Whether each is to be deleted.
  std::map<std::string, bool> disks;
};

struct OutcomeCount {
  int64_t hour_ms = 0;
  std::string status;
  int64_t count = 0;
};

struct NewEvent {
  ConversationKey conversation;
  AuditEvent event;
  // Empty unless it is a turn's.
  std::string turn;
};

// What a turn has come to is computed from its events. This is only what finds them.
struct StoredTurn {
  // The numbers are stored.
  enum class State : uint8_t { open, paused, ended };

  ConversationKey conversation;
  std::string id;
  std::string harness;
  State state = State::open;
  int64_t created_ms = 0;
  int64_t heartbeat_ms = 0;
};

// A request that began or resumed a turn, by the id that its caller gave it.
struct Activation {
  std::string id;
  std::string turn;
  // How many events the turn had before it.
  int64_t after = 0;
};

// What every node keeps a copy of. The numbers are stored.
enum class Topic : uint8_t { token, secret, environment, images, bundles };

struct Change {
  int64_t number = 0;
  bool is_own = false;
  Topic topic = Topic::token;
  std::string name;
};

struct Takeover {
  struct Verdict {
    Conversation conversation;
    // Otherwise the old node keeps them, should it come back, for whoever wants to salvage them.
    bool old_files_may_go = false;
    // With no type, there is none.
    AuditEvent event;
  };

  ConversationKey key;
  std::string from;
  std::string to;
  // It runs on the store's thread. An error undoes everything.
  std::function<Result<Verdict>(OrphanedConversation)> decide;
};

// All that the daemon keeps in its database. The work happens on a thread of its own, in the order
// of asking. Each group of calls has a source file.
class Store {
 public:
  // Opens and migrates. This one call blocks.
  static Result<Sqlite> open_database(const std::string& path);

  // `node` is this one's id, in a cluster. Calls that load all of something then give its own
  // share.
  Store(Loop& loop, std::unique_ptr<Database> database, std::string node)
      : owned_(std::move(database)), database_(*owned_), node_(std::move(node)), worker_(loop) {}
  Store(Loop& loop, Sqlite database)
      : Store(loop, std::make_unique<Sqlite>(std::move(database)), "") {}

  Task<Result<std::optional<Conversation>>> find_conversation(ConversationKey key);
  // These two leave out the notices and additions. A tenant's come in the order of their ids.
  Task<Result<std::vector<Conversation>>> all_conversations();
  Task<Result<std::vector<Conversation>>> list_conversations(ConversationKey after, int64_t limit,
                                                             bool in_all_tenants);
  // The calls above leave out bookings. These are by their conversations' ids.
  Task<Result<std::map<std::string, StoredBooking>>> load_bookings();
  // These two are of every node. With no tenant, everyone's.
  Task<Result<std::map<std::string, StoredBooking>>> load_shared_bookings(std::string tenant);
  Task<Result<std::map<std::string, StoredBooking>>> find_booking(std::string id);
  // Stores the row, its notices, its booking and the revision, or none of them.
  Task<Result<>> save(Conversation conversation, std::optional<NewRevision> revision);
  // Stores its notices alone. A power cut may bring back those that this took away.
  Task<Result<>> drop_notices(Conversation remaining);
  void drop_notices_soon(Conversation remaining);
  // With its notices, snapshots and events.
  Task<Result<>> delete_conversation(ConversationKey key);
  // Those that any conversation or snapshot names.
  Task<Result<std::set<std::string>>> disks_in_use();

  // Oldest first.
  Task<Result<std::vector<Snapshot>>> list_snapshots(ConversationKey key);
  Task<Result<>> add_snapshot(ConversationKey key, Snapshot snapshot);
  Task<Result<>> delete_snapshot(ConversationKey key, std::string name);

  // Returns at once, and does not wait for the disk even then. Events get their numbers here.
  void append_events(std::vector<NewEvent> events);
  Task<Result<std::vector<AuditEvent>>> list_events(ConversationKey key, EventRange range);
  // Of all turns that have ended, or paused, since then.
  Task<Result<std::vector<OutcomeCount>>> count_outcomes(int64_t since_ms);

  // Folded from the newest events that tell of denials and approvals.
  Task<Result<Denials>> list_denials(ConversationKey key);

  // Waits for the disk, and so makes the events before it safe too.
  Task<Result<>> save_turn(StoredTurn turn, std::optional<Activation> activation);
  void record_heartbeat(StoredTurn turn);
  Task<Result<std::optional<StoredTurn>>> find_turn(ConversationKey key, std::string id);
  // Newest first.
  Task<Result<std::vector<StoredTurn>>> list_turns(ConversationKey key, int64_t limit);
  Task<Result<std::vector<StoredTurn>>> open_turns();
  Task<Result<std::optional<Activation>>> find_activation(ConversationKey key, std::string id);
  // Numbered from 1, within the turn.
  Task<Result<std::vector<AuditEvent>>> list_turn_events(ConversationKey key, std::string turn);

  // The newest revision of one, or of each by name.
  Task<Result<std::optional<Revision>>> find_environment(std::string name);
  Task<Result<std::vector<Revision>>> list_environments();
  // A revision that equals the newest one is not stored again.
  Task<Result<>> save_environment(NewRevision revision);
  // Unless forced, deletes nothing if conversations have it, and returns how many do.
  Task<Result<int64_t>> delete_environment(std::string name, bool force);

  Task<Result<StoredImages>> load_images();
  // A name is made, or moved.
  Task<Result<>> save_image(Image image, std::optional<ImageName> name);
  Task<Result<>> delete_image_name(std::string name);
  // False if a name, a conversation or a snapshot still has it.
  Task<Result<bool>> delete_unused_image(std::string digest);

  Task<Result<StoredBundles>> load_bundles();
  // The tag, unless it is empty, is made or moved.
  Task<Result<>> save_bundle(BundleBuild build, std::string tag);
  Task<Result<>> delete_bundle_tag(BundleTag tag);
  // With its tags.
  Task<Result<>> delete_bundle(std::string store, std::string digest);

  Task<Result<StoredSshHosts>> load_ssh_hosts();
  Task<Result<>> save_ssh_host(std::string id, ProviderSettings settings, std::string place);
  // With its disks.
  Task<Result<>> delete_ssh_host(std::string id);
  Task<Result<>> save_remote_disk(std::string ssh_host, std::string disk, bool is_doomed);
  Task<Result<>> delete_remote_disk(std::string disk);

  Task<Result<std::vector<CloudMachineRow>>> load_cloud_machines();
  Task<Result<>> save_cloud_machine(CloudMachineRow cloud_machine);
  Task<Result<>> delete_cloud_machine(std::string name);

  Task<Result<std::vector<SealedSecret>>> load_secrets();
  Task<Result<>> save_secret(SealedSecret secret);
  Task<Result<>> delete_secret(std::string name);

  Task<Result<std::vector<Token>>> load_tokens(std::string only = {});
  Task<Result<>> save_token(Token token);
  // Returns how many there were.
  Task<Result<size_t>> delete_tokens(std::vector<std::string> ids);

  // The rest are for a cluster.
  Task<Result<std::vector<Node>>> list_nodes();
  Task<Result<>> ask_to_drain(std::string node);
  // After -1, one that has only the number of the newest.
  Task<Result<std::vector<Change>>> changes_after(int64_t number);
  // Changes, and nodes that have been away, after a day.
  Task<Result<>> forget_the_old();

  Task<Result<std::optional<Node>>> find_owner(ConversationKey key);
  // These two do nothing if another node was quicker, or the old one has its lease again.
  Task<Result<>> claim(ConversationKey key, std::string node);
  Task<Result<>> take_over(const Takeover* takeover);
  // Some whose nodes have no lease, and which are due to be reset or ended.
  Task<Result<std::vector<ConversationKey>>> claim_overdue(int64_t limit);

  Task<Result<std::optional<SavedTree>>> find_saved_tree(std::string kind, std::string name);
  // The object that it replaces, or that is dropped, is doomed.
  Task<Result<>> save_tree(SavedTree tree);
  Task<Result<>> drop_tree(std::string kind, std::string name);
  Task<Result<>> drop_unused_trees();
  // It has been restored, or given up, so the node that it came from may delete its own.
  Task<Result<>> release_original(std::string disk);
  Task<Result<>> doom_object(std::string object, int64_t delay_ms);
  // With no node, doomed objects. Otherwise disks that have moved away from it.
  Task<Result<std::vector<std::string>>> claim_chores(std::string node, int64_t limit);
  Task<Result<>> finish_chore(std::string node, std::string subject);

 private:
  Result<std::vector<Revision>> newest_revisions(const std::string& only);
  Result<> add_revision(const NewRevision& revision);
  Result<> insert_event(const NewEvent& event);
  Result<> write_unsynced(const std::function<Result<>()>& write) {
    return database_.transact(write, Database::Durability::unsynced);
  }
  // Within a transaction: has the other nodes load that again.
  Result<> note_change(Topic topic, std::string_view name);
  Result<> write_shared(Topic topic, std::string_view name, const std::function<Result<>()>& write);
  // A condition on a tenant's column and an id's.
  std::string only_own(std::string_view key_columns) const;
  Result<> confirm_owner(const ConversationKey& key);
  Result<> move_files(const Takeover& takeover, Conversation conversation, bool node_has_stopped);

  std::unique_ptr<Database> owned_;
  Database& database_;
  std::string node_;
  Worker worker_;
};

}  // namespace carrel::db

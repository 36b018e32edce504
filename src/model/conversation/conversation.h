#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <memory>
#include "lib/base/result.h"
#include "model/conversation/booking.h"
#include "model/conversation/notice.h"
#include "model/environment/environment.h"
#include "model/environment/image.h"
#include "model/policy/authority.h"
#include "model/policy/boundary.h"

namespace carrel {

// The name that a caller gave a conversation. It is data only: never part of a path or a command.
class ConversationId {
 public:
  static Result<ConversationId> parse(std::string_view text);
  const std::string& str() const { return text_; }
  auto operator<=>(const ConversationId&) const = default;

 private:
  explicit ConversationId(std::string_view text) : text_(text) {}
  std::string text_;
};

// Identifies a conversation. The same id in two tenants names two conversations.
struct ConversationKey {
  std::string tenant;
  std::string id;
  // Tells throwaway sandboxes apart, since their `id` is empty.
  std::string label;

  auto operator<=>(const ConversationKey&) const = default;
};

// What a disk says of its owner, as a JSON object.
std::string owner_label(const ConversationKey& key, std::string_view snapshot = "");

enum class ConversationState : uint8_t { empty, running, asleep };
std::string_view state_name(ConversationState state);

// The outcome of resolving one entry of [bundles] when a sandbox was made.
struct BundleRecord {
  std::string name;
  // Empty if the bundle was not mounted.
  std::string digest;
  std::string reason;
};

std::vector<BundleRecord> record_of(const ResolvedBundles& bundles);

// What is stored about a conversation.
struct Conversation {
  std::string tenant;
  std::string id;
  std::string environment;
  std::string provider;
  // The image that the conversation's files were made on: its name in the environment, and its
  // digest.
  std::string image;
  std::string image_digest;
  // The newer digest that a stale_image notice has been raised for.
  std::string stale_digest;
  // The provider's name for the conversation's files. Empty after a reset.
  std::string disk;
  // The disk that the last reset discarded. It is recorded so that it is still deleted after a
  // crash.
  std::string discarded_disk;
  // How many sandboxes the conversation has had.
  int64_t generation = 0;
  int64_t created_ms = 0;
  int64_t last_active_ms = 0;
  // The environment's lifetime settings at the conversation's last use.
  Lifetime lifetime;
  // True from a sandbox's start until a notice records its end, even if the sandbox is gone
  // already.
  bool awake = false;
  // The notices that have not been acknowledged, oldest first.
  std::vector<Notice> notices;
  std::vector<Addition> additions;
  // The bundles of the conversation's last sandbox. A reset clears them.
  std::vector<BundleRecord> bundles;
  // Null unless the conversation has a booking.
  std::shared_ptr<const Booking> booking;

  // Set only in listings, and only in a cluster: the name of the node that owns the conversation,
  // and whether that node is running it now.
  std::string node;
  bool is_running_there = false;

  ConversationKey key() const { return {tenant, id}; }
};

// Adds a notice for the user and one for the model.
void add_notice(Conversation& conversation, const NoticeText& notice_text);
// Like add_notice(), and also records the loss for a booking's holders.
void note_loss(Conversation& conversation, const NoticeText& notice_text);
// Clears the conversation's disk, and the image digests and bundles that were recorded for it.
void forget_files(Conversation& conversation);

// A copy of a conversation's files, which lasts as long as the conversation.
struct Snapshot {
  std::string name;
  std::string disk;
  std::string image;
  std::string image_digest;
  int64_t generation = 0;
  int64_t created_ms = 0;
};

// One entry in a conversation's audit trail.
struct AuditEvent {
  // Counts from 1 within the conversation.
  int64_t seq = 0;
  int64_t time_ms = 0;
  std::string type;
  // A JSON object.
  std::string details;
};

// Selects a page of a conversation's audit trail.
struct EventRange {
  // The range starts just past this sequence number. Zero starts at the oldest event, or at the
  // newest if `is_backwards`.
  int64_t beyond = 0;
  int64_t limit = 0;
  bool is_backwards = false;
};

}  // namespace carrel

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

// Ids are private to a tenant.
struct ConversationKey {
  std::string tenant;
  std::string id;
  // With no id, it tells one sandbox that is thrown away from another.
  std::string label;

  auto operator<=>(const ConversationKey&) const = default;
};

enum class ConversationState : uint8_t { empty, running, asleep };
std::string_view state_name(ConversationState state);

// What one entry of [bundles] came to when a sandbox was made.
struct BundleRecord {
  std::string name;
  // Empty if it was not mounted.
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
  // The image that its files were made on: as the environment named it, and its digest.
  std::string image;
  std::string image_digest;
  // The newer digest that a stale_image notice has been raised for.
  std::string stale_digest;
  // The provider's name for the files. Empty after a reset.
  std::string disk;
  // The disk that the last reset gave up, so that a crash cannot leave it behind.
  std::string discarded_disk;
  // How many sandboxes it has had.
  int64_t generation = 0;
  int64_t created_ms = 0;
  int64_t last_active_ms = 0;
  // As it was at the last use.
  Lifetime lifetime;
  // It has, or had, a sandbox whose end no notice tells of yet.
  bool awake = false;
  // Not yet acknowledged, oldest first.
  std::vector<Notice> notices;
  std::vector<Addition> additions;
  // Those of its last sandbox, until a reset.
  std::vector<BundleRecord> bundles;
  // Null for most.
  std::shared_ptr<const Booking> booking;

  // Only in a list, and only in a cluster: its node's name, and whether that runs it now.
  std::string node;
  bool is_running_there = false;

  ConversationKey key() const { return {tenant, id}; }
};

// For both audiences, and for a booking's holders.
void note_loss(Conversation& conversation, const NoticeText& notice_text);
// With all that was said of them.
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
  // From 1, within the conversation.
  int64_t seq = 0;
  int64_t time_ms = 0;
  std::string type;
  // A JSON object.
  std::string details;
};

struct EventRange {
  // It starts next to this number. Zero is before the first, in either direction.
  int64_t beyond = 0;
  int64_t limit = 0;
  bool is_backwards = false;
};

}  // namespace carrel

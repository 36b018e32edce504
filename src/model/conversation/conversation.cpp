#include "model/conversation/conversation.h"

#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel {

Result<ConversationId> ConversationId::parse(std::string_view text) {
  const auto refuse = [&](std::string_view cause) {
    return fail(Code::invalid_request, concat("the conversation id ", quote(text), " ", cause),
                "use 1 to 200 bytes of UTF-8 without control characters");
  };
  if (text.empty()) return refuse("is empty");
  if (text.size() > 200) return refuse(concat("is ", text.size(), " bytes long"));
  if (!is_utf8(text)) return refuse("is not UTF-8");
  if (has_control_character(text)) return refuse("has a control character");
  return ConversationId(text);
}

std::string owner_label(const ConversationKey& key, std::string_view snapshot) {
  return concat(R"({"tenant":)", json_string(key.tenant), R"(,"conversation":)",
                json_string(key.id), R"(,"snapshot":)",
                snapshot.empty() ? "null" : json_string(snapshot), "}");
}

std::string_view state_name(ConversationState state) {
  switch (state) {
    case ConversationState::empty:
      return "empty";
    case ConversationState::running:
      return "running";
    case ConversationState::asleep:
      return "asleep";
  }
  std::unreachable();
}

std::vector<BundleRecord> record_of(const ResolvedBundles& bundles) {
  std::vector<BundleRecord> records;
  for (const BundleState& each : bundles.all())
    records.push_back({each.key, each.content ? each.content->digest : "", each.reason});
  return records;
}

void add_notice(Conversation& conversation, const NoticeText& notice_text) {
  conversation.notices =
      add_notices(conversation.notices, notice_text, conversation.generation, random_id());
}

void note_loss(Conversation& conversation, const NoticeText& notice_text) {
  add_notice(conversation, notice_text);
  if (conversation.booking)
    conversation.booking =
        std::make_shared<Booking>(after_loss(*conversation.booking, notice_text));
}

void forget_files(Conversation& conversation) {
  conversation.disk = conversation.image_digest = conversation.stale_digest = "";
  conversation.bundles.clear();
}

}  // namespace carrel

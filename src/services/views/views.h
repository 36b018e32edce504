#pragma once

#include "lib/json/json.h"
#include "model/conversation/nodes.h"
#include "model/plan/diagnosis.h"
#include "model/text/clipped_output.h"
#include "services/conversations/approvals.h"
#include "services/conversations/conversations.h"
#include "services/tokens/token_queries.h"

// The JSON that every frontend shows. Scripts depend on these keys: add, but never rename. They are
// described for OpenAPI in http/schemas.cpp.
namespace carrel {

// The most bytes of each stream that a result keeps.
inline constexpr size_t kBufferedOutput = size_t{1} << 20U;

struct CommandOutput {
  explicit CommandOutput(size_t limit) : out(limit), err(limit) {}
  ClippedOutput& of(wire::Stream stream) { return stream == wire::Stream::err ? err : out; }

  ClippedOutput out;
  ClippedOutput err;
};

json::object result_json(const Exit& exit, const CommandOutput& output, int64_t generation);
// What a shell would have printed for a program that could not be started; otherwise nothing.
std::string not_executed_line(const Exit& exit);
json::object notice_json(const Notice& notice);
json::array notices_json(const std::vector<Notice>& notices);
json::array bundle_records_json(const std::vector<BundleRecord>& records);
json::object bundle_json(const BundleView& view);
json::object conversation_json(const ConversationView& view);
// The event exactly as stored, for code that makes decisions from it.
json::object event_json(const AuditEvent& event);
// The event for a reader of the audit trail. Stored secrets in a denied host or path are masked.
json::object trail_event_json(const AuditEvent& event);
json::object snapshot_json(const Snapshot& snapshot);
json::object environment_json(const EnvironmentView& view);
json::object image_json(const NamedImage& image);
json::object token_json(const LabelledToken& token);
json::array denials_json(const Denials& denials, bool with_remedies = false);
json::object node_json(const Node& node);
json::object approval_json(const Approval& approval);
json::object secret_json(const SecretView& secret);
// These leave out the host paths of mounts, and the values of injected headers.
json::array mounts_json(std::vector<HostMount> mounts);
json::object network_json(const Network& network);
json::object limits_json(const Limits& limits);
json::object finding_json(const Finding& finding);

template <class Item, class Shape>
json::array each_json(const std::vector<Item>& items, Shape shape) {
  json::array list;
  for (const Item& item : items) list.push_back(shape(item));
  return list;
}

}  // namespace carrel

#include "model/policy/ssh_agent_rules.h"

#include <algorithm>
#include <utility>

#include "lib/base/byte_reader.h"

namespace carrel {
namespace {

constexpr uint64_t kAgentSuccess = 6;
constexpr uint64_t kListIdentities = 11;
constexpr uint64_t kSignRequest = 13;
constexpr uint64_t kAgentExtension = 27;
constexpr uint64_t kLoginRequest = 50;

}  // namespace

SshAgentRules::Verdict SshAgentRules::judge(std::string_view request,
                                            std::span<const std::string> host_keys) {
  ByteReader reader(request);
  const uint64_t kind = reader.number(1);
  if (kind == kListIdentities && reader.rest().empty()) return Verdict::pass;
  if (kind == kAgentExtension && reader.counted(4) == "session-bind@openssh.com" &&
      !std::exchange(has_tried_binding_, true)) {
    host_key_ = reader.counted(4);
    session_ = reader.counted(4);
    reader.counted(4);
    const bool is_forwarded = reader.number(1) != 0;
    awaits_binding_ =
        reader.is_whole() && reader.rest().empty() && !is_forwarded && !session_.empty();
    return awaits_binding_ ? Verdict::pass : Verdict::refuse;
  }
  if (kind != kSignRequest) return Verdict::refuse;
  reader.counted(4);
  ByteReader data(reader.counted(4));
  const bool is_login = data.counted(4) == session_ && data.number(1) == kLoginRequest;
  return is_bound_ && is_login && std::ranges::count(host_keys, host_key_) > 0
             ? Verdict::pass
             : Verdict::refuse_signature;
}

void SshAgentRules::take_reply(std::string_view reply) {
  if (std::exchange(awaits_binding_, false))
    is_bound_ = reply.size() == 1 && ByteReader(reply).number(1) == kAgentSuccess;
}

}  // namespace carrel

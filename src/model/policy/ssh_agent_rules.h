#pragma once

#include <span>
#include <string>

namespace carrel {

// Decides which messages of one connection reach the user's ssh agent. OpenSSH 8.9 and later binds
// the connection to a session, with the server's signature, which the agent verifies. Only a login
// to that session is signed, so the signature is of no use at any other server.
class SshAgentRules {
 public:
  enum class Verdict : uint8_t { pass, refuse, refuse_signature };

  // `request` is without its length. `host_keys` are those of the allowed hosts, in SSH's own form.
  Verdict judge(std::string_view request, std::span<const std::string> host_keys);
  // Call this with the agent's reply to each request that has passed.
  void take_reply(std::string_view reply);

 private:
  bool has_tried_binding_ = false;
  bool awaits_binding_ = false;
  bool is_bound_ = false;
  std::string host_key_;
  std::string session_;
};

}  // namespace carrel

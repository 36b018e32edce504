#pragma once

#include <map>

#include "frontends/http/port_hosts.h"
#include "frontends/http/route.h"

namespace carrel::frontends::http {

// Makes and serves the host names of previews. A name holds a token's id, a hash of the
// conversation, and the token's signature over both and the port. So none is stored, every node can
// check one, and each ends with its token or its conversation.
class PreviewHosts {
 public:
  // Returns HOST[:PORT], or nothing if the server has no domain for it.
  Task<Result<std::optional<std::string>>> host_for(const Exchange* x, uint16_t port);

  static bool takes(const net::Head& head);
  Task<> serve(Exchange* x);

 private:
  Handled handle(Exchange* x);
  // Gives the exchange the name's authority, and its conversation as the id.
  Handled admit(Exchange* x, std::string name, uint16_t port);
  Task<Result<ConversationKey>> find_conversation(const Exchange* x, std::string hash);
  void remember(const Conversation& conversation);

  // A cache, keyed by the conversation's hash.
  std::map<std::string, ConversationKey> conversations_;
};

// Answers with the error in plain text, if a person will read it in a frame.
Handled show_error_in_frame(Exchange* x, Result<> outcome);

}  // namespace carrel::frontends::http

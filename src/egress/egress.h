#pragma once

#include "egress/carried.h"
#include "model/policy/boundary.h"
#include "protocol/notes.h"

namespace carrel {

// One sandbox's connections to the outside. This class enforces the sandbox's network rules: the
// sandbox has no route, and reaches only what is connected for it here.
class Egress : public std::enable_shared_from_this<Egress> {
 public:
  // Callbacks to the sandbox's owner. None is called after close().
  struct Hooks {
    std::function<void(const wire::DaemonNote&)> answer;
    std::function<void(uint32_t call, Denial)> denied;
    // Called for a connection that was allowed but failed.
    std::function<void(uint32_t call, const Address& place, const Error&)> failed;
    std::function<void(uint32_t call, std::string text)> remarked;
  };

  Egress(EgressContext& egress_context, ConversationKey key, Hooks hooks);
  Egress(const Egress&) = delete;
  Egress& operator=(const Egress&) = delete;
  ~Egress();

  // Switches to a new boundary, and cuts the open connections that it forbids or routes
  // differently.
  void adopt(std::shared_ptr<const Boundary> boundary);
  void dial(const wire::Dial& dial);
  void join(uint32_t id, Fd socket);
  void look_up(const wire::LookUp& asked);

  const ConversationKey& key() const { return key_; }
  // Adds what has passed since the last time to the conversation's counts.
  void store_counts();

  // Call this when the sandbox has ended. Data that its programs had sent still gets some time to
  // arrive.
  void close();
  void cut_all();
  void check_time();

 private:
  struct Connection;

  static Task<> serve(std::shared_ptr<Egress> self, std::shared_ptr<Connection> connection);
  // reach(), connect_to_any() and connect_through() return an errno value, or zero on success.
  Task<int> reach(Connection* connection);
  Task<int> connect_to_any(Connection* connection, std::vector<IpAddress> addresses, uint16_t port);
  Task<int> connect_through(Connection* connection, UpstreamProxy proxy);
  int report(const Connection& connection, const Error& error, int number) const;
  int deny_private(const Connection& connection, const IpAddress& address) const;
  Task<> carry(Connection* connection);
  static Task<> answer_look_up(std::shared_ptr<Egress> self, wire::LookUp asked);
  ConnectionCount& count_for(const Address& place);
  void count_bytes(Connection& connection);

  EgressContext& egress_context_;
  ConversationKey key_;
  Hooks hooks_;
  Http2Load http2_;
  size_t look_ups_ = 0;
  std::map<std::string, ConnectionCount> counts_;
  std::shared_ptr<const Boundary> boundary_ = std::make_shared<Boundary>();
  Lookups lookups_;
  std::map<uint32_t, std::shared_ptr<Connection>> connections_;
  bool closed_ = false;
  Clock::time_point drain_until_ = Clock::time_point::max();
};

}  // namespace carrel

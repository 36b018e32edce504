#pragma once

#include <map>

#include <netinet/in.h>
#include "lib/address/ip_address.h"
#include "lib/base/fd.h"
#include "protocol/notes.h"
#include "protocol/session.h"

namespace carrel::guest {

// The sandbox's name server. It answers each allowed name with a stand-in address, and asks the
// daemon for a few other kinds of record. It runs in the guest because addresses come from the
// allow list alone: a look-up costs no round trip, and each connection is known by its name. For
// other records the daemon gets a name and a type, so it never parses a DNS packet from a sandbox.
class Resolver {
 public:
  static Result<Fd> listen();
  static bool listens_at(const IpAddress& address, uint16_t port);

  Resolver(wire::Session& session, Fd socket) : session_(session), socket_(std::move(socket)) {}

  int socket() const { return socket_.get(); }
  void answer_one(std::span<const HostRule> allow);
  void conclude(wire::LookedUp answer);

  struct Asker {
    uint32_t call = 0;
    pid_t thread = 0;
  };
  // Records which call and thread own `socket`, so that a denied query can be attributed. Call this
  // before the query is sent.
  void expect_query(const Fd& socket, Asker asker);
  // Returns the name that a stand-in address was given for, or null for any other address.
  const std::string* name_at(const IpAddress& address) const;

 private:
  uint32_t stand_in_for(const std::string& name);
  void send(const std::string& reply, const sockaddr_in& asker) const;

  wire::Session& session_;
  Fd socket_;
  std::vector<std::string> names_;
  std::map<std::string, size_t> indexes_;
  size_t names_seen_ = 0;
  // Keyed by the query's source port, in network byte order.
  std::map<uint16_t, Asker> askers_;
  // The queries that wait for the daemon, by their ids.
  std::map<uint32_t, std::pair<std::string, sockaddr_in>> forwarded_;
  uint32_t last_id_ = 0;
};

}  // namespace carrel::guest

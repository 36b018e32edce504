#pragma once

#include "egress/egress_context.h"
#include "egress/relay.h"
#include "model/policy/boundary.h"

namespace carrel {

// What one sandbox has open in HTTP/2, each of which takes memory of the daemon's.
struct Http2Load {
  size_t connections = 0;
  size_t streams = 0;
  // The connections on which it was offered to the host, whether or not they have begun.
  size_t offers = 0;
};

// A connection that the daemon has made for a sandbox, with both of its ends joined.
struct Carried {
  EgressContext& context;
  const Ends& ends;
  Address place;
  // Those that the name led to.
  std::vector<IpAddress> addresses;
  // It stays on this machine or its private network.
  bool is_near = false;
  Http2Load& http2;
  // The boundary that is in force now.
  std::function<std::shared_ptr<const Boundary>()> boundary;
  std::function<void(Denial)> deny;
  std::function<void(const Error&)> report_failure;
  std::function<void(std::string)> remark;

  Loop& loop() const { return context.loop(); }
};

// The denial for a TLS hello or a request that names `named`.
Denial name_denial(const Carried& carried, const Address& named);

// Carries the connection until it ends. TLS and HTTP must name an allowed host. HTTP passes through
// the proxy, and so does that inside TLS to a host with rules or headers.
Task<> carry_checked(const Carried* carried);

// These two take a connection whose TLS, if any, has been ended.
Task<> proxy_http1(const Carried* carried);
Task<> proxy_http2(const Carried* carried);
// Answers the first request of HTTP/1 with an error, and reports that.
Task<> refuse_connection(const Carried* carried, int status, Error error);

}  // namespace carrel

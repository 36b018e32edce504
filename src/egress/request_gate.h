#pragma once

#include "egress/carried.h"
#include "egress/echo_filter.h"
#include "lib/net/proxy.h"

namespace carrel {

struct HttpRefusal {
  int status = 0;
  Error error;
};

// Applies the network's rules to each request of one connection, and adds the headers. It asks for
// the boundary each time, so a changed rule or secret holds at once.
class RequestGate {
 public:
  explicit RequestGate(const Carried& carried) : carried_(carried) {}

  // Changes `head` into what the host gets, and returns the filter for its response. A refusal has
  // been recorded already.
  using Admission = std::expected<std::unique_ptr<net::ResponseFilter>, HttpRefusal>;
  Task<Admission> admit(net::Head* head, bool has_body);

 private:
  using Verdict = std::expected<void, HttpRefusal>;

  std::unexpected<HttpRefusal> failure(int status, Error error) const;
  std::unexpected<HttpRefusal> denial(int status, Denial denied) const;
  Verdict check_names(const Network& network, net::Head& head) const;
  Verdict check_rules(const Boundary& boundary, const net::Head& head,
                      const std::string& path) const;
  void explain_refused_login(const Network& network) const;
  // Adds each secret that the host may know to `secrets`.
  Task<Verdict> add_header(const Injection* injection, net::Head* head, std::string path,
                           std::vector<std::string>* secrets);

  const Carried& carried_;
  // A connection's secrets stay masked when they are changed.
  std::vector<std::string> secrets_;
  std::shared_ptr<const Echoes> echoes_;
};

}  // namespace carrel

#pragma once

#include "egress/echo_filter.h"
#include "egress/egress_context.h"
#include "egress/relay.h"
#include "lib/net/http.h"

namespace carrel {

// Relays one connection to a host that gets headers. HTTP is read request by request, inside TLS
// too. Any other protocol passes as it is, and gets nothing.
class Injector {
 public:
  // `injections` is asked again for each request, so a change of rule or secret holds at once.
  Injector(EgressContext& egress_context, const Ends& ends, Address place, bool allows_plain_text,
           std::function<std::vector<Injection>()> injections)
      : egress_context_(egress_context),
        ends_(ends),
        place_(std::move(place)),
        allows_plain_text_(allows_plain_text),
        injections_(std::move(injections)) {}

  // Fails if it cut the connection short itself.
  Task<Result<>> run();

 private:
  Task<bool> inside_speaks_first();
  Task<Result<>> start_tls();
  Task<> pass_responses();
  Task<bool> await_more(EchoFilter* filter);
  Task<Result<>> pass_requests();
  Task<Result<>> pass_request_body(net::HttpReader* reader);
  Result<> check_request(const net::Head& head) const;
  Result<std::string> rewritten(const net::Head& head, bool is_last);
  Task<> refuse(int status, Error error);

  EgressContext& egress_context_;
  const Ends& ends_;
  Address place_;
  bool allows_plain_text_;
  bool has_tls_ = false;
  std::function<std::vector<Injection>()> injections_;
  // Those that this connection has carried.
  std::vector<std::string> secrets_;
  bool forwarded_ = false;
};

}  // namespace carrel

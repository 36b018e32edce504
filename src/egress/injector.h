#pragma once

#include "egress/echo_filter.h"
#include "egress/egress_context.h"
#include "egress/relay.h"
#include "lib/net/http.h"

namespace carrel {

// Relays one connection to a host that gets injected headers. HTTP is parsed request by request,
// also inside TLS. Any other protocol passes unchanged and gets no header.
class Injector {
 public:
  // `injections` is called for each request, so a changed rule or secret takes effect at once.
  Injector(EgressContext& egress_context, const Ends& ends, Address place, bool allows_plain_text,
           std::function<std::vector<Injection>()> injections)
      : egress_context_(egress_context),
        ends_(ends),
        place_(std::move(place)),
        allows_plain_text_(allows_plain_text),
        injections_(std::move(injections)) {}

  // Fails only if the injector itself cut the connection short.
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
  // The secrets that have been sent on this connection, to be masked in its responses.
  std::vector<std::string> secrets_;
  bool forwarded_ = false;
};

}  // namespace carrel

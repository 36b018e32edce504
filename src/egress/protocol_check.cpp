// Finds out what a connection carries, and checks the name in a TLS hello.
#include "egress/carried.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/policy/first_bytes.h"

namespace carrel {
namespace {

// How long a program may pause in its first line before that counts as another protocol.
constexpr auto kPatienceForFirstLine = std::chrono::seconds(1);
// Past this, a program that can speak HTTP/1.1 does, which leaves room for those that cannot.
constexpr size_t kMostHttp2Offers = 32;

class ProtocolCheck {
 public:
  explicit ProtocolCheck(const Carried& carried)
      : carried_(carried), inside_(*carried.ends.inside), outside_(*carried.ends.outside) {}

  Task<> run() {
    const AtExit leave([this] { carried_.http2.offers -= has_offered_http2_ ? 1 : 0; });
    Protocol protocol = co_await find_protocol();
    if (protocol == Protocol::tls) {
      const std::optional<ClientHello> hello = co_await read_hello();
      if (!hello || !check_name(hello->name)) co_return carried_.ends.cut();
      if (!reads_requests(carried_.boundary()->network, carried_.place))
        co_return co_await relay_both_ways(&carried_.loop(), &carried_.ends);
      const bool has_tls = co_await end_tls(&*hello);
      if (!has_tls) co_return;
      protocol = inside_.protocol() == "h2" ? Protocol::http2 : Protocol::http1;
      if (inside_.protocol().empty()) protocol = co_await find_protocol();
    }
    if (protocol == Protocol::http1) co_return co_await proxy_http1(&carried_);
    if (protocol == Protocol::http2) co_return co_await proxy_http2(&carried_);
    if (inside_.unread().empty() && outside_.unread().empty() && !takes_other_protocols())
      co_return carried_.ends.cut();
    if (protocol == Protocol::tls || !takes_other_protocols()) co_return refuse_other_protocol();
    if (protocol == Protocol::undecided) co_return co_await relay_unless_web();
    co_await relay_both_ways(&carried_.loop(), &carried_.ends);
  }

 private:
  // A header's host may have ssh or a database on a port that is not the header's own.
  bool takes_other_protocols() const {
    const std::shared_ptr<const Boundary> boundary = carried_.boundary();
    const uint16_t port = carried_.place.port;
    const auto is_for_this_port = [&](const Injection* each) {
      return each->host.allows_port(port);
    };
    return rules_for(boundary->network, carried_.place).empty() &&
           std::ranges::none_of(injections_for(boundary->network, carried_.place),
                                is_for_this_port);
  }

  void refuse_other_protocol() const {
    Denial denial = host_denial(*carried_.boundary(), carried_.place);
    denial.remedy =
        "it has rules or headers for HTTP, and this is another protocol; to allow that on another "
        "port, give their host its own, such as :443";
    carried_.deny(std::move(denial));
    carried_.ends.cut();
  }

  // Undecided means that the host has spoken first, or that the program has ended or is waiting.
  Task<Protocol> find_protocol() {
    net::Socket* host = &outside_;
    for (;;) {
      const std::string_view bytes = inside_.unread();
      const Protocol protocol = protocol_of(bytes);
      if (protocol != Protocol::undecided) co_return protocol;
      if (is_http2_greeting(outside_.unread())) host = nullptr;
      const bool may_give_up = takes_other_protocols();
      if ((host != nullptr && !host->unread().empty()) || (may_give_up && !is_usual_start(bytes)))
        co_return protocol;
      const size_t seen = bytes.size();
      const std::optional<Clock::time_point> deadline =
          may_give_up && seen > 0 ? std::optional(Clock::now() + kPatienceForFirstLine)
                                  : std::nullopt;
      const net::Socket* speaker =
          co_await net::first_with_input(&carried_.loop(), &inside_, host, deadline);
      if (speaker == nullptr || speaker->unread().size() == (speaker == &inside_ ? seen : 0))
        co_return protocol;
    }
  }

  Task<std::optional<ClientHello>> read_hello() {
    for (bool is_open = true; is_open; is_open = co_await inside_.fill()) {
      Result<std::optional<ClientHello>> hello = parse_client_hello(inside_.unread());
      if (!hello) carried_.report_failure(hello.error());
      if (!hello || *hello) co_return hello.value_or(std::nullopt);
    }
    co_return std::nullopt;
  }

  // Without a name, the server chooses one of the sites at its address.
  bool check_no_name() const {
    const std::shared_ptr<const Boundary> boundary = carried_.boundary();
    const Address& place = carried_.place;
    const auto is_allowed = [&](const IpAddress& each) {
      return allows(boundary->network.allow, {each.text(), place.port});
    };
    if (IpAddress::parse(place.host) || is_loopback(place.host) ||
        reads_requests(boundary->network, place) ||
        std::ranges::any_of(carried_.addresses, is_allowed))
      return true;
    Denial denial = host_denial(
        *boundary,
        {carried_.addresses.empty() ? "*" : carried_.addresses.front().text(), place.port});
    denial.remedy = concat("a TLS hello to ", place.text(),
                           " named no host, so any site at this address could answer; have the "
                           "program send the name (SNI), or, ",
                           denial.remedy);
    carried_.deny(std::move(denial));
    return false;
  }

  bool check_name(const std::string& given) {
    name_ = carried_.place.host;
    if (given.empty()) return check_no_name();
    const Result<HostRule> spelled = parse_host_rule(given);
    const bool is_name = spelled && !spelled->is_pattern() && trim(given) == given;
    const Address named{is_name ? spelled->host : printable(given.substr(0, 255)),
                        carried_.place.port};
    if (is_name && may_name(carried_.boundary()->network, carried_.place, named)) {
      name_ = named.host;
      return true;
    }
    carried_.deny(name_denial(carried_, named));
    return false;
  }

  // The host's handshake comes first, so that the program is offered only a protocol that it
  // speaks.
  Task<bool> end_tls(const ClientHello* hello) {
    std::vector<std::string> offered;
    std::ranges::copy_if(
        hello->protocols, std::back_inserter(offered),
        [](const std::string& each) { return each == "h2" || each == "http/1.1"; });
    if (offered.size() > 1 && carried_.http2.offers >= kMostHttp2Offers) offered = {"http/1.1"};
    if (std::ranges::count(offered, "h2") > 0) {
      ++carried_.http2.offers;
      has_offered_http2_ = true;
    }
    Certificates& certificates = carried_.context.certificates();
    const Result<> connected =
        co_await outside_.connect_tls(&certificates.client(), name_, offered);
    const Result<net::Tls> stand_in = certificates.server_for(name_);
    const std::string protocol = connected ? outside_.protocol() : "http/1.1";
    Result<> accepted = std::unexpected(stand_in ? Error() : stand_in.error());
    if (stand_in) accepted = co_await inside_.accept_tls(&*stand_in, protocol);
    if (connected && accepted) co_return true;
    if (connected) {
      carried_.report_failure({Code::io_error,
                               "the program's TLS handshake failed: " + accepted.error().message,
                               "it must trust the certificate in /run/carrel/ca.pem; one that was "
                               "running before its host got rules has to be started again"});
      inside_.close();
      co_return false;
    }
    const Error error{Code::io_error,
                      concat("TLS with ", carried_.place.text(),
                             " failed, so nothing was sent: ", connected.error().message),
                      "for a private authority, start the daemon with SSL_CERT_FILE"};
    co_await refuse_connection(&carried_, 502, error);
    co_return false;
  }

  // Passes bytes on at once, and cuts the connection if they turn out to begin TLS or HTTP after
  // all.
  Task<> pass_outwards_unless_web() {
    for (std::string opening;;) {
      const bool is_open = co_await inside_.fill_to(1);
      const Protocol protocol =
          is_open ? protocol_of(opening.append(inside_.unread())) : Protocol::other;
      if (protocol == Protocol::other) break;
      if (protocol != Protocol::undecided) {
        carried_.report_failure(
            {Code::protocol_error,
             "the program began TLS or HTTP too late for its host's name to be checked",
             "send the first line in one piece, before the host speaks"});
        co_return carried_.ends.cut();
      }
      const std::string_view bytes = inside_.unread();
      inside_.consume(bytes.size());
      co_await outside_.write(bytes);
    }
    co_await pass_on(&carried_.ends, &inside_, &outside_);
  }

  Task<> relay_unless_web() {
    const SideTask outwards(carried_.loop(), pass_outwards_unless_web());
    co_await pass_on(&carried_.ends, &outside_, &inside_);
    co_await outwards.join();
  }

  const Carried& carried_;
  net::Socket& inside_;
  net::Socket& outside_;
  std::string name_;
  bool has_offered_http2_ = false;
};

}  // namespace

Denial name_denial(const Carried& carried, const Address& named) {
  const std::shared_ptr<const Boundary> boundary = carried.boundary();
  Denial denial = host_denial(*boundary, named);
  denial.remedy =
      concat("it was named on a connection to ", carried.place.text(), "; ",
             allows(boundary->network.allow, named)
                 ? "one of the two has rules or headers, so connect to it by its own name"
                 : denial.remedy);
  return denial;
}

Task<> carry_checked(const Carried* carried) {
  ProtocolCheck check(*carried);
  co_await check.run();
}

}  // namespace carrel

#include "egress/egress_context.h"

#include <algorithm>

#include <resolv.h>
#include "egress/egress.h"
#include "lib/async/own_thread.h"
#include "lib/base/masking.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "lib/net/http.h"
#include "lib/net/tcp.h"
#include "model/policy/dns.h"

namespace carrel {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostFound = 256;

std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const auto value = environment_variable(name)) return *value;
  }
  return "";
}

Result<std::optional<UpstreamProxy>> parse_proxy(std::string_view text) {
  if (text.empty()) return std::nullopt;
  if (lower_case(text).starts_with("http://")) text.remove_prefix(7);
  UpstreamProxy proxy;
  const bool is_http = !text.contains("://");
  if (const size_t at = text.rfind('@'); at != std::string_view::npos) {
    const std::string login = net::percent_decode(text.substr(0, at), false).value_or("");
    proxy.password.emplace(std::string_view(login).substr(login.find(':') + 1));
    proxy.authorization = "Basic " + to_base64(login);
    text.remove_prefix(at + 1);
  }
  const auto url = parse_server_url(concat("http://", text));
  if (!is_http || !url)
    return fail(Code::io_error,
                "the daemon's proxy variable is not of the form http://[USER:PASSWORD@]HOST:PORT",
                "correct it, and run `carrel stop`");
  proxy.address = {url->host, url->port};
  return proxy;
}

}  // namespace

Task<Result<>> open_tunnel(net::Socket* socket, Address place, UpstreamProxy proxy) {
  net::Headers headers;
  headers.emplace_back("Host", place.text());
  if (!proxy.authorization.empty())
    headers.emplace_back("Proxy-Authorization", proxy.authorization);
  const std::string request =
      net::format_head(concat("CONNECT ", place.text(), " HTTP/1.1"), headers);
  co_await socket->write(request);
  net::HttpReader reader(*socket, net::HttpReader::Kind::response);
  const Result<> read = co_await reader.read_head();
  if (read && reader.head().status / 100 == 2) co_return Result<>();
  co_return fail(Code::io_error,
                 read ? concat("the upstream proxy answered CONNECT with ", reader.head().status)
                      : "the upstream proxy did not answer CONNECT",
                 "check the daemon's https_proxy, http_proxy and no_proxy");
}

EgressContext::EgressContext(Loop& loop, db::Executor& database, Secrets& secrets)
    : loop_(loop),
      secrets_(secrets),
      certificates_(loop, secrets),
      counts_(database),
      web_proxy_(
          parse_proxy(first_variable({"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"}))),
      proxy_(parse_proxy(first_variable({"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"}))),
      no_proxy_(first_variable({"no_proxy", "NO_PROXY"})) {}

Result<std::optional<UpstreamProxy>> EgressContext::proxy_for(const Address& place) const {
  if (bypasses_proxy(no_proxy_, place)) return std::nullopt;
  return place.port == kHttpPort ? web_proxy_ : proxy_;
}

bool EgressContext::is_own(const IpAddress& address) {
  if (Clock::now() >= own_until_) {
    own_ = net::own_addresses();
    own_until_ = Clock::now() + 10s;
  }
  return std::ranges::count(own_, address) > 0;
}

Task<Result<std::vector<ConnectionCount>>> EgressContext::counts_of(ConversationKey key) {
  for (Egress* each : users_) {
    if (each->key() == key) each->store_counts();
  }
  return counts_.list_counts(std::move(key));
}

void EgressContext::check_time() {
  for (Egress* each : users_) each->check_time();
}

void EgressContext::close() {
  for (Egress* each : users_) each->cut_all();
}

Task<std::string> Lookups::records_of(std::string name, uint16_t type) {
  const Mutex::Lock lock = co_await looking_up_.lock();
  if (closed_) co_return "";
  const auto job = [&] {
    struct __res_state resolver{};
    std::array<unsigned char, NS_PACKETSZ> query{};
    std::array<unsigned char, dns::kLargestReply> reply{};
    if (::res_ninit(&resolver) != 0) return std::string();
    int size = ::res_nmkquery(&resolver, ns_o_query, name.c_str(), ns_c_in, type, nullptr, 0,
                              nullptr, query.data(), query.size());
    if (size > 0) size = ::res_nsend(&resolver, query.data(), size, reply.data(), reply.size());
    ::res_nclose(&resolver);
    return std::string(reply.begin(),
                       reply.begin() + (size > 0 && size <= std::ssize(reply) ? size : 0));
  };
  co_return co_await on_own_thread(&loop_, job);
}

Task<Result<std::vector<IpAddress>>> Lookups::addresses_of(std::string host) {
  if (const auto address = IpAddress::parse(host)) co_return std::vector{*address};
  const auto is_known = [&] {
    return found_.contains(host) && Clock::now() < found_.at(host).until;
  };
  if (is_known()) co_return found_.at(host).addresses;
  const Mutex::Lock lock = co_await looking_up_.lock();
  if (closed_) co_return fail(Code::io_error, "the sandbox has ended");
  if (is_known()) co_return found_.at(host).addresses;
  const auto job = [&] { return net::look_up(host); };
  Result<std::vector<IpAddress>> addresses = co_await on_own_thread(&loop_, job);
  if (found_.size() >= kMostFound) found_.clear();
  found_.insert_or_assign(host, Found{addresses, Clock::now() + (addresses ? 10s : 1s)});
  co_return addresses;
}

}  // namespace carrel

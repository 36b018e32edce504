#include "egress/egress.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "lib/net/tcp.h"
#include "model/policy/allow_entries.h"
#include "model/policy/dns.h"

namespace carrel {
namespace {

constexpr size_t kMostConnections = 512;
constexpr auto kDrainTime = std::chrono::seconds(60);
constexpr auto kProxyPatience = std::chrono::seconds(30);
constexpr size_t kMostUnstoredCounts = 256;

std::optional<std::string> mapping_of(const Network& network, const std::string& host) {
  const auto found = network.hosts.find(host);
  return found != network.hosts.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace

struct Egress::Connection {
  uint32_t id = 0;
  uint32_t call = 0;
  Address place;
  Event changed;
  // The first permitted address that the system's resolver gave. Unset for a host in `hosts`.
  std::optional<IpAddress> resolved;
  // Every address that the connection may have been made to. Empty if only a proxy knows.
  std::vector<IpAddress> addresses;
  Ends ends;
  // True if the connection stays on this machine or its private network.
  bool is_near = false;
  bool joined = false;
  bool is_cut = false;
  uint64_t counted_sent = 0;
  uint64_t counted_received = 0;

  bool is_shut_by(const Network& network) const {
    const auto is_it = [&](const IpAddress& each) { return is_shut(network, place, each); };
    return addresses.empty() ? is_shut(network, place, std::nullopt)
                             : std::ranges::any_of(addresses, is_it);
  }
  void cut() {
    is_cut = true;
    ends.cut();
  }
};

Egress::Egress(EgressContext& egress_context, ConversationKey key, Hooks hooks)
    : egress_context_(egress_context),
      key_(std::move(key)),
      hooks_(std::move(hooks)),
      lookups_(egress_context.loop()) {
  egress_context_.users().insert(this);
}

Egress::~Egress() { egress_context_.users().erase(this); }

void Egress::adopt(std::shared_ptr<const Boundary> boundary) {
  const Network& before = boundary_->network;
  const Network& now = boundary->network;
  for (const auto& [id, connection] : connections_) {
    const Address& place = connection->place;
    if (!allows(now.allow, place) || connection->is_shut_by(now) ||
        (connection->resolved && !may_connect(now, place, *connection->resolved,
                                              egress_context_.is_own(*connection->resolved)))) {
      if (!connection->is_cut) hooks_.denied(connection->call, host_denial(*boundary, place));
      connection->cut();
    } else if (mapping_of(now, place.host) != mapping_of(before, place.host) ||
               reads_requests(now, place) != reads_requests(before, place) ||
               rules_for(now, place).empty() != rules_for(before, place).empty()) {
      connection->cut();
    }
  }
  boundary_ = std::move(boundary);
}

void Egress::dial(const wire::Dial& dial) {
  const auto connection = std::make_shared<Connection>(
      dial.id, dial.call, Address{dial.host, dial.port}, Event(egress_context_.loop()));
  // The guest is not trusted to spell a name as the rules do.
  const auto spelled = parse_host_rule(connection->place.text());
  int error = 0;
  if (!spelled || spelled->host != dial.host || spelled->is_pattern() ||
      !allows(boundary_->network.allow, connection->place)) {
    hooks_.denied(dial.call, host_denial(*boundary_, connection->place));
    error = ENETUNREACH;
  } else if (connections_.size() >= kMostConnections ||
             !connections_.emplace(dial.id, connection).second) {
    error = report(
        *connection,
        {Code::at_capacity,
         concat("the sandbox has ", kMostConnections, " connections open already"), "close some"},
        EADDRNOTAVAIL);
  }
  if (error != 0) return hooks_.answer(wire::Dialled{dial.id, static_cast<uint8_t>(error)});
  egress_context_.loop().spawn(serve(shared_from_this(), connection));
}

void Egress::join(uint32_t id, Fd socket) {
  const auto found = connections_.find(id);
  const bool is_awaited =
      found != connections_.end() && !std::exchange(found->second->joined, true);
  // Accepts only a stream socket, since reading any other kind of descriptor could block the loop.
  int type = 0;
  socklen_t size = sizeof type;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM) {
    net::tune_connection(socket);
    const auto inside = std::make_shared<net::Socket>(egress_context_.loop(), std::move(socket));
    if (!is_awaited || found->second->is_cut) inside->abort();
    if (is_awaited) found->second->ends.inside = inside;
  } else if (is_awaited) {
    found->second->cut();
  }
  if (is_awaited) found->second->changed.notify();
}

Task<> Egress::serve(std::shared_ptr<Egress> self, std::shared_ptr<Connection> connection) {
  const AtExit forget([&] { self->connections_.erase(connection->id); });
  int error = co_await self->reach(connection.get());
  if (connection->is_cut && error == 0) error = ECONNRESET;
  if (!self->closed_)
    self->hooks_.answer(wire::Dialled{connection->id, static_cast<uint8_t>(error)});
  ++(error == 0 ? self->count_for(connection->place).connections
                : self->count_for(connection->place).failed);
  while (!connection->joined && !self->closed_) co_await connection->changed.wait();
  if (error != 0) connection->cut();
  if (!connection->is_cut) co_await self->carry(connection.get());
  self->count_bytes(*connection);
  if (self->closed_ || self->counts_.size() >= kMostUnstoredCounts) self->store_counts();
}

Task<> Egress::carry(Connection* connection) {
  const Carried carried{
      .context = egress_context_,
      .ends = connection->ends,
      .place = connection->place,
      .addresses = connection->addresses,
      .is_near = connection->is_near,
      .http2 = http2_,
      .boundary = [this] { return boundary_; },
      .deny =
          [this, connection](Denial denial) {
            if (!closed_) hooks_.denied(connection->call, std::move(denial));
          },
      .report_failure = [this, connection](const Error& error) { report(*connection, error, 0); },
      .remark =
          [this, connection](std::string text) {
            if (!closed_) hooks_.remarked(connection->call, std::move(text));
          }};
  co_await carry_checked(&carried);
}

void Egress::look_up(const wire::LookUp& asked) {
  const std::string_view host = dns::host_of(asked.name);
  const auto spelled = parse_host_rule(asked.name);
  if (!spelled || spelled->host != asked.name || spelled->is_pattern() ||
      !dns::is_forwarded(asked.type) || !allows_lookup(boundary_->network.allow, host) ||
      look_ups_ >= wire::LookUp::kMostAtOnce)
    return hooks_.answer(wire::LookedUp{asked.id});
  egress_context_.loop().spawn(answer_look_up(shared_from_this(), asked));
}

Task<> Egress::answer_look_up(std::shared_ptr<Egress> self, wire::LookUp asked) {
  ++self->look_ups_;
  ++self->count_for({asked.name, 0}).connections;
  if (self->counts_.size() >= kMostUnstoredCounts) self->store_counts();
  std::string reply = co_await self->lookups_.records_of(asked.name, asked.type);
  --self->look_ups_;
  if (!self->closed_) self->hooks_.answer(wire::LookedUp{asked.id, std::move(reply)});
}

// A port of zero stands for a look-up.
ConnectionCount& Egress::count_for(const Address& place) {
  const std::string target = masked_data(HostRule{place.host, place.port}.text());
  ConnectionCount& count = counts_[target];
  if (count.target.empty())
    count = {target, masked_data(place.port == 0 ? std::string(dns::host_of(place.host))
                                                 : entry_for(boundary_->network, place))};
  count.last_ms = unix_milliseconds();
  return count;
}

void Egress::count_bytes(Connection& connection) {
  const net::Socket* socket = connection.ends.outside.get();
  if (socket == nullptr || (socket->bytes_sent() == connection.counted_sent &&
                            socket->bytes_received() == connection.counted_received))
    return;
  ConnectionCount& count = count_for(connection.place);
  count.sent_bytes += static_cast<int64_t>(
      socket->bytes_sent() - std::exchange(connection.counted_sent, socket->bytes_sent()));
  count.received_bytes +=
      static_cast<int64_t>(socket->bytes_received() -
                           std::exchange(connection.counted_received, socket->bytes_received()));
}

void Egress::store_counts() {
  for (const auto& [id, connection] : connections_) count_bytes(*connection);
  std::vector<ConnectionCount> counts;
  for (auto& [target, count] : std::exchange(counts_, {})) counts.push_back(std::move(count));
  if (!counts.empty() && !key_.id.empty())
    egress_context_.counts().add_counts(key_, std::move(counts));
}

int Egress::report(const Connection& connection, const Error& error, int number) const {
  if (!closed_ && !connection.is_cut) hooks_.failed(connection.call, connection.place, error);
  return number;
}

int Egress::deny_private(const Connection& connection, const IpAddress& address) const {
  Denial denial = host_denial(*boundary_, connection.place);
  denial.remedy =
      !boundary_->conversation.empty()
          ? "it leads to a private address; to allow that: " +
                allow_command(boundary_->conversation,
                              Address{address.text(), connection.place.port}.text())
          : concat("it leads to a private address; to allow that, add to [network]: hosts = { ",
                   json_string(connection.place.host), " = ", json_string(address.text()), " }");
  if (!closed_) hooks_.denied(connection.call, std::move(denial));
  return ENETUNREACH;
}

Task<int> Egress::reach(Connection* connection) {
  const Address& place = connection->place;
  const auto mapped = mapping_of(boundary_->network, place.host);
  const auto found = co_await lookups_.addresses_of(mapped.value_or(place.host));
  std::vector<IpAddress> addresses = found.value_or(std::vector<IpAddress>());
  if (!mapped)
    std::erase_if(addresses, [&](const IpAddress& each) {
      return !may_connect(boundary_->network, place, each, egress_context_.is_own(each));
    });
  if (found && addresses.empty()) co_return deny_private(*connection, found->front());
  if (!mapped && found) connection->resolved = addresses.front();
  connection->addresses = addresses;
  if (connection->is_shut_by(boundary_->network)) {
    if (!closed_) hooks_.denied(connection->call, host_denial(*boundary_, place));
    co_return ENETUNREACH;
  }

  // A mapped or private host is reached directly, and any other through the proxy if there is one.
  // A failed look-up also goes to the proxy, since a machine behind one may be unable to resolve
  // names.
  if (!mapped && std::ranges::all_of(addresses, &IpAddress::is_public)) {
    const auto proxy = egress_context_.proxy_for(place);
    if (!proxy) co_return report(*connection, proxy.error(), EHOSTUNREACH);
    if (*proxy) co_return co_await connect_through(connection, **proxy);
  }
  if (!found) co_return report(*connection, found.error(), EHOSTUNREACH);
  co_return co_await connect_to_any(connection, addresses, place.port);
}

Task<int> Egress::connect_to_any(Connection* connection, std::vector<IpAddress> addresses,
                                 uint16_t port) {
  int error = ECONNRESET;
  for (const IpAddress& address : addresses) {
    if (connection->is_cut) break;
    // An address that does not answer must leave time to try the next.
    Fd started = net::start_connecting(address, port, &address == &addresses.back() ? 4 : 1);
    error = errno;
    if (!started) continue;
    const auto socket = connection->ends.outside =
        std::make_shared<net::Socket>(egress_context_.loop(), std::move(started));
    error = co_await socket->connected();
    connection->is_near = !address.is_public();
    if (error == 0) co_return 0;
  }
  const std::string_view whom = port == connection->place.port ? "it" : "the upstream proxy";
  co_return report(
      *connection,
      {Code::io_error, concat("cannot connect to ", whom, ": ", ::strerrordesc_np(error)), ""},
      error);
}

Task<int> Egress::connect_through(Connection* connection, UpstreamProxy proxy) {
  const auto addresses = co_await lookups_.addresses_of(proxy.address.host);
  if (!addresses) co_return report(*connection, addresses.error(), EHOSTUNREACH);
  const int error = co_await connect_to_any(connection, *addresses, proxy.address.port);
  if (error != 0) co_return EHOSTUNREACH;
  connection->is_near = false;
  net::Socket* socket = connection->ends.outside.get();
  socket->limit_waits(std::nullopt, Clock::now() + kProxyPatience);
  const Result<> opened = co_await open_tunnel(socket, connection->place, proxy);
  socket->limit_waits(std::nullopt, std::nullopt);
  co_return opened ? 0 : report(*connection, opened.error(), ECONNREFUSED);
}

void Egress::check_time() {
  store_counts();
  if (Clock::now() >= drain_until_) cut_all();
  for (const auto& [id, connection] : connections_) {
    for (const auto& end : {connection->ends.inside, connection->ends.outside}) {
      if (end) end->check_time(Clock::now());
    }
    // Ends a connection that the program has closed but the host never closes. Keep-alive probes
    // detect that case.
    if (connection->ends.inside && connection->ends.inside->is_dead()) connection->cut();
  }
}

void Egress::cut_all() {
  close();
  for (const auto& [id, connection] : connections_) connection->cut();
}

void Egress::close() {
  if (std::exchange(closed_, true)) return;
  drain_until_ = Clock::now() + kDrainTime;
  lookups_.close();
  store_counts();
  for (const auto& [id, connection] : connections_) {
    if (!connection->joined) connection->cut();
    connection->changed.notify();
  }
}

}  // namespace carrel

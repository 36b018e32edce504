#include "programs/guest/resolver.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/policy/dns.h"
#include "protocol/codec.h"

namespace carrel::guest {
namespace {

// 127.0.0.53, which /etc/resolv.conf names.
constexpr uint32_t kResolverAddress = 0x7F000035;
constexpr uint16_t kResolverPort = 53;
// Stand-in addresses come from 28.18.0.0/18, which is public and serves nothing. Programs that
// guard against requests to private networks refuse every reserved range.
constexpr uint32_t kFirstStandIn = 0x1C120001;
constexpr size_t kMostNames = 16384;
constexpr size_t kMostAskers = 1024;

std::string command_line_start(pid_t thread) {
  std::array<char, 256> bytes;
  const Fd file = open_path(concat("/proc/", thread, "/cmdline"), O_RDONLY).value_or(Fd());
  std::string line(bytes.data(),
                   std::max<ssize_t>(::read(file.get(), bytes.data(), bytes.size()), 0));
  std::ranges::replace(line, '\0', ' ');
  return line;
}

}  // namespace

Result<Fd> Resolver::listen() {
  Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) return fail_errno("start the resolver");
  // SO_REUSEADDR lets a name server in the sandbox still bind port 53 on the wildcard address.
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in address{AF_INET, htons(kResolverPort), {htonl(kResolverAddress)}};
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return fail_errno("start the resolver");
  return socket;
}

bool Resolver::listens_at(const IpAddress& address, uint16_t port) {
  return port == kResolverPort && address == IpAddress::from_v4(kResolverAddress);
}

void Resolver::expect_query(const Fd& socket, Asker asker) {
  sockaddr_in own{AF_INET};
  socklen_t size = sizeof own;
  // Binding gives the socket a source port. It fails if the socket already has one, which is fine.
  std::ignore = ::bind(socket.get(), reinterpret_cast<sockaddr*>(&own), size);
  if (::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&own), &size) != 0) return;
  if (askers_.size() == kMostAskers) askers_.clear();
  askers_[own.sin_port] = asker;
}

uint32_t Resolver::stand_in_for(const std::string& name) {
  const auto [entry, is_new] = indexes_.emplace(name, names_seen_ % kMostNames);
  if (is_new && names_seen_++ < kMostNames) {
    names_.push_back(name);
  } else if (is_new) {
    indexes_.erase(std::exchange(names_[entry->second], name));
  }
  return kFirstStandIn + static_cast<uint32_t>(entry->second);
}

const std::string* Resolver::name_at(const IpAddress& address) const {
  const uint32_t index = address.v4() - kFirstStandIn;
  return address.is_v4() && index < names_.size() ? &names_[index] : nullptr;
}

void Resolver::answer_one(std::span<const HostRule> allow) {
  std::array<char, 1500> packet;
  sockaddr_in asker{};
  socklen_t size = sizeof asker;
  const ssize_t count = ::recvfrom(socket_.get(), packet.data(), packet.size(), 0,
                                   reinterpret_cast<sockaddr*>(&asker), &size);
  const auto question =
      dns::parse_question({packet.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))});
  if (!question) return;
  const std::string& name = question->name;
  const bool is_local = name == "localhost" || name.ends_with(".localhost");
  std::string reply = dns::no_records(*question);
  if (!is_local && dns::is_forwarded(question->type) && allows_lookup(allow, dns::host_of(name))) {
    // The asker repeats a query that gets no reply.
    if (forwarded_.size() >= wire::LookUp::kMostAtOnce) return;
    forwarded_[++last_id_] = {std::string(question->asked), asker};
    return session_.note(
        wire::encode(wire::GuestNote(wire::LookUp{last_id_, name, question->type})));
  }
  if (is_local || allows_lookup(allow, name)) {
    if (question->type == dns::kTypeA)
      reply = dns::address_reply(*question, is_local ? INADDR_LOOPBACK : stand_in_for(name));
  } else {
    reply = dns::no_such_name(*question);
    // Programs make other queries, such as reverse look-ups, in passing, and carry on when they
    // fail.
    if (question->type == dns::kTypeA || question->type == dns::kTypeAaaa ||
        dns::is_forwarded(question->type)) {
      const auto known = askers_.find(asker.sin_port);
      const Asker from = known != askers_.end() ? known->second : Asker();
      const wire::HostDenied denied{.call = from.call,
                                    .host = std::string(dns::host_of(name)),
                                    .program = command_line_start(from.thread)};
      session_.note(wire::encode(wire::GuestNote(denied)));
    }
  }
  send(reply, asker);
}

void Resolver::conclude(wire::LookedUp answer) {
  const auto entry = forwarded_.extract(answer.id);
  if (const auto question = entry ? dns::parse_question(entry.mapped().first) : std::nullopt)
    send(dns::forwarded_reply(*question, std::move(answer.reply)), entry.mapped().second);
}

void Resolver::send(const std::string& reply, const sockaddr_in& asker) const {
  ::sendto(socket_.get(), reply.data(), reply.size(), 0, reinterpret_cast<const sockaddr*>(&asker),
           sizeof asker);
}

}  // namespace carrel::guest

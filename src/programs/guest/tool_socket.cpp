#include "programs/guest/tool_socket.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <set>
#include "lib/address/loopback.h"
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/environment/client_settings.h"
#include "programs/guest/bare.h"
#include "programs/guest/processes.h"
#include "protocol/codec.h"
#include "protocol/launcher_calls.h"
#include "protocol/notes.h"

namespace carrel::guest {

namespace {

constexpr size_t kMostOrigins = 4096;

}  // namespace

Result<Fd> open_tool_socket(wire::ShimKind kind, bool to_listen) {
  return open_guest_socket(wire::shim_socket(kind), to_listen);
}

// The socket normally has an abstract name, which belongs to the sandbox's network namespace and
// which no workload can remove. A rented machine may share its network namespace with others, so
// there the socket is a file in a folder that root owns.
Result<Fd> open_guest_socket(std::string_view name, bool to_listen) {
  const bool is_file = is_bare() || name.starts_with('/');
  const std::string path = is_file ? resolve_against(concat(wire::kRentedFolder, "/sockets"), name)
                                   : concat(std::string(1, '\0'), name);
  if (is_file && to_listen) ::unlink(path.c_str());
  // A chmod afterwards would follow a link that a workload had put there.
  const AtExit restore_mask([mask = ::umask(0)] { ::umask(mask); });
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(&address.sun_path[0], path.size());
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size());
  const auto* place = reinterpret_cast<const sockaddr*>(&address);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (to_listen ? SOCK_NONBLOCK : 0), 0));
  if (socket &&
      (to_listen ? ::bind(socket.get(), place, size) == 0 && ::listen(socket.get(), SOMAXCONN) == 0
                 : ::connect(socket.get(), place, size) == 0))
    return socket;
  return fail_errno("open the way to the tools");
}

Result<ToolSocket::Sockets> ToolSocket::open_sockets() {
  Sockets sockets;
  CARREL_TRY(sockets.listeners[0], open_tool_socket(wire::ShimKind::mcp, true));
  CARREL_TRY(sockets.listeners[1], open_tool_socket(wire::ShimKind::command, true));
  CARREL_TRY(sockets.origin_socket, make_socket_pair(SOCK_SEQPACKET));
  return sockets;
}

Result<uint16_t> ToolSocket::open_model_port() {
  Fd& listener = sockets_.listeners.at(std::to_underlying(wire::ShimKind::model));
  if (!listener) listener = listen_on_loopback({.sends_at_once = true});
  if (!listener) return fail_errno("open the way to the model");
  return ntohs(local_address_of(listener).sin_port);
}

void ToolSocket::open_ssh_agent_socket() {
  Fd& listener = sockets_.listeners.at(std::to_underlying(wire::ShimKind::ssh_agent));
  if (!listener) listener = open_guest_socket(kSshAgentSocket, true).value_or(Fd());
}

void ToolSocket::register_origin(uint32_t call, const wire::Execute& execution) const {
  const Origin origin{own_mark(), call, execution.caller, execution.command.may_sudo};
  write_fully(sockets_.origin_socket.theirs.get(), wire::encode(origin));
}

ToolSocket::Origin ToolSocket::origin_of(uint64_t mark) {
  read_origins();
  const auto found = origins_.find(mark);
  return found != origins_.end() ? found->second : Origin();
}

void ToolSocket::read_origins() {
  // The kernel reuses a mark's number once no process has it, and the new entry then replaces the
  // old one. Pruning is needed only on a machine where other programs take the freed numbers.
  if (origins_.size() >= kMostOrigins) {
    std::set<uint64_t> alive;
    for (const pid_t process : list_workloads()) alive.insert(open_mark(process).id);
    std::erase_if(origins_, [&](const auto& each) { return !alive.contains(each.first); });
  }
  std::array<char, sizeof(Origin)> entry{};
  for (ssize_t size = 0; (size = ::recv(sockets_.origin_socket.ours.get(), entry.data(),
                                        entry.size(), MSG_DONTWAIT)) > 0;) {
    const auto origin = wire::decode<Origin>({entry.data(), static_cast<size_t>(size)});
    if (origin && origin->mark != 0) origins_[origin->mark] = *origin;
  }
}

void ToolSocket::accept_connection(wire::ShimKind kind) {
  Fd socket(::accept4(sockets_.listeners.at(std::to_underlying(kind)).get(), nullptr, nullptr,
                      SOCK_CLOEXEC | SOCK_NONBLOCK));
  ucred peer{};
  socklen_t size = sizeof peer;
  if (!socket || ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
  const Origin origin = origin_of(open_mark(peer.pid).id);
  connections_.push_back({{.socket = std::move(socket)}, ++last_id_});
  session_.note(
      wire::encode(wire::GuestNote(wire::ShimWaiting{last_id_, kind, origin.call, origin.caller})));
}

void ToolSocket::accept(uint32_t channel, const wire::AcceptShim& call) {
  const auto connection = std::ranges::find(connections_, call.id, &Connection::id);
  if (connection != connections_.end()) connection->channel = channel;
}

bool ToolSocket::receive(const wire::Frame& frame) {
  const auto connection = std::ranges::find(connections_, frame.channel, &Connection::channel);
  if (connection == connections_.end()) return false;
  connection->receive(frame);
  if (frame.kind == wire::Kind::close) connections_.erase(connection);
  return true;
}

void ToolSocket::watch(Watches& watches) const {
  for (const Fd& listener : sockets_.listeners) {
    if (listener && connections_.size() < wire::kMostShims) watches.add(listener.get(), POLLIN);
  }
  for (const Connection& connection : connections_) {
    if (connection.channel != 0)
      watches.add(connection.socket.get(), connection.wanted_events(session_));
  }
}

void ToolSocket::relay(Connection& connection, int events) {
  const bool is_written = connection.write_to_program(session_);
  const bool is_read = (events & POLLIN) == 0 || connection.read_from_program(session_);
  if (!is_written || !is_read || (events & (POLLHUP | POLLERR)) != 0 ||
      connection.has_delivered_all()) {
    connection.socket.reset();
    session_.send({.kind = wire::Kind::result, .channel = connection.channel});
  }
}

void ToolSocket::advance(const Watches& watches) {
  for (Connection& connection : connections_) {
    if (connection.channel != 0 && connection.socket)
      relay(connection, watches.events(connection.socket.get()));
  }
  for (const wire::ShimKind kind : {wire::ShimKind::mcp, wire::ShimKind::command,
                                    wire::ShimKind::model, wire::ShimKind::ssh_agent}) {
    const Fd& listener = sockets_.listeners.at(std::to_underlying(kind));
    if (listener && connections_.size() < wire::kMostShims && watches.ready(listener.get()))
      accept_connection(kind);
  }
}

}  // namespace carrel::guest

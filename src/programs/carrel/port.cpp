#include "programs/carrel/port.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/prctl.h>

#include <csignal>
#include <deque>

#include "lib/address/address.h"
#include "lib/address/loopback.h"
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/conversation/conversation.h"

namespace carrel::cli {
namespace {

struct PeerSocket {
  uid_t owner = 0;
  // Its program has closed it, and the kernel still has data or the end of the stream to deliver.
  bool is_closed = false;
};

// Asks the kernel about the other end of a connection over loopback. Returns nullopt if that end is
// closed and has nothing left to deliver: the kernel then forgets its owner.
Result<std::optional<PeerSocket>> find_peer_socket(const Fd& connection) {
  std::array<sockaddr_in, 2> ends{};
  auto& [theirs, ours] = ends;
  socklen_t size = sizeof theirs;
  const Fd kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!kernel ||
      ::getpeername(connection.get(), reinterpret_cast<sockaddr*>(&theirs), &size) != 0 ||
      ::getsockname(connection.get(), reinterpret_cast<sockaddr*>(&ours), &size) != 0)
    return fail_errno("find out who has connected");
  const struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{.nlmsg_len = sizeof request,
             .nlmsg_type = SOCK_DIAG_BY_FAMILY,
             .nlmsg_flags = NLM_F_REQUEST},
            {.sdiag_family = AF_INET,
             .sdiag_protocol = IPPROTO_TCP,
             .idiag_states = ~0U,
             .id = {theirs.sin_port,
                    ours.sin_port,
                    {theirs.sin_addr.s_addr},
                    {ours.sin_addr.s_addr},
                    0,
                    {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  if (::send(kernel.get(), &request, sizeof request, 0) <= 0 ||
      ::recv(kernel.get(), &answer, sizeof answer, 0) <= 0 ||
      answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
      answer.body.id.idiag_dport != ours.sin_port)
    return std::nullopt;
  const bool is_closed = answer.body.idiag_inode == 0;
  if (is_closed && answer.body.idiag_state != TCP_FIN_WAIT1) return std::nullopt;
  return PeerSocket{answer.body.idiag_uid, is_closed};
}

// Older kernels show every closed socket as root's. This tries one that is not.
bool kernel_keeps_owners_of_closed_sockets() {
  uint16_t port = 0;
  const Result<Fd> listener = listen_locally(port);
  Fd client(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  const uid_t owner = std::max<uid_t>(::geteuid(), 1);
  if (!listener || client.get() < 0 || ::fchown(client.get(), owner, -1) != 0 ||
      ::connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return false;
  const Fd connection(::accept4(listener->get(), nullptr, nullptr, SOCK_CLOEXEC));
  client.reset();
  const auto peer = find_peer_socket(connection).value_or(std::nullopt);
  return peer && peer->is_closed && peer->owner == owner;
}

Result<> require_own_user(const Fd& connection) {
  CARREL_TRY(const std::optional<PeerSocket> peer, find_peer_socket(connection));
  const bool is_known =
      peer && (!peer->is_closed || peer->owner != 0 || kernel_keeps_owners_of_closed_sockets());
  if (!is_known) {
    return fail(Code::forbidden,
                "dropped a connection that was closed before the kernel could tell its user",
                "have the client wait for the server to close, or give --all-users");
  }
  if (peer->owner == ::geteuid() || peer->owner == 0) return {};
  return fail(Code::forbidden, concat("refused a connection from the user ", peer->owner),
              "to let every user of this machine connect, give --all-users");
}

// Adds the connections that are waiting and allowed to `admitted`, and waits for one if that is
// empty. A closed socket keeps its owner for only about 40 ms, so all are looked at before the next
// is served.
Result<> admit_connections(const Fd& listener, bool is_for_all, std::deque<Fd>& admitted) {
  constexpr size_t kMostAdmitted = 512;
  while (admitted.size() < kMostAdmitted) {
    Fd connection(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (connection) {
      const Result<> allowed = is_for_all ? Result<>() : require_own_user(connection);
      if (allowed) admitted.push_back(std::move(connection));
      if (!allowed) write_fully(STDERR_FILENO, error_lines(allowed.error()));
      continue;
    }
    if (!admitted.empty()) break;
    if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
      return fail_errno("take a connection");
    pollfd waiting{listener.get(), POLLIN, 0};
    ::poll(&waiting, 1, -1);
  }
  return {};
}

[[noreturn]] void serve_connection(const Fd& connection, const wire::PortCall& call, pid_t parent) {
  if (::prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || ::getppid() != parent ||
      !arrange_descriptors(std::array{connection.get(), connection.get(), STDERR_FILENO})) {
    ::_exit(1);
  }
  const Result<int> status = call_daemon({call}, {.send_input = true, .skip_first_byte = true})();
  if (!status) write_fully(STDERR_FILENO, error_lines(status.error()));
  ::shutdown(STDOUT_FILENO, SHUT_WR);
  ::_exit(0);
}

Result<int> forward(const wire::PortCall& call, uint16_t local, bool json, bool is_for_all) {
  // The sandbox stays awake for as long as this call is open.
  CARREL_TRY(Call forwarding, Call::open({wire::PortCall{call.conversation, 0}}));
  CARREL_CHECK(forwarding.next());
  CARREL_TRY(const Fd listener, listen_locally(local));
  CARREL_CHECK(print(
      json ? concat(R"({"host":"127.0.0.1","local_port":)", local, R"(,"port":)", call.port, "}\n")
           : concat("listening on 127.0.0.1:", local, "\n")));
  // Ignoring SIGCHLD makes the kernel reap the children.
  std::signal(SIGCHLD, SIG_IGN);
  const pid_t self = ::getpid();
  for (std::deque<Fd> admitted;; admitted.pop_front()) {
    CARREL_CHECK(admit_connections(listener, is_for_all, admitted));
    const pid_t child = ::fork();
    if (child == 0) serve_connection(admitted.front(), call, self);
    if (child < 0) return fail_errno("take a connection");
  }
}

}  // namespace

Result<Fd> listen_locally(uint16_t& port) {
  Fd listener = listen_on_loopback({.port = port, .reuses_address = true, .sends_at_once = true});
  if (!listener) {
    return fail(Code::invalid_request,
                fail_errno(concat("listen on 127.0.0.1:", port)).error().message,
                "choose another local port with LOCAL:PORT; 0 picks a free one");
  }
  port = ntohs(local_address_of(listener).sin_port);
  return listener;
}

Result<Job> prepare_port(const Options& options) {
  if (options.operands.size() != (options.conversation ? 1U : 2U)) {
    return fail(Code::invalid_request, "port needs a conversation and a port",
                "for example: carrel port demo 8000");
  }
  wire::PortCall call{options.conversation.value_or(options.operands.front())};
  CARREL_CHECK(ConversationId::parse(call.conversation));
  const std::string& ports = options.operands.back();
  const std::string first = ports.substr(0, ports.find(':'));
  CARREL_TRY(call.port, parse_port(ports.substr(ports.find(':') + 1)));
  CARREL_TRY(const uint16_t local, first == "0" ? 0 : parse_port(first));
  return [call, local, json = options.json, is_for_all = options.all_users] {
    return forward(call, local, json, is_for_all);
  };
}

}  // namespace carrel::cli

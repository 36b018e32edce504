#include "programs/carrel/port.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>

#include <csignal>

#include "lib/address/address.h"
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/conversation/conversation.h"

namespace carrel::cli {
namespace {

// Listens on loopback only, because whoever can connect reaches the sandbox without a token. Sets
// `port` to the port that was bound.
Result<Fd> listen_locally(uint16_t& port) {
  Fd listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!listener) return fail_errno("make a socket");
  const int on = 1;
  ::setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(listener.get(), generic, size) != 0 || ::listen(listener.get(), SOMAXCONN) != 0 ||
      ::getsockname(listener.get(), generic, &size) != 0) {
    return fail(Code::invalid_request,
                fail_errno(concat("listen on 127.0.0.1:", port)).error().message,
                "choose another local port with LOCAL:PORT; 0 picks a free one");
  }
  port = ntohs(address.sin_port);
  return listener;
}

// Asks the kernel who owns the other end of a connection over loopback.
Result<> require_own_user(const Fd& connection) {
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
  // A socket that its program has closed has no inode, and shows as root's.
  const bool is_known = ::send(kernel.get(), &request, sizeof request, 0) > 0 &&
                        ::recv(kernel.get(), &answer, sizeof answer, 0) > 0 &&
                        answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                        answer.body.id.idiag_dport == ours.sin_port && answer.body.idiag_inode != 0;
  if (is_known && (answer.body.idiag_uid == ::geteuid() || answer.body.idiag_uid == 0)) return {};
  return fail(Code::forbidden,
              is_known
                  ? concat("refused a connection from the user ", answer.body.idiag_uid)
                  : "dropped a connection whose user cannot be told, as when it is closed already",
              "to let every user of this machine connect, give --all-users");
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
  CARREL_CHECK(call_daemon({wire::PortCall{call.conversation, 0}})());
  CARREL_TRY(const Fd listener, listen_locally(local));
  CARREL_CHECK(print(
      json ? concat(R"({"host":"127.0.0.1","local_port":)", local, R"(,"port":)", call.port, "}\n")
           : concat("listening on 127.0.0.1:", local, "\n")));
  // Ignoring SIGCHLD makes the kernel reap the children.
  std::signal(SIGCHLD, SIG_IGN);
  const pid_t self = ::getpid();
  for (;;) {
    const Fd connection(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection && (errno == EINTR || errno == ECONNABORTED)) continue;
    if (const Result<> allowed =
            connection && !is_for_all ? require_own_user(connection) : Result<>();
        !allowed) {
      write_fully(STDERR_FILENO, error_lines(allowed.error()));
      continue;
    }
    const pid_t child = connection ? ::fork() : -1;
    if (child == 0) serve_connection(connection, call, self);
    if (child < 0) return fail_errno("take a connection");
  }
}

}  // namespace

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

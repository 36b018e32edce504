#include "sandbox/ssh_agent.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/byte_reader.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "lib/net/socket.h"
#include "model/policy/presets.h"
#include "model/policy/ssh_agent_rules.h"

namespace carrel {
namespace {

constexpr size_t kLargestAgentMessage = size_t{256} << 10U;
constexpr std::string_view kAgentFailure = "\5";

Fd connect_to_agent() {
  const std::string path = environment_variable("SSH_AUTH_SOCK").value_or("");
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(&address.sun_path[0], sizeof address.sun_path - 1);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const bool is_connected =
      !path.empty() &&
      ::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
  return is_connected ? std::move(socket) : Fd();
}

std::string with_length(std::string_view message) {
  return concat(big_endian(message.size(), 4), message);
}

Task<std::optional<std::string>> next_agent_request(Channel* program, std::string* input) {
  for (;;) {
    ByteReader reader(*input);
    std::string request(reader.counted(4));
    if (reader.is_whole()) {
      input->erase(0, input->size() - reader.rest().size());
      co_return request;
    }
    const Result<wire::Frame> frame = co_await program->next();
    if (!frame || frame->kind != wire::Kind::data || input->size() > kLargestAgentMessage)
      co_return std::nullopt;
    *input += frame->payload;
  }
}

Task<std::string> ask_agent(net::Socket* agent, std::string request) {
  request = with_length(request);
  co_await agent->write(request);
  co_await agent->fill_to(4);
  co_await agent->fill_to(
      4 + std::min<uint64_t>(ByteReader(agent->unread()).number(4), kLargestAgentMessage));
  const std::string reply(ByteReader(agent->unread()).counted(4));
  agent->consume(agent->unread().size());
  co_return reply.empty() ? std::string(kAgentFailure) : reply;
}

}  // namespace

Task<> lend_ssh_agent(Loop* loop, std::shared_ptr<Channel> program,
                      std::weak_ptr<LiveSandbox> sandbox, uint32_t origin) {
  const auto remark = [&](std::string text) {
    if (const auto live = sandbox.lock())
      live->enforcer().denial_tracker().record_remark(origin, std::move(text));
  };
  // Nullopt once the agent is no longer lent.
  const auto host_keys = [&]() -> std::optional<std::vector<std::string>> {
    const auto live = sandbox.lock();
    if (!live ||
        std::ranges::count(live->enforcer().in_force().network.presets, kSshAgentPreset) == 0)
      return std::nullopt;
    std::vector<std::string> keys;
    for (const KnownHost& each : live->enforcer().in_force().network.known_hosts)
      keys.push_back(from_base64(each.key).value_or(""));
    return keys;
  };
  Fd connected = host_keys() ? connect_to_agent() : Fd();
  if (!connected && host_keys())
    remark(
        "no ssh agent answers at the daemon's SSH_AUTH_SOCK; run `carrel stop`, and try again from "
        "a shell in which `ssh-add -l` works");
  if (connected) {
    const auto agent = std::make_shared<net::Socket>(*loop, std::move(connected));
    program->when_over([agent] { agent->close(); });
    SshAgentRules rules;
    for (std::string input;;) {
      const std::optional<std::string> request = co_await next_agent_request(program.get(), &input);
      const auto keys = host_keys();
      if (!request || !keys) break;
      const SshAgentRules::Verdict verdict = rules.judge(*request, *keys);
      std::string reply(kAgentFailure);
      if (verdict == SshAgentRules::Verdict::pass) {
        reply = co_await ask_agent(agent.get(), *request);
        rules.take_reply(reply);
      } else if (verdict == SshAgentRules::Verdict::refuse_signature) {
        remark(
            "the ssh agent signs only logins to hosts that are allowed as NAME:PORT and are in "
            "your known_hosts, with OpenSSH 8.9 or later inside and as the agent");
      }
      reply = with_length(reply);
      co_await program->write(wire::Stream::in, reply);
    }
  }
  program->send(wire::Kind::eof, wire::Stream::in);
  std::ignore = co_await program->reply();
}

}  // namespace carrel

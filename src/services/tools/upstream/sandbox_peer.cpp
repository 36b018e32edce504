#include "lib/base/text.h"
#include "services/tools/upstream/peers.h"
#include "services/tools/upstream/stdio_peer.h"

namespace carrel::tools {
namespace {

class SandboxPeer final : public StdioPeer {
 public:
  SandboxPeer(Loop& loop, std::string key, std::shared_ptr<Channel> command)
      : StdioPeer(loop, std::move(key)), command_(std::move(command)) {}

  static Task<> live(std::shared_ptr<SandboxPeer> self) {
    self->loop().spawn(keep_writing(self));
    const auto on_output = [&self](wire::Frame& frame) {
      return frame.stream == wire::Stream::err ? self->take_errors(frame.payload)
                                               : self->take_output(frame.payload);
    };
    const Result<Exit> exit = co_await follow(self->command_, on_output);
    if (!exit && exit.error().code == Code::sandbox_lost) {
      self->end({Code::sandbox_lost, "ended with its sandbox", ""});
    } else if (!exit || exit->not_executed) {
      self->process_ended("could not be started: " +
                          printable((exit ? *exit->not_executed : exit.error()).message));
    } else {
      const std::vector<std::string> blocked = exit->denials.remarks();
      self->process_ended(concat("exited with status ", exit_code(*exit),
                                 exit->oom_killed ? ", for want of memory" : "",
                                 blocked.empty() ? "" : concat(" (", blocked.front(), ")")));
    }
  }

 private:
  Task<bool> write(std::string_view bytes) override {
    return command_->write(wire::Stream::in, bytes);
  }
  void release() override { command_->close(); }

  std::shared_ptr<Channel> command_;
};

}  // namespace

std::shared_ptr<Peer> sandbox_peer(const ToolServer& server, SandboxHandle& sandbox,
                                   uint32_t& channel) {
  Command command{.argv = server.command, .has_input = true};
  if (!server.directory.empty()) command.directory = server.directory;
  for (const auto& [name, value] : server.variables)
    command.variables.push_back(concat(name, "=", value));
  const std::shared_ptr<Channel> running = sandbox.start_server(std::move(command));
  channel = running->id();
  const auto peer = std::make_shared<SandboxPeer>(sandbox.loop(), server.key, running);
  sandbox.loop().spawn(SandboxPeer::live(peer));
  return peer;
}

}  // namespace carrel::tools

#include <fcntl.h>

#include "lib/async/child.h"
#include "lib/async/pipes.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"
#include "protocol/launcher_calls.h"
#include "services/tools/upstream/peers.h"
#include "services/tools/upstream/stdio_peer.h"

namespace carrel::tools {
namespace {

class HostPeer final : public StdioPeer {
 public:
  struct Ends {
    Fd input;
    Fd output;
    Fd errors;
    Fd lifeline;
  };

  HostPeer(Loop& loop, std::string key, pid_t keeper, Ends ends)
      : StdioPeer(loop, std::move(key)),
        keeper_(loop, keeper),
        input_(loop, std::move(ends.input)),
        output_pipe_(loop, std::move(ends.output)),
        errors_(loop, std::move(ends.errors)),
        lifeline_(std::move(ends.lifeline)) {
    for (const WatchedFd* pipe : {&input_, &output_pipe_, &errors_}) set_nonblocking(pipe->get());
  }

  static Task<> live(std::shared_ptr<HostPeer> self) {
    self->loop().spawn(keep_writing(self));
    const SideTask output(self->loop(), self->read_from(&self->output_pipe_));
    const SideTask errors(self->loop(), self->read_from(&self->errors_));
    const int status = co_await self->keeper_.wait();
    // A process that has left the process group may hold the pipes open, so read only what they
    // hold now.
    const Timer cut(self->loop(), std::chrono::milliseconds(200), [&] { self->release(); });
    co_await output.join();
    co_await errors.join();
    self->process_ended(concat("exited with status ", status));
  }

 private:
  // Ends the server after a delay. An immediate signal would replace the status that the server is
  // about to exit with.
  void end_soon() {
    if (!last_moment_)
      last_moment_.emplace(loop(), std::chrono::milliseconds(500), [this] { lifeline_.reset(); });
  }

  Task<> read_from(WatchedFd* pipe) {
    for (std::string buffer;;) {
      const std::string_view bytes = co_await read_piece(pipe, &buffer);
      if (bytes.empty()) break;
      if (pipe == &errors_) co_await take_errors(bytes);
      if (pipe != &errors_) co_await take_output(bytes);
    }
    // A server that has closed its standard output can answer nothing more.
    if (pipe == &output_pipe_) end_soon();
  }

  Task<bool> write(std::string_view bytes) override {
    const bool written = co_await write_all(&input_, bytes);
    if (!written) end_soon();
    co_return written;
  }

  void release() override {
    for (WatchedFd* pipe : {&input_, &output_pipe_, &errors_}) pipe->close();
    lifeline_.reset();
  }

  Child keeper_;
  WatchedFd input_;
  WatchedFd output_pipe_;
  WatchedFd errors_;
  Fd lifeline_;
  std::optional<Timer> last_moment_;
};

}  // namespace

Result<std::vector<std::string>> expand_variables(const ToolServer& server,
                                                  const Secrets& secrets) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : server.variables) {
    CARREL_TRY(const std::string expanded, secrets.expand_text(value, "tools.mcp." + server.key));
    variables.push_back(concat(name, "=", expanded));
  }
  return variables;
}

Result<std::shared_ptr<Peer>> host_peer(Loop& loop, const ToolServer& server,
                                        std::vector<std::string> variables) {
  for (std::string& ours : environment_variables(kHostVariables)) {
    if (!server.variables.contains(ours.substr(0, ours.find('='))))
      variables.push_back(std::move(ours));
  }
  CARREL_TRY(const std::string keeper, sibling_program("carrel-launcher"));
  std::vector<std::string> argv{keeper, std::string(wire::kKeepServer), server.directory};
  argv.insert(argv.end(), server.command.begin(), server.command.end());
  CARREL_TRY(Pipe input, make_pipe());
  CARREL_TRY(Pipe output, make_pipe());
  CARREL_TRY(Pipe errors, make_pipe());
  CARREL_TRY(Pipe lifeline, make_pipe());
  static_assert(wire::kKeeperLifeline == 3);
  CARREL_TRY(const pid_t pid, spawn_program(argv, variables,
                                            std::array{input.read.get(), output.write.get(),
                                                       errors.write.get(), lifeline.read.get()}));
  auto peer =
      std::make_shared<HostPeer>(loop, server.key, pid,
                                 HostPeer::Ends{std::move(input.write), std::move(output.read),
                                                std::move(errors.read), std::move(lifeline.write)});
  loop.spawn(HostPeer::live(peer));
  return peer;
}

}  // namespace carrel::tools

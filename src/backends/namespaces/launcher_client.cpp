#include "backends/namespaces/launcher_client.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "lib/base/files.h"

namespace carrel::local {

Result<std::shared_ptr<LauncherClient>> LauncherClient::start(Loop& loop, Worker& worker,
                                                              const std::string& folder, int lock) {
  // If the launcher is killed, its guests are reparented to this process, which can then wait for
  // them.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  auto client = std::make_shared<LauncherClient>(loop);
  const auto spawn = [&]() -> Result<Fd> {
    CARREL_TRY(const std::string program, sibling_program("carrel-launcher"));
    CARREL_TRY(const Fd directory, open_path(folder, O_PATH | O_DIRECTORY));
    CARREL_TRY(SocketPair stream, make_socket_pair(SOCK_STREAM));
    static_assert(wire::kLauncherStream == 0 && wire::kLauncherFolder == 3 &&
                  wire::kLauncherLock == 4);
    const std::array descriptors{stream.theirs.get(), STDERR_FILENO, STDERR_FILENO, directory.get(),
                                 lock};
    CARREL_TRY(client->pid_, spawn_program({program}, {}, descriptors));
    return std::move(stream.ours);
  };
  Result<Fd> stream = spawn();
  if (!stream) return fail(Code::provider_unavailable, stream.error().message, stream.error().hint);

  client->link_ = Link::start(
      loop, std::move(*stream),
      {.when_lost = {Code::provider_unavailable, "the launcher ended", "try again"},
       .on_end = [&loop, &worker, client](const Error&) { loop.spawn(reap(client, &worker)); }});
  return client;
}

Task<> LauncherClient::reap(std::shared_ptr<LauncherClient> self, Worker* worker) {
  // Guests stay in the launcher's process group, so waiting on that group covers the launcher and
  // its guests, and no other child.
  const auto job = [group = self->pid_] {
    // A guest that was still being set up when the launcher died has missed its parent-death
    // signal, so the whole group is killed. The launcher stays unreaped until after the kill, so
    // that the group's id cannot be reused.
    siginfo_t ended{};
    while (::waitid(P_PID, group, &ended, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
    }
    ::kill(-group, SIGKILL);
    while (::waitpid(-group, nullptr, 0) > 0 || errno == EINTR) {
    }
    return true;
  };
  self->gone_ = co_await worker->run(job);
  self->changed_.notify();
}

std::shared_ptr<Channel> LauncherClient::call(const wire::LauncherCall& request, Fd descriptor) {
  return link_->open(wire::encode(request), std::move(descriptor));
}

Task<Result<std::string>> LauncherClient::ask(wire::LauncherCall request) {
  const std::shared_ptr<Channel> channel = call(request);
  co_return co_await channel->reply();
}

Task<> LauncherClient::gone() {
  while (!gone_) co_await changed_.wait();
}

}  // namespace carrel::local

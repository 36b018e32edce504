#include "content/job.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/files.h"
#include "base/text.h"
#include "base/version.h"
#include "wire/codec.h"

namespace carrel {
namespace {

struct Process {
  Process(Loop& loop, pid_t started, Fd socket)
      : pid(started),
        handle(loop, Fd(static_cast<int>(::syscall(SYS_pidfd_open, started, 0)))),
        reports(loop, std::move(socket)) {}

  void kill() const { ::syscall(SYS_pidfd_send_signal, handle.get(), SIGKILL, nullptr, 0); }

  pid_t pid;
  WatchedFd handle;
  WatchedFd reports;
};

Result<std::shared_ptr<Process>> start(Loop& loop, const ContentJob& job, const std::string& folder,
                                       const std::string& draft) {
  CARREL_TRY(const std::string uid_map, read_file("/proc/self/uid_map"));
  CARREL_TRY(const HostIds ids, choose_host_ids(::geteuid(), ::getegid(), uid_map));
  const Fd request(::memfd_create("request", MFD_CLOEXEC));
  if (write_fully(request.get(), wire::encode(wire::ContentRequest{job.call, ids, draft})) != 0) {
    return fail_errno("pass a request");
  }
  ::lseek(request.get(), 0, SEEK_SET);
  CARREL_TRY(const std::string program, sibling_program("carrel-content"));
  CARREL_TRY(const Fd nothing, open_path("/dev/null", O_RDONLY));
  CARREL_TRY(const Fd working, open_path(folder, O_PATH | O_DIRECTORY));
  CARREL_TRY(SocketPair reports, make_socket_pair(SOCK_SEQPACKET));
  static_assert(wire::kContentInput == 0 && wire::kContentReports == 1 &&
                wire::kContentRequest == 3 && wire::kContentWorkingFolder == 4);
  const std::array descriptors{job.input ? job.input->get() : nothing.get(), reports.theirs.get(),
                               STDERR_FILENO, request.get(), working.get()};
  CARREL_TRY(const pid_t pid,
             spawn_program({program, std::string(kVersion)}, job.variables, descriptors));
  return std::make_shared<Process>(loop, pid, std::move(reports.ours));
}

Task<Result<Image>> follow_reports(Process* process, const ContentJob* job) {
  std::string packet(wire::kLargestReport, '\0');
  for (;;) {
    const ssize_t size = ::recv(process->reports.get(), packet.data(), packet.size(), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) {
      co_await process->reports.readable();
      continue;
    }
    if (size <= 0) {
      co_return fail(
          Code::io_error, "carrel-content ended before it had finished",
          "nothing was stored; see the daemon's log, and after an upgrade run `carrel stop`");
    }
    CARREL_CO_TRY(wire::ContentReport report,
                  wire::decode<wire::ContentReport>({packet.data(), static_cast<size_t>(size)}));
    if (auto* error = std::get_if<Error>(&report)) co_return std::unexpected(std::move(*error));
    if (auto* image = std::get_if<Image>(&report)) co_return std::move(*image);
    if (job->on_progress) co_await job->on_progress(std::get<wire::Progress>(report));
  }
}

}  // namespace

Task<Result<Image>> run_content_job(Loop* loop, ContentJob job, std::string folder,
                                    std::string draft) {
  CARREL_CO_TRY(const std::shared_ptr<Process> process, start(*loop, job, folder, draft));
  // So that whoever writes the input finds out when it is no longer read.
  job.input.reset();
  if (job.cancellation != nullptr) {
    job.cancellation->when_cancelled([weak = std::weak_ptr(process)] {
      if (const auto running = weak.lock()) running->kill();
    });
  }
  Result<Image> outcome = co_await follow_reports(process.get(), &job);
  process->kill();
  while (::waitpid(process->pid, nullptr, WNOHANG) == 0) co_await process->handle.readable();
  if (!outcome && job.cancellation != nullptr) CARREL_CO_CHECK(job.cancellation->check());
  co_return outcome;
}

}  // namespace carrel

#include "ipc/content_job.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>

#include "lib/async/child.h"
#include "lib/base/files.h"
#include "lib/base/version.h"
#include "protocol/codec.h"

namespace carrel {
namespace {

Result<Fd> make_memory_file(const char* name) {
  Fd file(::memfd_create(name, MFD_CLOEXEC));
  if (!file) return fail_errno("make a file in memory");
  return file;
}

struct Process : Child {
  Process(Loop& loop, pid_t pid, Fd socket) : Child(loop, pid), reports(loop, std::move(socket)) {}

  WatchedFd reports;
};

Result<std::shared_ptr<Process>> start(Loop& loop, const ContentJob& job, const std::string& folder,
                                       const std::string& draft) {
  CARREL_TRY(const HostIds ids, own_host_ids());
  CARREL_TRY(const Fd request, make_memory_file("request"));
  // The confined process sees the folder only under its real path, which may be another.
  const std::string relative =
      draft.starts_with(folder + "/") ? draft.substr(folder.size() + 1) : draft;
  if (write_fully(request.get(), wire::encode(wire::ContentRequest{job.call, ids, relative})) !=
      0) {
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

template <class Outcome>
Task<Result<Outcome>> follow_reports(Process* process, const ContentJob* job) {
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
    if (auto* outcome = std::get_if<Outcome>(&report)) co_return std::move(*outcome);
    if (job->on_progress) co_await job->on_progress(std::get<wire::Progress>(report));
  }
}

}  // namespace

template <class Outcome>
Task<Result<Outcome>> run_content_job(Loop* loop, ContentJob job, std::string folder,
                                      std::string draft) {
  CARREL_CO_TRY(const std::shared_ptr<Process> process, start(*loop, job, folder, draft));
  // Drop our reference to the input, so that its writer finds out when the process stops reading.
  job.input.reset();
  if (job.cancellation != nullptr) {
    job.cancellation->when_cancelled([weak = std::weak_ptr(process)] {
      if (const auto running = weak.lock()) running->kill();
    });
  }
  Result<Outcome> outcome = co_await follow_reports<Outcome>(process.get(), &job);
  process->kill();
  co_await process->wait();
  if (!outcome && job.cancellation != nullptr) CARREL_CO_CHECK(job.cancellation->check());
  co_return outcome;
}

template <class Answer>
Task<Result<Answer>> ask_content(Loop* loop, wire::ContentCall call, std::string folder,
                                 std::string draft) {
  CARREL_CO_TRY(Fd file, make_memory_file("answer"));
  const auto answer = std::make_shared<Fd>(std::move(file));
  // These variables lead to the user's git settings.
  constexpr std::array kNames{"HOME", "XDG_CONFIG_HOME"};
  const ContentJob job{
      .call = std::move(call), .input = answer, .variables = environment_variables(kNames)};
  CARREL_CO_CHECK(co_await run_content_job<wire::Answered>(loop, job, folder, draft));
  ::lseek(answer->get(), 0, SEEK_SET);
  CARREL_CO_TRY(const std::string encoded, read_to_end(answer->get(), SIZE_MAX));
  co_return wire::decode<Answer>(encoded);
}

template Task<Result<wire::ChangeReport>> ask_content(Loop*, wire::ContentCall, std::string,
                                                      std::string);
template Task<Result<std::vector<wire::FolderSize>>> ask_content(Loop*, wire::ContentCall,
                                                                 std::string, std::string);
template Task<Result<GitSurvey>> ask_content(Loop*, wire::ContentCall, std::string, std::string);
template Task<Result<wire::ScreenPicture>> ask_content(Loop*, wire::ContentCall, std::string,
                                                       std::string);
template Task<Result<Image>> run_content_job(Loop*, ContentJob, std::string, std::string);
template Task<Result<wire::StoredBundle>> run_content_job(Loop*, ContentJob, std::string,
                                                          std::string);

}  // namespace carrel

#include "programs/guest/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>

#include <array>
#include <climits>
#include <csignal>

#include <algorithm>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "programs/guest/bare.h"
#include "programs/guest/file_calls.h"
#include "programs/guest/processes.h"
#include "programs/guest/shell_directory.h"
#include "protocol/codec.h"

namespace carrel::guest {
namespace {

constexpr int kReportDescriptor = 3;
constexpr int kGateDescriptor = 4;

// The child's standard input, output and error.
using Ends = std::array<Fd, 3>;

Result<> connect_pipe(Fd& ours, Fd& theirs, bool child_reads) {
  CARREL_TRY(Pipe pipe, make_pipe());
  // Opening /dev/stdout checks the pipe's mode, and the pipe is owned by the guest, not the
  // workload.
  ::fchmod(pipe.read.get(), 0666);
  ours = std::move(child_reads ? pipe.write : pipe.read);
  theirs = std::move(child_reads ? pipe.read : pipe.write);
  set_nonblocking(ours.get());
  return {};
}

Result<Ends> connect_pipes(Child& child, bool has_input) {
  Ends ends;
  if (has_input) CARREL_CHECK(connect_pipe(child.in, ends[0], true));
  CARREL_CHECK(connect_pipe(child.out, ends[1], false));
  CARREL_CHECK(connect_pipe(child.err, ends[2], false));
  return ends;
}

Result<Ends> connect_socket(Fd socket) {
  Ends ends;
  for (Fd& end : ends) {
    end.reset(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
    if (!end) return fail_errno("take a socket");
  }
  return ends;
}

Result<Ends> connect_terminal(Child& child, const Command& command,
                              const Confinement& confinement) {
  // Except on a rented machine, /dev/ptmx is a symlink that a workload could point elsewhere.
  CARREL_TRY(child.out, open_path(is_bare() ? "/dev/ptmx" : "/dev/pts/ptmx", O_RDWR | O_NONBLOCK));
  const int unlocked = 0;
  ::ioctl(child.out.get(), TIOCSPTLCK, &unlocked);
  Ends ends;
  for (Fd& end : ends) {
    end.reset(::ioctl(child.out.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
    if (!end) return fail_errno("open a terminal");
  }
  child.in.reset(::fcntl(child.out.get(), F_DUPFD_CLOEXEC, 0));
  const Owner owner = confinement.ids_of(command.user);
  termios settings{};
  if (!child.in || ::fchown(ends[0].get(), owner.uid, owner.gid) != 0 ||
      ::tcgetattr(ends[0].get(), &settings) != 0) {
    return fail_errno("set up a terminal");
  }
  settings.c_iflag |= IUTF8;
  ::tcsetattr(ends[0].get(), TCSANOW, &settings);
  resize_terminal(child.out.get(), command.terminal.value_or(TerminalSize{}));
  child.has_terminal = true;
  return ends;
}

// Makes a working directory again if a workload has removed it, so that later commands still have
// one.
void restore_folder(const std::string& path, Owner owner) {
  if (!exists(path) && make_directories(path, 0755)) {
    [[maybe_unused]] const int result = ::lchown(path.c_str(), owner.uid, owner.gid);
  }
}

// The login profiles of Debian and Alpine reset PATH, which would drop the bundles' programs. This
// adds a profile script that restores it.
void provide_for_login(const Command& command) {
  const auto is_saved_path = [](const std::string& each) {
    return each.starts_with(concat(kSavedPath, "="));
  };
  if (std::ranges::none_of(command.variables, is_saved_path)) return;
  const auto script = open_path(std::string(kLoginScriptFile), O_WRONLY | O_CREAT | O_EXCL, 0644);
  if (script) write_fully(script->get(), kLoginScript);
}

// Everything that the child uses. It lives in the parent's stack frame, because a child that shares
// the guest's memory and then execs could never free its own allocations.
struct Launch {
  const wire::GuestCall& call;
  const Confinement& confinement;
  const BeWatched& be_watched;
  const std::string& directory_file;
  // Standard input, output and error, the report, and perhaps the gate.
  std::vector<int> descriptors;
  int mark_socket = -1;
  int failure_status = kStatusRefused;
  std::vector<std::string> variables;
  std::vector<char*> variable_pointers;
  std::vector<std::string> arguments;
  std::string path;
  std::string program;
  std::vector<char*> argv;
};

Error not_executed(const std::string& program, int number, Launch& launch) {
  Error error = fail_errno("run", program, number).error();
  const bool missing = number == ENOENT || number == ENOTDIR;
  launch.failure_status = missing ? kStatusNotFound : kStatusNotExecutable;
  if (!missing) {
    error.hint = "it must be a program with its execute bit set (chmod +x)";
  } else if (program.contains('/') && exists(program)) {
    error.hint = "the file exists, so its interpreter (the #! line) is what is missing";
  } else if (program.contains(' ')) {
    error.hint = "for a shell command line, use: -- bash -c 'COMMAND'";
  } else {
    const std::string path = environment_variable("PATH").value_or("");
    error.hint = concat(
        "the sandbox has only its image's programs (for 'host', those under /usr) and its own "
        "files; PATH is ",
        quote(path));
  }
  return error;
}

// Each exec that fails has first built an address space, which makes a look at the file far
// cheaper. Returns if the program is not plainly on PATH, and leaves the rest to execvp.
void execute_from_path(Launch& launch) {
  launch.path = environment_variable("PATH").value_or("");
  const std::string_view name = launch.argv[0];
  for (std::string_view rest = name.empty() || name.contains('/') ? std::string_view()
                                                                  : launch.path;
       rest.starts_with('/');) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
    launch.program.assign(folder).append("/").append(name);
    if (::access(launch.program.c_str(), F_OK) != 0) continue;
    ::execv(launch.program.c_str(), launch.argv.data());
    return;
  }
}

// Returns only if the program could not be started.
Error execute(const Command& command, Launch& launch) {
  if (::chdir(command.directory.c_str()) != 0) {
    Error error = fail_errno("enter the working directory", command.directory).error();
    error.hint = "nothing was run; name a folder inside the sandbox that this user can enter";
    return error;
  }
  if (command.terminal && ::ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0) {
    return fail_errno("take the terminal").error();
  }
  launch.variable_pointers = c_strings(launch.variables);
  launch.argv = c_strings(launch.arguments);
  // execvp searches the PATH of `environ`.
  environ = launch.variable_pointers.data();
  std::signal(SIGPIPE, SIG_DFL);
  const sigset_t none{};
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::fcntl(kReportDescriptor, F_SETFD, FD_CLOEXEC);
  execute_from_path(launch);
  ::execvp(launch.argv[0], launch.argv.data());
  // The shell must still be found if PATH omits its folder.
  for (const char* folder : {"/bin/", "/usr/bin/", "/usr/local/bin/"}) {
    if (!command.in_shell || errno != ENOENT) break;
    launch.program = folder + command.argv.front();
    ::execv(launch.program.c_str(), launch.argv.data());
  }
  return not_executed(command.argv.front(), errno, launch);
}

Result<> do_work(Launch& launch) {
  const auto* execution = std::get_if<wire::Execute>(&launch.call);
  keep_mark();
  // Until setsid(), the child is in the launcher's process group, which a workload must not be able
  // to signal.
  if (::setsid() < 0) return fail_errno("start a session");
  const Owner user = launch.confinement.ids_of(User::user);
  if (!launch.confinement.setup().is_build) restore_folder(std::string(kWorkspace), user);
  if (execution != nullptr && execution->command.makes_directory)
    restore_folder(execution->command.directory, user);
  if (execution != nullptr) provide_for_login(execution->command);
  // The freezer is not confined: it must be able to stop root's processes, and no limit may slow
  // it.
  if (!std::holds_alternative<wire::Freeze>(launch.call)) {
    CARREL_CHECK(launch.confinement.enter(actor_of(launch.call), true));
    if (launch.mark_socket >= 0) send_own_mark(launch.mark_socket);
    if (execution != nullptr) {
      launch.variables = execution->command.variables;
      launch.arguments = execution->command.argv;
      if (!launch.directory_file.empty())
        ask_for_directory(launch.directory_file, launch.arguments, launch.variables);
    }
    if (execution != nullptr && !execution->command.output_file.empty()) {
      CARREL_TRY(Fd file, open_path(execution->command.output_file,
                                    O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0644));
      launch.descriptors[STDOUT_FILENO] = launch.descriptors[STDERR_FILENO] = file.release();
    }
    // Between here and its exec, a command must make no watched system call. The guest, which
    // answers those calls, may be blocked in vfork.
    if (!std::holds_alternative<wire::ConnectPort>(launch.call)) CARREL_CHECK(launch.be_watched());
  }
  CARREL_CHECK(arrange_descriptors(launch.descriptors));
  launch.descriptors[kReportDescriptor] = kReportDescriptor;
  if (launch.descriptors.size() > kGateDescriptor) wait_at_gate(Fd(kGateDescriptor));
  if (execution == nullptr) return perform_file_call(launch.call);
  return std::unexpected(execute(execution->command, launch));
}

int run_child(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  Result<> done = do_work(launch);
  if (done) return 0;
  // A single write under PIPE_BUF never blocks, so the guest need not read until the child has
  // exited.
  Error& error = done.error();
  error.message.resize(std::min<size_t>(error.message.size(), 3000));
  write_fully(launch.descriptors[kReportDescriptor], wire::encode(error));
  return launch.failure_status;
}

Result<pid_t> start_child(Launch& launch) {
  // Large, because execvp copies argv to the stack to run a script. Untouched pages cost nothing.
  alignas(16) static std::array<char, size_t{8} << 20U> stack;
  int flags = SIGCHLD;
  // Sharing memory with the child is much quicker than copying it, but blocks the guest until the
  // child execs. That is safe only if no other process could stop the child first, and no limit
  // could stall it. Root's emulated calls need a guest that answers.
  const bool is_emulated =
      launch.confinement.root_namespace() && launch.confinement.is_root(actor_of(launch.call));
  if (std::holds_alternative<wire::Execute>(launch.call) && !launch.confinement.has_limits() &&
      !is_emulated && !has_children()) {
    flags |= CLONE_VM | CLONE_VFORK;
  }
  char** const saved_environ = environ;
  const pid_t pid = clone_marked(run_child, stack.data() + stack.size(), flags, &launch);
  environ = saved_environ;
  if (pid >= 0) return pid;
  if (errno != EAGAIN && errno != ENOMEM) return fail_errno("start a process");
  return fail(Code::at_capacity, fail_errno("start a process").error().message,
              "nothing was run; the sandbox or the machine has too many processes: try again, or "
              "end the sandbox's with `carrel sleep`");
}

}  // namespace

wire::Actor actor_of(const wire::GuestCall& call) {
  return std::visit(Cases{[](const wire::Execute& each) {
                            return each.command.user == User::root ? wire::Actor::root
                                                                   : wire::Actor::user;
                          },
                          [](const auto& each) {
                            if constexpr (requires { each.actor; }) return each.actor;
                            return wire::Actor::user;
                          }},
                    call);
}

Result<Child> spawn(const wire::GuestCall& call, Fd socket, Confinement& confinement,
                    const BeWatched& be_watched) {
  const auto* execution = std::get_if<wire::Execute>(&call);
  if (execution != nullptr) CARREL_CHECK(check_command(execution->command));
  Child child;
  CARREL_TRY(Ends ends,
             execution == nullptr && socket ? connect_socket(std::move(socket))
             : execution != nullptr && execution->command.terminal
                 ? connect_terminal(child, execution->command, confinement)
                 : connect_pipes(child, execution == nullptr || execution->command.has_input));
  CARREL_TRY(Pipe report, make_pipe());
  if (execution != nullptr && execution->command.report_directory) {
    child.directory_file = new_directory_file();
  }
  Launch launch{.call = call,
                .confinement = confinement,
                .be_watched = be_watched,
                .directory_file = child.directory_file,
                .descriptors = {ends[0] ? ends[0].get() : confinement.null_device(), ends[1].get(),
                                ends[2].get(), report.write.get()}};
  if (confinement.gate() >= 0) launch.descriptors.push_back(confinement.gate());
  SocketPair marks;
  if (execution != nullptr && confinement.has_limits() && needs_mark(*execution)) {
    CARREL_TRY(marks, make_socket_pair(SOCK_SEQPACKET));
    launch.mark_socket = marks.theirs.get();
    child.new_mark = std::move(marks.ours);
  }
  Fd gate;
  if (std::holds_alternative<wire::Freeze>(call)) {
    // The freezer's report pipe serves as the gate. Only the freezer holds the write end, so the
    // pipe closes when the freezer exits.
    gate.reset(::fcntl(report.read.get(), F_DUPFD_CLOEXEC, 0));
    if (!gate) return fail_errno("freeze the sandbox");
  }
  CARREL_TRY(child.pid, start_child(launch));
  if (gate) confinement.set_gate(std::move(gate));
  if (child.has_terminal) child.terminal = std::move(ends[0]);
  child.report = std::move(report.read);
  set_nonblocking(child.report.get());
  return child;
}

std::optional<Error> read_report(const Child& child) {
  std::array<char, PIPE_BUF> buffer;
  const ssize_t count = ::read(child.report.get(), buffer.data(), buffer.size());
  if (count <= 0) return std::nullopt;
  auto error = wire::decode<Error>({buffer.data(), static_cast<size_t>(count)});
  return error ? *error : error.error();
}

void resize_terminal(int terminal, TerminalSize size) {
  const winsize window{.ws_row = size.rows, .ws_col = size.columns, .ws_xpixel = 0, .ws_ypixel = 0};
  ::ioctl(terminal, TIOCSWINSZ, &window);
}

}  // namespace carrel::guest

#include "programs/guest/sudo.h"
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <map>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "programs/guest/tool_socket.h"
#include "protocol/codec.h"

namespace carrel::guest {
namespace {

constexpr std::string_view kSudoUsage =
    "usage: sudo [-u USER] [-g GROUP] [-i | -s] [-E] [-H] [-n] [-S] [-k] [-v] [NAME=VALUE...] "
    "[COMMAND...]\n"
    "Runs a command as root of this sandbox, with your variables. It never asks for a password.\n";

struct SudoOptions {
  std::string user = "root";
  std::string group;
  bool login = false;
  bool shell = false;
  bool needs_no_command = false;
  std::vector<std::string> assignments;
  std::vector<std::string> command;
};

// Converts a long option to its short form, with any value attached. Other words are returned
// unchanged.
std::string shortened(const std::string& word) {
  static constexpr auto kLong =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"--user", "-u"},
                                                                    {"--group", "-g"},
                                                                    {"--login", "-i"},
                                                                    {"--shell", "-s"},
                                                                    {"--set-home", "-H"},
                                                                    {"--non-interactive", "-n"},
                                                                    {"--stdin", "-S"},
                                                                    {"--validate", "-v"},
                                                                    {"--reset-timestamp", "-k"},
                                                                    {"--prompt", "-p"}});
  if (word.starts_with("--preserve-env")) return "-E";
  const size_t equals = std::min(word.find('='), word.size());
  for (const auto& [name, letter] : kLong) {
    if (word.substr(0, equals) == name)
      return concat(letter, word.substr(std::min(equals + 1, word.size())));
  }
  return word;
}

Result<SudoOptions> parse_sudo(const std::vector<std::string>& words) {
  SudoOptions options;
  auto word = words.begin();
  while (word != words.end() && word->starts_with('-')) {
    const std::string letters = shortened(*word++);
    if (letters == "--") break;
    for (size_t i = 1; i < letters.size(); ++i) {
      const char letter = letters[i];
      if (letter == 'u' || letter == 'g' || letter == 'p') {
        if (i + 1 == letters.size() && word == words.end())
          return fail(Code::invalid_request, concat(quote(letters), " needs a value"));
        const std::string value = i + 1 < letters.size() ? letters.substr(i + 1) : *word++;
        if (letter == 'u') options.user = value;
        if (letter == 'g') options.group = value;
        break;
      }
      if (!std::string_view("isEHnSkKv").contains(letter))
        return fail(Code::invalid_request, concat("this sudo does not take ", quote(letters)));
      options.login |= letter == 'i';
      options.shell |= letter == 's';
      options.needs_no_command |= std::string_view("kKv").contains(letter);
    }
  }
  while (word != words.end() && word->contains('=') && word->find('=') < word->find('/'))
    options.assignments.push_back(*word++);
  options.command.assign(word, words.end());
  if (options.command.empty() && !options.login && !options.shell && !options.needs_no_command)
    return fail(Code::invalid_request, "there is no command to run");
  return options;
}

Result<SudoRequest> request_for(const SudoOptions& options) {
  const std::string passwd = read_account_file("/etc/passwd");
  const auto plain = [](const std::string& name) {
    return name.substr(name.starts_with('#') ? 1 : 0);
  };
  CARREL_TRY(const Account account,
             find_account(concat(plain(options.user), ":", plain(options.group)), passwd,
                          read_account_file("/etc/group")));
  SudoRequest request{.argv = options.command,
                      .user = account.id,
                      .group = account.group,
                      .other_groups = account.other_groups};
  if (options.login || options.shell) {
    request.argv = {account.shell.empty() ? "/bin/sh" : account.shell};
    if (options.login) request.argv.emplace_back("-l");
    if (!options.command.empty()) request.argv.insert(request.argv.end(), {"-c", R"("$0" "$@")"});
    request.argv.insert(request.argv.end(), options.command.begin(), options.command.end());
  }
  if (options.login) request.directory = account.home;
  request.mask = ::umask(0) | 022U;
  std::vector<std::string> given = own_variables();
  // These would send root's global installs to the user's home.
  std::erase_if(given, [](const std::string& each) {
    return each == concat("NPM_CONFIG_GLOBALCONFIG=", kNpmSettings) ||
           each ==
               concat("NPM_CONFIG_PREFIX=", environment_variable("HOME").value_or(""), "/.local");
  });
  given.insert(given.end(),
               {"HOME=" + account.home, "USER=" + account.name, "LOGNAME=" + account.name,
                "SUDO_USER=" + name_for(parse_accounts(passwd), ::getuid()),
                concat("SUDO_UID=", ::getuid()), concat("SUDO_GID=", ::getgid())});
  given.insert(given.end(), options.assignments.begin(), options.assignments.end());
  std::map<std::string, std::string> latest;
  for (const std::string& each : given) latest[each.substr(0, each.find('='))] = each;
  for (const auto& [name, assignment] : latest) request.variables.push_back(assignment);
  return request;
}

// Returns a signalfd for the signals to forward. A signal that the caller ignores, as under nohup,
// is not forwarded.
Fd catch_signals() {
  sigset_t caught{};
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH}) {
    struct sigaction now{};
    if (::sigaction(number, nullptr, &now) == 0 && now.sa_handler != SIG_IGN)
      ::sigaddset(&caught, number);
  }
  ::sigprocmask(SIG_BLOCK, &caught, nullptr);
  return Fd(::signalfd(-1, &caught, SFD_CLOEXEC));
}

Result<int> ask_guest(const SudoRequest& request) {
  // Opens /dev/null in place of any standard stream that is closed.
  for (Fd spare; !spare || spare.get() <= STDERR_FILENO;) {
    spare.release();
    CARREL_TRY(spare, open_path("/dev/null", O_RDWR));
  }
  CARREL_TRY(const Fd here, open_path(".", O_PATH | O_DIRECTORY));
  const Fd signals = catch_signals();
  std::signal(SIGPIPE, SIG_IGN);
  const Result<Fd> socket = open_guest_socket(kSudoSocket, false);
  if (!socket) return fail(Code::forbidden, std::string(kNoSudo));
  // Send errors are ignored. If the guest has already refused, its reply says why.
  send_with_descriptors(socket->get(), "s",
                        std::array{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, here.get()});
  write_fully(socket->get(), wire::encode(wire::encode(request)));
  for (;;) {
    std::array<pollfd, 2> waits{{{socket->get(), POLLIN, 0}, {signals.get(), POLLIN, 0}}};
    if (::poll(waits.data(), waits.size(), -1) < 0 && errno != EINTR) return fail_errno("wait");
    if (waits[0].revents != 0) break;
    signalfd_siginfo caught{};
    if (waits[1].revents != 0 && ::read(signals.get(), &caught, sizeof caught) > 0)
      write_fully(socket->get(), std::string(1, static_cast<char>(caught.ssi_signo)));
  }
  std::array<char, PIPE_BUF> buffer;
  const size_t count = read_some(socket->get(), buffer.data(), buffer.size()).value_or(0);
  const auto reply = wire::decode<SudoReply>({buffer.data(), count});
  if (!reply) return fail(Code::io_error, "the command was lost, and may have run in part");
  if (!reply->problem.empty()) return fail(Code::forbidden, reply->problem);
  return reply->status;
}

Result<int> elevate(const std::vector<std::string>& words) {
  CARREL_TRY(const SudoOptions options, parse_sudo(words));
  CARREL_TRY(const SudoRequest request, request_for(options));
  if (request.argv.empty()) return 0;
  return request.user == ::geteuid() && request.group == ::getegid() ? execute_for_sudo(request)
                                                                     : ask_guest(request);
}

}  // namespace

int execute_for_sudo(const SudoRequest& request) {
  const auto complain = [](const std::string& what, int status) {
    write_fully(STDERR_FILENO, concat("sudo: ", what, "\n"));
    return status;
  };
  if ((request.user != ::geteuid() || request.group != ::getegid()) &&
      (::setgroups(request.other_groups.size(), request.other_groups.data()) != 0 ||
       ::setgid(request.group) != 0 || ::setuid(request.user) != 0))
    return complain(fail_errno("change to that user").error().message, 1);
  if (!request.directory.empty() && ::chdir(request.directory.c_str()) != 0)
    complain(fail_errno("enter", request.directory).error().message, 0);
  ::umask(request.mask);
  std::vector<char*> variables = c_strings(request.variables);
  char** const own = std::exchange(environ, variables.data());
  ::execvp(request.argv.front().c_str(), c_strings(request.argv).data());
  const int number = errno;
  environ = own;
  return complain(concat(printable(request.argv.front()), ": ",
                         number == ENOENT ? "command not found" : ::strerrordesc_np(number)),
                  number == ENOENT ? kStatusNotFound : kStatusNotExecutable);
}

int run_sudo(std::vector<std::string> words) {
  if (!words.empty() && (words.front() == "--help" || words.front() == "-h"))
    return write_fully(STDOUT_FILENO, kSudoUsage) == 0 ? 0 : 1;
  const Result<int> status = elevate(words);
  if (status) return *status;
  write_fully(STDERR_FILENO,
              concat("sudo: ", status.error().message, "\n",
                     status.error().code == Code::invalid_request ? kSudoUsage : ""));
  return 1;
}

}  // namespace carrel::guest

#include "egress/git_logins.h"

#include <fcntl.h>

#include "egress/echo_filter.h"
#include "lib/async/child.h"
#include "lib/async/pipes.h"
#include "lib/base/files.h"
#include "lib/base/home.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"

namespace carrel {
namespace {

constexpr auto kLoginLifetime = std::chrono::seconds(30);
constexpr auto kHelperPatience = std::chrono::seconds(20);
constexpr size_t kLargestHelperAnswer = size_t{64} << 10U;

std::string helper_field(std::string_view answer, std::string_view key) {
  for (const std::string_view line : split(answer, '\n')) {
    if (line.starts_with(key)) return std::string(line.substr(key.size()));
  }
  return "";
}

}  // namespace

Task<Result<std::string>> GitLogins::ask_git(std::string url) {
  CARREL_CO_TRY(Pipe input, make_pipe());
  CARREL_CO_TRY(Pipe output, make_pipe());
  CARREL_CO_TRY(const Fd nothing, open_path("/dev/null", O_WRONLY));
  // It runs in no repository, whose settings could name a helper. Nobody is there to answer a
  // prompt.
  const std::vector<std::string> argv{"/usr/bin/env",
                                      "-u",
                                      "GIT_DIR",
                                      "GIT_ASKPASS=",
                                      "SSH_ASKPASS=",
                                      "GIT_TERMINAL_PROMPT=0",
                                      "GCM_INTERACTIVE=never",
                                      "git",
                                      "-C",
                                      "/",
                                      "credential",
                                      "fill"};
  CARREL_CO_TRY(const pid_t pid,
                spawn_program(argv, own_variables(),
                              std::array{input.read.get(), output.write.get(), nothing.get()}));
  Child git(loop_, pid);
  write_fully(input.write.get(), concat("url=", url, "\n\n"));
  input = {};
  output.write.reset();
  set_nonblocking(output.read.get());
  WatchedFd reading(loop_, std::move(output.read));
  const Timer patience(loop_, kHelperPatience, [&] { reading.close(); });
  std::string answer;
  for (std::string buffer; answer.size() < kLargestHelperAnswer;) {
    const std::string_view piece = co_await read_piece(&reading, &buffer);
    if (piece.empty()) break;
    answer += piece;
  }
  git.kill();
  co_await git.wait();
  co_return answer;
}

void GitLogins::expire() {
  for (auto& [url, login] : logins_) login.asked -= kLoginLifetime;
}

Task<std::string> GitLogins::authorization_for(std::string url, bool asks,
                                               std::vector<std::string>* secrets) {
  if (asks) {
    const KeyedMutex::Lock lock = co_await asking_.lock(url);
    const auto known = logins_.find(url);
    if (known == logins_.end() || known->second.password.empty() ||
        Clock::now() - known->second.asked > kLoginLifetime) {
      const std::string answer = (co_await ask_git(url)).value_or("");
      logins_.insert_or_assign(url, Login{helper_field(answer, "username="),
                                          helper_field(answer, "password="), Clock::now()});
    }
  }
  std::string wanted;
  for (const auto& [each, login] : logins_) {
    // Another host must not be able to test guesses at this login by what is masked.
    if (login.password.empty() ||
        !each.starts_with(url.substr(0, url.find('/', url.find("//") + 2) + 1)))
      continue;
    const std::string value = "Basic " + to_base64(concat(login.user, ":", login.password));
    std::ranges::copy(secrets_in_authorization(value), std::back_inserter(*secrets));
    if (each == url) wanted = value;
  }
  co_return wanted;
}

}  // namespace carrel

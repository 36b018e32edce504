#include "backends/remote/ssh/ssh.h"
#include "backends/remote/host_setup.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"

namespace carrel::remote {

namespace {

std::string hint_for(std::string_view complaint) {
  if (complaint.contains("HAS CHANGED") || complaint.contains("has changed"))
    return "its host key has changed: find out why before you replace it in known_hosts";
  if (complaint.contains("Host key verification failed"))
    return "log in to it once by hand, as the daemon's user, to check and store its host key";
  if (complaint.contains("Permission denied ("))
    return "it needs a key that asks for no passphrase: name one with -i in `options`, or start "
           "the daemon with an agent";
  return "check that ssh reaches it from the daemon's account, with no prompt";
}

}  // namespace

Task<Result<std::shared_ptr<Shell>>> connect_ssh(Loop* loop, ProviderSettings settings,
                                                 std::string install, Cancellation* cancellation) {
  CARREL_CO_TRY(const HostSetup setup, co_await HostSetup::for_account(loop, std::move(install)));
  // ssh uses the first value that it gets for a setting, so the fixed settings precede the user's.
  std::vector<std::string> argv{"/usr/bin/env", "ssh", "-T", "-e", "none"};
  for (const std::string_view setting : kFixedSshSettings) argv.push_back(concat("-o", setting));
  argv.insert(argv.end(), settings.options.begin(), settings.options.end());
  argv.insert(argv.end(), {"-oConnectTimeout=15", "--", settings.host, setup.script()});
  CARREL_CO_TRY(const auto shell, Shell::run(*loop, argv, provider_variables()));
  shell->interrupt_on(cancellation);

  const Result<> ready = co_await setup.complete(shell.get(), kLongestStall);
  if (ready) co_return shell;
  const Shell::ExitInfo exit_info = co_await shell->end();
  if (!ready.error().hint.empty()) co_return std::unexpected(ready.error());
  co_return fail(Code::provider_unavailable, ready.error().message + exit_info.reason(),
                 hint_for(exit_info.said));
}

Task<std::string> resolve_ssh_place(Loop* loop, ProviderSettings settings) {
  std::vector<std::string> argv{"/usr/bin/env", "ssh", "-G"};
  argv.insert(argv.end(), settings.options.begin(), settings.options.end());
  argv.insert(argv.end(), {"--", settings.host});
  const auto shell = Shell::run(*loop, argv, provider_variables());
  if (!shell) co_return "";
  std::string place;
  for (const auto& [setting, after] :
       {std::pair("user", "@"), std::pair("hostname", ":"), std::pair("port", "")}) {
    const Result<std::string> value = co_await (*shell)->next_word(setting, kLongestStall);
    place += value.value_or("") + after;
  }
  co_await (*shell)->end();
  co_return place;
}

}  // namespace carrel::remote

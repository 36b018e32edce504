#include "programs/carrel/tool_login.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/carrel/browser.h"
#include "programs/carrel/call.h"
#include "programs/carrel/port.h"

namespace carrel::cli {
namespace {

constexpr int kSignInMilliseconds = 15 * 60 * 1000;
constexpr std::string_view kCallbackPath = "/callback?";
constexpr std::string_view kCallbackResponse =
    "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\nYou can close this "
    "page, and go back to your terminal.\n";

// Empty unless `line` is the browser's request, or its address as the user has pasted it.
std::string callback_query(std::string_view line, std::string_view state) {
  const size_t start = line.find(kCallbackPath);
  if (start == std::string_view::npos || !line.contains(state)) return "";
  line.remove_prefix(start + kCallbackPath.size());
  return std::string(line.substr(0, line.find_first_of(" #\r\n")));
}

// A browser may open connections that it never uses, so all are read side by side.
Result<std::string> await_callback(const Fd& listener, std::string_view state) {
  struct Source {
    Fd socket;
    std::string input;
  };
  std::vector<pollfd> watched{{listener.get(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
  std::vector<Source> sources(2);
  while (::poll(watched.data(), watched.size(), kSignInMilliseconds) > 0) {
    if (Fd accepted(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)); accepted) {
      watched.push_back({accepted.get(), POLLIN, 0});
      sources.push_back({std::move(accepted)});
    }
    for (size_t i = 1; i < watched.size(); ++i) {
      if (watched[i].revents == 0) continue;
      std::array<char, 16384> buffer;
      const size_t count = read_some(watched[i].fd, buffer.data(), buffer.size()).value_or(0);
      Source& source = sources[i];
      source.input.append(buffer.data(), count);
      if (count > 0 && !source.input.contains('\n') && source.input.size() < buffer.size())
        continue;
      std::string query = callback_query(std::exchange(source.input, {}), state);
      if (!query.empty() && source.socket) write_fully(source.socket.get(), kCallbackResponse);
      if (!query.empty()) return query;
      if (count > 0 && !source.socket)
        write_fully(STDERR_FILENO, "carrel: that is not the address that this sign-in leads to\n");
      if (count == 0 || source.socket) watched[i].fd = -1;
      source.socket.reset();
    }
  }
  return fail(Code::timed_out, "nobody signed in within 15 minutes", "run the command again");
}

}  // namespace

Result<Job> prepare_tool_login(const Options& options, Target target) {
  using Step = wire::LoginCall::Step;
  if (options.operands.size() != 2)
    return fail(Code::invalid_request,
                concat("tools ", options.operands.front(), " takes one server's key"),
                "for example: carrel tools -e support.toml login tracker");
  wire::LoginCall call{std::move(target), options.operands[1],
                       options.operands.front() == "login" ? Step::begin : Step::remove};
  if (call.step == Step::remove) return call_daemon({call, options.json});
  return [call, json = options.json]() mutable -> Result<int> {
    uint16_t port = 0;
    CARREL_TRY(const Fd listener, listen_locally(port));
    call.text = concat("http://127.0.0.1:", port, "/callback");
    CARREL_TRY(const std::string url, ask_daemon<std::string>(call));
    write_fully(STDERR_FILENO,
                concat("carrel: to sign in, open this address. If your browser is on another "
                       "machine, paste here the address that it ends at.\n",
                       printable(url), "\n"));
    if (has_browser()) std::ignore = open_in_browser(url);
    const std::string state = url.substr(url.rfind("&state=") + 1);
    CARREL_TRY(call.text, await_callback(listener, state.substr(0, state.find('&'))));
    call.step = Step::finish;
    return call_daemon({call, json})();
  };
}

}  // namespace carrel::cli

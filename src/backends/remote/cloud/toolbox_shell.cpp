#include "backends/remote/cloud/toolbox_shell.h"
#include "lib/async/time_limit.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "lib/net/websocket.h"

namespace carrel::remote {

namespace {

struct Toolbox {
  VendorApi api;
  std::string terminal;
  std::shared_ptr<Shell> shell;
  net::Socket near_end;
  net::WebSocket framed;
};

Task<> carry_to_toolbox(Toolbox* toolbox) {
  // Well under the toolbox's limit on a message.
  constexpr size_t kLargestMessage = size_t{32} << 10U;
  for (bool open = true; open;) {
    open = co_await toolbox->near_end.fill_to(1);
    const std::string bytes(toolbox->near_end.unread().substr(0, kLargestMessage));
    toolbox->near_end.consume(bytes.size());
    if (open) open = co_await toolbox->framed.send(false, bytes);
  }
  toolbox->framed.socket().close();
}

Task<> carry_toolbox(std::shared_ptr<Toolbox> toolbox) {
  Loop& loop = toolbox->api.loop();
  std::optional<SideTask> sending;
  for (;;) {
    const auto message = co_await toolbox->framed.receive();
    if (!message) break;
    // The toolbox's first message shows that the terminal accepts input.
    if (!sending) sending.emplace(loop, carry_to_toolbox(toolbox.get()));
    if (!message->is_text) co_await toolbox->near_end.write(message->bytes);
    if (message->is_text && !message->bytes.contains(R"("connected")"))
      toolbox->shell->complain(message->bytes);
  }
  toolbox->near_end.close();
  toolbox->framed.socket().close();
  if (sending) co_await sending->join();
  // A toolbox terminal outlasts its connection, so it has to be deleted.
  const TimeLimit limit(loop, std::chrono::seconds(2), nullptr);
  std::ignore = co_await toolbox->api.ask("DELETE", toolbox->terminal, nullptr, limit.get());
  toolbox->shell->finish(0);
}

// The pipes and setsid hide the terminal from the inner shell, since sudo would otherwise put
// another terminal in between. The marker is written in two parts, so that an echo of this line
// cannot be mistaken for it.
std::string raw_shell_line(std::string_view mark) {
  return concat(R"( exec sh -c 'stty raw -echo -iexten || exit; echo; echo ra""w-)", mark,
                R"( ready; cat | { $(command -v setsid) sh 2>/dev/null | cat; kill 0; }')", "\n");
}

}  // namespace

Task<Result<std::shared_ptr<Shell>>> open_toolbox_shell(VendorApi toolbox,
                                                        Cancellation* cancellation) {
  Loop& loop = toolbox.loop();
  const std::string mark = random_id();
  const std::string terminal = "/process/pty/carrel-" + mark;
  const json::value settings{
      {"id", "carrel-" + mark}, {"cols", 200}, {"rows", 24}, {"lazyStart", true}};
  const auto made = co_await toolbox.ask("POST", "/process/pty", settings, cancellation);
  // The name is random, so a conflict can only come from an earlier attempt of this same request.
  if (!made && made.error().code != Code::conflict) co_return std::unexpected(made.error());

  const std::string key = to_base64(random_bytes(16));
  const WebRequest request{"GET", terminal + "/connect", net::websocket_request_headers(key)};
  CARREL_CO_TRY(const auto response, co_await toolbox.open(request, cancellation));
  if (!net::accepts_websocket(response->head(), key))
    co_return fail(Code::provider_unavailable, "its terminal is no WebSocket",
                   "check that whatever is in front of it passes them on");
  const std::shared_ptr<net::Socket> socket = response->take_socket();
  CARREL_CO_TRY(SocketPair pair, make_bulk_socket_pair());
  set_nonblocking(pair.theirs.get());
  const auto shell = std::make_shared<Shell>(loop, std::move(pair.ours));
  shell->dismissal()->when_cancelled([socket] { socket->close(); });
  shell->interrupt_on(cancellation);
  const std::shared_ptr<Toolbox> state(new Toolbox{std::move(toolbox),
                                                   terminal,
                                                   shell,
                                                   {loop, std::move(pair.theirs)},
                                                   {loop, socket, net::WebSocket::Side::client}});
  loop.spawn(carry_toolbox(state));

  const std::string line = raw_shell_line(mark);
  std::ignore = co_await shell->send(line);
  const Result<std::string> ready = co_await shell->next_word("raw-" + mark, kLongestStall);
  if (ready) co_return shell;
  const Shell::ExitInfo exit_info = co_await shell->end();
  co_return fail(Code::provider_unavailable,
                 concat("its terminal gave no shell: ", ready.error().message, exit_info.reason()),
                 "try again; its snapshot must have sh, stty and cat");
}

}  // namespace carrel::remote

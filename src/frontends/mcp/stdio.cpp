#include "frontends/mcp/stdio.h"

#include <boost/json/parse.hpp>

#include "frontends/mcp/server.h"
#include "frontends/mcp/transport.h"
#include "lib/async/own_thread.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "lib/json/line_reader.h"
#include "services/conversations/notice_inbox.h"

namespace carrel::frontends::mcp {
namespace {

constexpr size_t kMostOpenRequests = 256;
// A line needs room once this much of it has come without its end.
constexpr size_t kLongestLineWithoutRoom = size_t{256} << 10U;
// About what answering costs the event loop, beyond reading.
constexpr auto kWorkOfMessage = std::chrono::microseconds(300);

json::value id_from(std::string_view text) {
  json::error_code error;
  json::value id = json::parse(text, error);
  return is_request_id(id) ? id : json::value();
}

// The message, or the error to send back.
std::expected<json::value, json::value> parse_line(const Line& line) {
  if (line.too_large) {
    return std::unexpected(error_response(
        id_from(line.id), {kInvalidRequest, "too_large: the message is over the limit of 32 MiB"}));
  }
  Result<json::value> message = parse_json(line.text, "the message", {"params/arguments"});
  if (message) return std::move(*message);
  IdFinder finder;
  finder.feed(line.text);
  const Error& error = message.error();
  const RpcError failure = error.code == Code::too_large
                               ? RpcError{kInvalidRequest, "too_large: " + error.message}
                               : RpcError{kParseError, error.message};
  return std::unexpected(error_response(id_from(finder.id()), failure));
}

class Connection {
 public:
  Connection(const Services& services, const Authority* who, std::shared_ptr<Channel> client,
             std::unique_ptr<Transport> transport, std::shared_ptr<tools::ToolSession> tool_session)
      : loop_(services.loop),
        budgets_(services.budgets),
        payer_(tool_session->key(*who)),
        inbox_{&services.notices, who, tool_session->target().conversation},
        client_(std::move(client)),
        transport_(std::move(transport)),
        tool_session_(std::move(tool_session)),
        server_(loop_, tool_session_),
        writing_(loop_),
        changed_(loop_) {}

  static Task<> run(std::shared_ptr<Connection> self) {
    self->client_->when_over([weak = std::weak_ptr(self)] {
      const auto alive = weak.lock();
      if (alive) alive->server_.cancel_all();
      if (alive) alive->transport_->close();
    });
    const Sender sender = self->sender();
    Cancellation never;
    const SideTask announcing(self->loop_, self->server_.announce_changes(&sender, &never));
    LineReader reader;
    bool is_there = true;
    for (bool open = true; open;) {
      const std::optional<std::string_view> piece = co_await self->transport_->read();
      is_there = piece.has_value();
      if (!is_there) break;
      open = !piece->empty();
      const auto began = Clock::now();
      std::vector<Line> lines = open ? reader.feed(*piece) : reader.finish();
      co_await self->pace(Clock::now() - began);
      for (Line& line : lines) co_await self->take(std::move(line));
      if (reader.is_overlong()) self->room_ = {};
      if (reader.pending() > kLongestLineWithoutRoom)
        std::ignore = co_await self->budgets_.room_for_rest(&self->room_, self->payer_,
                                                            reader.pending(), self->patience());
    }
    self->room_ = {};
    if (!is_there) self->server_.cancel_all();
    std::optional<SideTask> watching;
    if (is_there && self->is_inside()) watching.emplace(self->loop_, self->cancel_when_gone());
    self->server_.stop_asking();
    while (self->open_requests_ > 0) co_await self->changed_.wait();
    self->tool_session_->cancel_paused_calls();
    co_await announcing.join();
    if (!watching) co_return;
    self->client_->send(wire::Kind::eof, wire::Stream::in);
    co_await watching->join();
  }

 private:
  bool is_inside() const { return tools::is_inside(tool_session_->frontend()); }

  Task<> cancel_when_gone() {
    std::ignore = co_await client_->reply();
    server_.cancel_all();
  }

  Sender sender() {
    return {.who = inbox_.who,
            .notify = [this](json::value message) { return send(std::move(message)); }};
  }

  Task<> pace(Clock::duration work) {
    return is_inside() ? budgets_.pace_sandbox(payer_, work)
                       : budgets_.pace_tenant(payer_.tenant, work);
  }

  // A stream has no way to refuse what it has not read, so it waits for room as long as it lasts.
  Budgets::Patience patience() const {
    return [this] { return !client_->over(); };
  }

  Task<std::expected<json::value, json::value>> parse(Line line) {
    const auto job = [&] { return parse_line(line); };
    if (line.text.size() > kLargestJsonOnLoop) co_return co_await on_own_thread(&loop_, job);
    co_return job();
  }

  Task<> take(Line line) {
    if (client_->over()) co_return;
    const size_t size = line.text.size();
    std::ignore = co_await budgets_.room_for_message(&room_, payer_, size, patience());
    Budgets::Lease room = std::move(room_);
    Budgets::fit(room, line.text);
    // Parsing and passing on a message takes a few nanoseconds for each byte.
    co_await pace(kWorkOfMessage + std::chrono::nanoseconds(2 * size));
    auto message = co_await parse(std::move(line));
    if (!message) {
      co_await send(std::move(message.error()));
      co_return;
    }
    // Past this limit nothing more is read until a call ends, which slows the client.
    const bool is_notification =
        (message->is_object() && !message->get_object().contains("id")) || is_response(*message);
    while (!is_notification && open_requests_ >= kMostOpenRequests) {
      co_await changed_.wait();
    }
    if (client_->over()) co_return;
    ++open_requests_;
    loop_.spawn(answer(std::move(*message), std::move(room)));
  }

  Task<> answer(json::value message, Budgets::Lease room) {
    const AtExit done([this, &room] {
      room = {};
      --open_requests_;
      changed_.notify();
    });
    Sender from = sender();
    std::optional<json::value> response = co_await server_.handle(std::move(message), &from);
    if (response) co_await send(std::move(*response));
    if (!is_broken_ && !from.carried.notices.empty())
      co_await acknowledge_when_written(inbox_, client_, from.carried.notices, "");
    const std::vector<Notice> for_user = tool_session_->session_notices().take_for_user();
    if (!for_user.empty()) co_await tell_notices(inbox_, client_, for_user);
  }

  Task<> send(json::value message) {
    const std::string line = json_text(message) + "\n";
    const Mutex::Lock lock = co_await writing_.lock();
    const bool written = co_await transport_->write(line);
    is_broken_ = is_broken_ || !written;
  }

  Loop& loop_;
  Budgets& budgets_;
  ConversationKey payer_;
  // For the line that is being read.
  Budgets::Lease room_;
  NoticeInbox inbox_;
  std::shared_ptr<Channel> client_;
  std::unique_ptr<Transport> transport_;
  std::shared_ptr<tools::ToolSession> tool_session_;
  Server server_;
  Mutex writing_;
  Event changed_;
  size_t open_requests_ = 0;
  bool is_broken_ = false;
};

}  // namespace

Task<Result<>> serve_stdio(const Services* services, const Authority* who,
                           std::shared_ptr<Channel> client, Fd streams, Target target) {
  CARREL_CO_CHECK(
      co_await services->conversations.describe(who, target, Conversations::Look::at_sources));
  CARREL_CO_TRY(auto transport, streams ? direct_transport(services->loop, streams)
                                        : channel_transport(client, wire::Stream::out));
  auto connection =
      std::make_shared<Connection>(*services, who, std::move(client), std::move(transport),
                                   std::make_shared<tools::ToolSession>(
                                       services->gateway, std::move(target), tools::Frontend::mcp));
  co_await Connection::run(std::move(connection));
  co_return Result<>();
}

Task<> serve_inside(const Services* services, const ShimConnection* shim) {
  const auto tool_session = std::make_shared<tools::ToolSession>(services->gateway, *shim);
  tool_session->turn_hooks() = services->turns.turn_hooks_for(*shim);
  return Connection::run(std::make_shared<Connection>(
      *services, &shim->principal->who, shim->channel,
      channel_transport(shim->channel, wire::Stream::in), tool_session));
}

}  // namespace carrel::frontends::mcp

#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "lib/json/mcp.h"
#include "lib/net/event_stream.h"
#include "services/tools/upstream/peers.h"

namespace carrel::tools {
namespace {

constexpr auto kTimeForCourtesies = std::chrono::seconds(1);
constexpr size_t kMostConnections = 256;

// A connection over MCP's Streamable HTTP transport.
class HttpPeer final : public Peer {
 public:
  HttpPeer(Loop& loop, ToolServer server, Web& web, const Secrets& secrets)
      : Peer(loop, server.key), server_(std::move(server)), web_(web), secrets_(secrets) {}

  bool is_heard() const override { return has_stream_; }

 private:
  std::shared_ptr<HttpPeer> shared() {
    return std::static_pointer_cast<HttpPeer>(shared_from_this());
  }

  Result<WebRequest> request_for(std::string method) const {
    WebRequest request{std::move(method), server_.endpoint.url};
    request.is_untrusted = server_.is_imported;
    CARREL_TRY(request.headers,
               expand_headers(server_.endpoint, secrets_, "tools.mcp." + server_.key));
    request.headers.emplace_back("accept", "application/json, text/event-stream");
    if (!version().empty()) request.headers.emplace_back("mcp-protocol-version", version());
    if (!session_.empty()) request.headers.emplace_back("mcp-session-id", session_);
    return request;
  }

  Result<WebRequest> post_for(const Outgoing& outgoing) const {
    if (outgoing.message.empty()) return request_for("GET");
    CARREL_TRY(WebRequest request, request_for("POST"));
    request.body = json_text(outgoing.message);
    request.headers.emplace_back("content-type", "application/json");
    if (!is_stateless()) return request;
    const std::string method = text_at(&outgoing.message, "method");
    request.headers.emplace_back("mcp-method", method);
    if (method == "tools/call")
      request.headers.emplace_back(
          "mcp-name", mirrored_value(text_at(object_at(&outgoing.message, "params"), "name")));
    request.headers.insert(request.headers.end(), outgoing.headers.begin(), outgoing.headers.end());
    return request;
  }

  void transmit(std::shared_ptr<Outgoing> outgoing) override {
    if (under_way_.size() >= kMostConnections)
      return outgoing->answer->give(fail(Code::tool_unavailable, "has too many requests open"));
    loop().spawn(carry(shared(), std::move(outgoing)));
  }

  void open_stream() override { transmit(prepare({})); }
  bool cancels_by_closing() const override { return is_stateless(); }

  void hang_up() override {
    for (Outgoing* each : std::exchange(under_way_, {})) each->abandoned.cancel();
    if (!session_.empty()) loop().spawn(end_session(shared()));
  }

  static Task<> end_session(std::shared_ptr<HttpPeer> self) {
    const TimeLimit limit(self->loop(), kTimeForCourtesies, nullptr);
    const Result<WebRequest> request = self->request_for("DELETE");
    if (request) std::ignore = co_await self->web_.send(*request, limit.get());
  }

  static bool is_stream(const Outgoing& outgoing) {
    return outgoing.message.empty() ||
           text_at(&outgoing.message, "method") == "subscriptions/listen";
  }

  static Task<> carry(std::shared_ptr<HttpPeer> self, std::shared_ptr<Outgoing> outgoing) {
    self->under_way_.insert(outgoing.get());
    const AtExit forget([&] { self->under_way_.erase(outgoing.get()); });
    const bool is_request =
        outgoing->message.contains("id") && outgoing->message.contains("method");
    std::optional<TimeLimit> limit;
    if (!is_request && !is_stream(*outgoing))
      limit.emplace(self->loop(), self->server_.timeout, &outgoing->abandoned);
    const auto began = Clock::now();
    Result<> carried =
        co_await self->round_trip(outgoing.get(), limit ? limit->get() : &outgoing->abandoned);
    if (carried && is_request)
      carried = fail(Code::tool_failed, "ended its response without an answer");
    if (carried) outgoing->answer->give(json::object());
    if (!carried) outgoing->answer->give(std::unexpected(carried.error()));
    if (!is_stream(*outgoing) || !std::exchange(self->has_stream_, false) || self->ending())
      co_return;
    // Proxies cut idle streams. Notifications sent in the gap are lost, so the tool list may be
    // stale.
    self->list_changed();
    if (Clock::now() - began > kTimeForCourtesies)
      self->is_stateless() ? self->subscribe() : self->open_stream();
  }

  Task<Result<>> round_trip(Outgoing* outgoing, Cancellation* cancellation) {
    const Result<WebRequest> request = post_for(*outgoing);
    if (!request)
      co_return fail(Code::tool_unavailable, "cannot be asked: " + request.error().message);
    const auto sent = co_await web_.send(*request, cancellation);
    if (!sent && is_retryable(sent.error().code))
      co_return fail(Code::tool_unavailable, "is down or out of reach: " + sent.error().message);
    if (!sent) co_return fail(Code::tool_failed, "gave no answer: " + sent.error().message);
    WebResponse* response = sent->get();
    if (version().empty()) session_ = response->head().header("mcp-session-id");
    if (response->status() / 100 != 2) co_return co_await take_refusal(outgoing, response);
    if (response->head().lists("content-type", "text/event-stream"))
      co_return co_await take_events(outgoing, response);
    const Result<std::string> body = co_await response->read_all(kLargestJson);
    if (!body)
      co_return fail(body.error().code == Code::too_large ? Code::too_large : Code::tool_failed,
                     "gave no whole answer: " + body.error().message);
    if (!trim(*body).empty()) take_text(*body);
    co_return Result<>();
  }

  Task<Result<>> take_refusal(Outgoing* outgoing, WebResponse* response) {
    const int status = response->status();
    const Result<std::string> body = co_await response->read_all(size_t{1} << 20U);
    Result<json::value> said = parse_json(body.value_or(""), "");
    const bool is_rpc_error = said && object_at(said->if_object(), "error") != nullptr;
    // For an unknown session, the specification requires 404. The reference server sends 400, which
    // a server could also send after acting on the request.
    const bool names_session = lower_case(body.value_or("")).contains("session");
    const bool answers_call = is_rpc_error && !id_of(*said).is_null() && !names_session;
    if (!session_.empty() && !is_stream(*outgoing) &&
        (status == 404 ? !answers_call : status == 400 && names_session)) {
      const Error forgotten{status == 404 ? Code::tool_unavailable : Code::tool_failed,
                            "no longer knows this conversation's session", ""};
      outgoing->answer->give(std::unexpected(forgotten));
      session_.clear();
      end(forgotten);
    } else if (is_rpc_error && status != 401 && status != 403) {
      outgoing->answer->give(std::move(said->get_object()));
    }
    const std::string_view location = response->head().header("location");
    co_return fail(
        Code::tool_failed,
        concat("answered with HTTP status ", status,
               status == 401 || status == 403 ? " (check its headers)" : "",
               location.empty() ? "" : concat(" (set its url to ", quote(location), ")")));
  }

  Task<Result<>> take_events(Outgoing* outgoing, WebResponse* response) {
    if (is_stream(*outgoing)) has_stream_ = true;
    std::optional<Timer> cut;
    for (net::EventStreamReader reader(kLargestJson);;) {
      const Result<std::string_view> piece = co_await response->read();
      if (!piece)
        co_return fail(Code::tool_failed, "gave no whole answer: " + piece.error().message);
      if (piece->empty()) co_return Result<>();
      const auto began = Clock::now();
      const auto events = reader.feed(*piece);
      if (!events)
        co_return fail(Code::too_large, "gave an answer that is over the limit of 32 MiB");
      for (const std::string& data : *events) {
        if (!trim(data).empty()) take_text(data);
      }
      // After the answer, the stream is read only so that the connection can be reused.
      if (outgoing->answer->value() && !cut)
        cut.emplace(loop(), kTimeForCourtesies, [outgoing] { outgoing->abandoned.cancel(); });
      co_await pace(began, piece->size());
    }
  }

  ToolServer server_;
  Web& web_;
  const Secrets& secrets_;
  std::string session_;
  bool has_stream_ = false;
  std::set<Outgoing*> under_way_;
};

}  // namespace

Result<net::Headers> expand_headers(const WebEndpoint& endpoint, const Secrets& secrets,
                                    std::string_view place) {
  net::Headers headers;
  for (const auto& [name, value] : endpoint.headers) {
    CARREL_TRY(std::string expanded, secrets.expand_header(value, place));
    headers.emplace_back(name, std::move(expanded));
  }
  return headers;
}

std::string mirrored_value(std::string_view text) {
  const bool is_plain =
      trim(text) == text && !text.starts_with(mcp_words::kEncodedStart) &&
      std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
  return is_plain ? std::string(text)
                  : concat(mcp_words::kEncodedStart, to_base64(text), mcp_words::kEncodedEnd);
}

std::shared_ptr<Peer> http_peer(Loop& loop, const ToolServer& server, Web& web,
                                const Secrets& secrets) {
  return std::make_shared<HttpPeer>(loop, server, web, secrets);
}

}  // namespace carrel::tools

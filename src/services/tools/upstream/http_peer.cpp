#include "lib/async/time_limit.h"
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
constexpr int kMostFruitlessResumptions = 5;
constexpr uint64_t kUsualRetryMs = 1000;
constexpr uint64_t kLongestRetryMs = 30'000;

// A connection over MCP's Streamable HTTP transport, or over the SSE transport before it, in which
// all answers come on one stream.
class HttpPeer final : public Peer {
 public:
  HttpPeer(Loop& loop, ToolServer server, HttpClient& http_client, const Secrets& secrets,
           Logins& logins)
      : Peer(loop, server.key),
        server_(std::move(server)),
        http_client_(http_client),
        secrets_(secrets),
        logins_(logins) {}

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
    if (!messages_url_.empty()) request.url = messages_url_;
    request.body = json_text(outgoing.message);
    request.headers.emplace_back("content-type", "application/json");
    if (!is_stateless()) return request;
    const std::string method = text_at(&outgoing.message, "method");
    request.headers.emplace_back("mcp-method", method);
    if (method == "tools/call" || method == "prompts/get" || method == "resources/read")
      request.headers.emplace_back(
          "mcp-name", mirrored_value(text_at(object_at(&outgoing.message, "params"),
                                             method == "resources/read" ? "uri" : "name")));
    request.headers.insert(request.headers.end(), outgoing.headers.begin(), outgoing.headers.end());
    return request;
  }

  void transmit(std::shared_ptr<Outgoing> outgoing) override {
    if (under_way_.size() >= kMostConnections)
      return outgoing->answer->give(fail(Code::tool_unavailable, "has too many requests open"));
    loop().spawn(carry(shared(), std::move(outgoing)));
  }

  void open_stream() override {
    if (messages_url_.empty()) transmit(prepare({}));
  }
  bool cancels_by_closing() const override { return is_stateless(); }

  void hang_up() override {
    for (Outgoing* each : std::exchange(under_way_, {})) each->abandoned.cancel();
    if (!session_.empty()) loop().spawn(end_session(shared()));
  }

  static Task<> end_session(std::shared_ptr<HttpPeer> self) {
    const TimeLimit limit(self->loop(), kTimeForCourtesies, nullptr);
    const Result<WebRequest> request = self->request_for("DELETE");
    if (request) std::ignore = co_await self->send(*request, limit.get());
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
    if (carried && is_request && !self->messages_url_.empty()) co_return;
    if (carried && is_request)
      carried = fail(Code::tool_failed, "ended its response without an answer");
    if (carried) outgoing->answer->give(json::object());
    if (!carried) outgoing->answer->give(std::unexpected(carried.error()));
    if (!is_stream(*outgoing) || !std::exchange(self->has_stream_, false) || self->ending())
      co_return;
    if (!self->messages_url_.empty())
      co_return self->end({Code::tool_failed, "closed its stream of answers", ""});
    // Proxies cut idle streams. Notifications sent in the gap are lost, so the tool list may be
    // stale.
    self->list_changed();
    if (Clock::now() - began > kTimeForCourtesies)
      self->is_stateless() ? self->subscribe() : self->open_stream();
  }

  // A server that answers 401 has not acted, so the request is sent again with a renewed token.
  Task<Result<std::shared_ptr<WebResponse>>> send(WebRequest request, Cancellation* cancellation) {
    if (server_.endpoint.headers.contains("authorization"))
      co_return co_await http_client_.send(std::move(request), cancellation);
    std::shared_ptr<WebResponse> response;
    std::string rejected;
    for (int attempt = 0; attempt < 2 && (!response || response->status() == 401); ++attempt) {
      const Result<std::string> token = co_await logins_.token_for(&server_, rejected);
      if (!token)
        co_return fail(Code::tool_unavailable,
                       "its login could not be renewed: " + token.error().message);
      if (token->empty() && !response)
        co_return co_await http_client_.send(std::move(request), cancellation);
      if (*token == rejected) break;
      request.headers = net::without(std::move(request.headers), "authorization");
      request.headers.emplace_back("authorization", "Bearer " + *token);
      CARREL_CO_TRY(response, co_await http_client_.send(request, cancellation));
      rejected = *token;
    }
    co_return response;
  }

  // Opens the SSE transport's stream, whose first event says where to post. If there is none,
  // the result is `refused`, unless the server wants a sign-in for that stream.
  Task<Result<>> try_older_transport(Result<> refused, Cancellation* cancellation) {
    has_tried_older_transport_ = true;
    const std::shared_ptr<Outgoing> stream = prepare({});
    transmit(stream);
    co_await stream->answer->wait(cancellation, Clock::now() + (server_.timeout / 3));
    if (!messages_url_.empty()) co_return Result<>();
    stream->abandoned.cancel();
    const auto& answer = stream->answer->value();
    if (answer && !*answer && answer->error().code == Code::tool_unavailable)
      co_return std::unexpected(answer->error());
    co_return refused;
  }

  // The headers may hold a credential, so they go to no other origin.
  void take_endpoint(Outgoing* stream, std::string_view given) {
    const WebUrl own = parse_web_url(server_.endpoint.url).value_or(WebUrl());
    const std::string path = own.target.substr(0, own.target.find('?'));
    const std::string url =
        given.contains("://")
            ? std::string(given)
            : concat(origin_of(own),
                     given.starts_with('/')   ? ""
                     : given.starts_with('?') ? path
                                              : path.substr(0, path.rfind('/') + 1),
                     given);
    if (const Result<WebUrl> named = parse_web_url(url);
        named && origin_of(*named) == origin_of(own))
      messages_url_ = url;
    stream->answer->give(json::object());
  }

  Task<Result<>> round_trip(Outgoing* outgoing, Cancellation* cancellation) {
    const Result<WebRequest> request = post_for(*outgoing);
    if (!request)
      co_return fail(Code::tool_unavailable, "cannot be asked: " + request.error().message);
    const auto sent = co_await send(*request, cancellation);
    if (!sent && is_retryable(sent.error().code))
      co_return fail(Code::tool_unavailable, "is down or out of reach: " + sent.error().message);
    if (!sent) co_return fail(Code::tool_failed, "gave no answer: " + sent.error().message);
    WebResponse* response = sent->get();
    if (version().empty()) session_ = response->head().header("mcp-session-id");
    if (response->status() / 100 != 2) {
      const Result<> refused = co_await take_refusal(outgoing, response);
      const int status = response->status();
      if (!version().empty() || has_tried_older_transport_ || outgoing->answer->value() ||
          (status != 400 && status != 404 && status != 405))
        co_return refused;
      CARREL_CO_CHECK(co_await try_older_transport(refused, cancellation));
      co_return co_await round_trip(outgoing, cancellation);
    }
    if (response->head().lists("content-type", "text/event-stream"))
      co_return co_await follow_events(outgoing, *sent, cancellation);
    // The SSE transport's server says no more than that it has taken the message.
    if (!messages_url_.empty()) co_return co_await skip_body(response);
    const Result<std::string> body = co_await response->read_all(kLargestJson);
    if (!body)
      co_return fail(body.error().code == Code::too_large ? Code::too_large : Code::tool_failed,
                     "gave no whole answer: " + body.error().message);
    if (!trim(*body).empty()) take_text(*body, outgoing);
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
    } else if (is_rpc_error && status != 401 && status != 403 &&
               !(version().empty() && status == 405)) {
      outgoing->answer->give(std::move(said->get_object()));
    }
    const std::string_view location = response->head().header("location");
    const std::string_view challenge = response->head().header("www-authenticate");
    if (!server_.endpoint.headers.contains("authorization") &&
        lower_case(challenge).starts_with("bearer") && (status == 401 || status == 403))
      co_return fail(Code::tool_unavailable,
                     concat("wants a sign-in", status == 403 ? " with more rights" : "",
                            ": run `carrel tools login ", server_.key,
                            "`, with the same -e, -c or --mcp-config"));
    co_return fail(
        Code::tool_failed,
        concat("answered with HTTP status ", status,
               status == 401 || status == 403 ? " (check its headers)" : "",
               location.empty() ? "" : concat(" (set its url to ", quote(location), ")")));
  }

  static Task<Result<>> skip_body(WebResponse* response) {
    std::ignore = co_await response->read_all(size_t{64} << 10U);
    co_return Result<>();
  }

  // A server that gives its events ids may close a request's stream, and expects it to be resumed.
  Task<Result<>> follow_events(Outgoing* outgoing, std::shared_ptr<WebResponse> response,
                               Cancellation* cancellation) {
    std::string last_id;
    uint64_t retry_ms = kUsualRetryMs;
    Result<> read;
    for (int fruitless = 0; fruitless < kMostFruitlessResumptions;) {
      net::EventStreamReader reader(kLargestJson);
      if (response) read = co_await take_events(outgoing, response.get(), &reader);
      // An open stream with no news is a server that is polled, and the call's own time limit ends
      // that.
      fruitless = response ? 0 : fruitless + 1;
      if (!reader.last_id().empty()) last_id = reader.last_id();
      retry_ms = std::clamp<uint64_t>(reader.retry_ms().value_or(retry_ms), 10, kLongestRetryMs);
      if (last_id.empty() || has_control_character(last_id) || is_stream(*outgoing) ||
          (!read && read.error().code == Code::too_large))
        break;
      co_await outgoing->answer->wait(cancellation,
                                      Clock::now() + std::chrono::milliseconds(retry_ms));
      if (outgoing->answer->value() || cancellation->cancelled()) break;
      CARREL_CO_TRY(WebRequest request, request_for("GET"));
      request.headers.emplace_back("last-event-id", last_id);
      response = (co_await send(request, cancellation)).value_or(nullptr);
      if (response && response->status() / 100 == 4) break;
      if (response && !response->head().lists("content-type", "text/event-stream"))
        response.reset();
    }
    co_return read;
  }

  Task<Result<>> take_events(Outgoing* outgoing, WebResponse* response,
                             net::EventStreamReader* reader) {
    if (is_stream(*outgoing)) has_stream_ = true;
    for (std::optional<Timer> cut;;) {
      const Result<std::string_view> piece = co_await response->read();
      if (!piece)
        co_return fail(Code::tool_failed, "gave no whole answer: " + piece.error().message);
      if (piece->empty()) co_return Result<>();
      const auto began = Clock::now();
      const auto events = reader->feed(*piece);
      if (!events)
        co_return fail(Code::too_large, "gave an answer that is over the limit of 32 MiB");
      for (const std::string& data : *events) {
        if (outgoing->message.empty() && version().empty() && messages_url_.empty()) {
          take_endpoint(outgoing, trim(data));
        } else if (!trim(data).empty()) {
          take_text(data, is_stream(*outgoing) ? nullptr : outgoing);
        }
      }
      // After the answer, the stream is read only so that the connection can be reused.
      if (outgoing->answer->value() && !outgoing->message.empty() && !cut)
        cut.emplace(loop(), kTimeForCourtesies, [outgoing] { outgoing->abandoned.cancel(); });
      co_await pace(began, piece->size());
    }
  }

  ToolServer server_;
  HttpClient& http_client_;
  const Secrets& secrets_;
  Logins& logins_;
  std::string session_;
  // Where the SSE transport takes messages. Empty for the newer transport.
  std::string messages_url_;
  bool has_tried_older_transport_ = false;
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

std::shared_ptr<Peer> http_peer(Loop& loop, const ToolServer& server, HttpClient& http_client,
                                const Secrets& secrets, Logins& logins) {
  return std::make_shared<HttpPeer>(loop, server, http_client, secrets, logins);
}

}  // namespace carrel::tools

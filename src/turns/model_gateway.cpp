#include "turns/model_gateway.h"

#include <boost/json/serialize.hpp>

#include "base/scope.h"
#include "base/text.h"
#include "egress/echo_filter.h"
#include "turns/model_api.h"

namespace carrel::turns {
namespace {

using namespace std::chrono_literals;

constexpr size_t kLargestRefusal = size_t{1} << 20U;
constexpr size_t kLargestRequest = 2 * kLargestJson;
constexpr size_t kMostRequestBytes = 4 * kLargestRequest;
constexpr Clock::duration kFirstRetry = 500ms;
constexpr Clock::duration kLongestRetry = 30s;

bool is_key_header(std::string_view name) {
  return name == "authorization" || name == "x-api-key" || name == "x-goog-api-key";
}

// Answers are asked for uncompressed, so that they can be read on their way.
bool is_of_one_hop(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"host", "connection", "keep-alive", "content-length", "transfer-encoding", "accept-encoding",
       "te", "upgrade", "expect", "cookie", "set-cookie", "proxy-authorization", "location",
       "x-http-method-override"});
  return std::ranges::count(kNames, name) > 0;
}

Task<> pump(std::shared_ptr<Channel> connection, std::shared_ptr<net::Socket> sink,
            std::shared_ptr<Cancellation> gone) {
  for (;;) {
    const Result<wire::Frame> frame = co_await connection->next();
    if (!frame || frame->kind == wire::Kind::result) break;
    // No HTTP client closes one direction alone.
    if (frame->kind == wire::Kind::eof) gone->cancel();
    if (frame->kind == wire::Kind::data) co_await sink->write(frame->payload);
  }
  gone->cancel();
}

std::string refusal_of(const Error& error, int status) {
  const json::object inner{{"type", code_name(error.code)},
                           {"code", status},
                           {"message", to_utf8("carrel: " + masked(error.message))}};
  const std::string body = json::serialize(json::object{{"type", "error"}, {"error", inner}});
  return net::format_head(net::status_line(status), {{"content-type", "application/json"},
                                                     {"content-length", concat(body.size())}}) +
         body;
}

// One request of a harness, and its answer.
class Passing {
 public:
  Passing(Loop& loop, Web& web, Channel& connection, const net::Head& head, std::string body)
      : loop_(loop), web_(web), connection_(connection), head_(head), body_(std::move(body)) {}

  // False if the connection can serve no other.
  Task<bool> run(std::shared_ptr<Turn> turn, std::shared_ptr<Cancellation> gone) {
    turn_ = std::move(turn);
    const Result<> checked = check();
    if (!checked) co_return co_await refuse(checked.error(), 403);
    Result<ModelAccess> access = co_await turn_->admit(&request_, gone.get());
    if (!access) co_return co_await refuse(access.error(), 403);
    access_ = std::move(*access);
    keys_ = {access_.key};
    for (Cancellation* cause : {gone.get(), &turn_->model_cutoff()}) {
      cause->when_cancelled([weak = std::weak_ptr(cut_)] {
        if (const auto cut = weak.lock()) cut->cancel();
      });
    }
    const AtExit always_report([this] { report(); });
    const auto response = co_await send();
    if (!response) {
      if (!cut_->cancelled())
        report_.failure = {
            {Code::model_error, "the model could not be reached: " + response.error().message,
             "check the model's url and the network"},
            true};
      report();
      const Error error = report_.failure ? report_.failure->error : response.error();
      co_return co_await refuse(error, 502);
    }
    report_.status = (*response)->status();
    if (report_.status / 100 != 2) co_return co_await pass_refusal(response->get());
    co_return co_await pass_answer(response->get());
  }

 private:
  Result<> check() {
    const auto shows_placeholder = [this](const auto& header) {
      return is_key_header(header.first) && header.second.ends_with(turn_->placeholder());
    };
    if (!turn_ || turn_->placeholder().empty())
      return fail(Code::forbidden, "no turn is under way, so the model is not served");
    if (std::ranges::none_of(head_.headers, shows_placeholder))
      return fail(Code::forbidden,
                  "the request lacks the placeholder key that the harness was given");
    const std::string_view path = std::string_view(head_.target).substr(0, head_.target.find('?'));
    const std::optional<Errand> errand = errand_of(turn_->api(), head_.method, path);
    if (!errand)
      return fail(Code::forbidden, concat("the model gateway does not pass on ",
                                          quote(concat(head_.method, " ", path))));
    request_.generates = errand == Errand::generate;
    if (!request_.generates) return {};
    CARREL_TRY(request_.body, parse_json(to_utf8(body_), "the request"));
    request_.tools = tools_offered(request_.body);
    return {};
  }

  // A model keeps nothing of a request that it has refused, so these may be sent again.
  Task<Result<std::shared_ptr<WebResponse>>> send() {
    WebRequest request{head_.method, upstream_url(access_.url, head_.target), {}, body_};
    std::ranges::copy_if(head_.headers, std::back_inserter(request.headers),
                         [](const auto& header) {
                           return !is_of_one_hop(header.first) && !is_key_header(header.first);
                         });
    if (!access_.key.empty()) request.headers.push_back(key_header(access_.api, access_.key));
    for (Clock::duration pause = kFirstRetry;; pause = std::min(2 * pause, kLongestRetry)) {
      auto response = co_await web_.send(request, cut_.get());
      if (++report_.attempts > access_.retries || cut_->cancelled() ||
          (response && !is_passing_status((*response)->status())))
        co_return response;
      const std::chrono::seconds asked(std::min<uint64_t>(
          parse_unsigned(response ? (*response)->head().header("retry-after") : "").value_or(0),
          3600));
      if (asked > 2 * kLongestRetry) co_return response;
      const auto never = std::make_shared<Promise<bool>>(loop_);
      const auto deadline = Clock::now() + std::max<Clock::duration>(pause, asked);
      co_await never->wait(cut_.get(), deadline);
    }
  }

  std::string without_key(std::string_view text) const {
    EchoFilter filter;
    std::string shown = filter.pass(keys_, text);
    return shown + filter.release();
  }

  std::string head_for(const WebResponse& response) const {
    net::Headers headers{{"transfer-encoding", "chunked"}};
    for (const auto& [name, value] : response.head().headers) {
      if (!is_of_one_hop(name) && !is_key_header(name))
        headers.emplace_back(name, without_key(value));
    }
    return net::format_head(net::status_line(response.status()), headers);
  }

  Task<bool> write(std::string bytes) {
    co_return co_await connection_.write(wire::Stream::in, bytes);
  }

  Task<bool> refuse(const Error& error, int status) { return write(refusal_of(error, status)); }

  Task<bool> pass_refusal(WebResponse* response) {
    const Result<std::string> read = co_await response->read_all(kLargestRefusal);
    const std::string body = is_encoded(*response) ? "" : without_key(read.value_or(""));
    report_.failure = refusal_by_model(report_.status, body);
    // Before the harness hears of it, and says something of its own.
    report();
    const std::string whole = concat(
        head_for(*response), body.empty() ? "" : net::format_chunk(body), net::format_chunk(""));
    co_return co_await write(whole);
  }

  static bool is_encoded(const WebResponse& response) {
    const std::string_view encoding = response.head().header("content-encoding");
    return !encoding.empty() && encoding != "identity";
  }

  Task<bool> pass_answer(WebResponse* response) {
    if (is_encoded(*response)) {
      report_.failure = {
          {Code::model_error,
           "the model compressed its answer unasked, so it could be neither counted nor checked",
           "turn that off in the proxy"},
          false};
      report();
      const Error error = report_.failure->error;
      co_return co_await refuse(error, 502);
    }
    turn_->take_acceptance(request_);
    reader_.emplace(response->head().lists("content-type", "text/event-stream"), body_.size());
    bool is_heard = co_await write(head_for(*response));
    EchoFilter filter;
    for (bool more = true; more && is_heard;) {
      const Result<std::string_view> piece = co_await response->read();
      if (!piece) co_return false;
      more = !piece->empty();
      std::string shown = more ? filter.pass(keys_, *piece) : filter.release();
      reader_->feed(shown);
      if (request_.generates) turn_->take_usage_so_far(request_, reader_->usage());
      if (!more || reader_->failure()) report();
      shown =
          concat(shown.empty() ? "" : net::format_chunk(shown), more ? "" : net::format_chunk(""));
      is_heard = co_await write(std::move(shown));
    }
    if (!is_heard) cut_->cancel();
    co_return is_heard;
  }

  void report() {
    if (std::exchange(is_reported_, true)) return;
    if (reader_) {
      reader_->finish();
      report_.usage = reader_->usage();
      report_.failure = reader_->failure();
      report_.shortfall = reader_->shortfall();
    } else if (report_.status == 0 && cut_->cancelled()) {
      // The model may have read it, and will charge for that.
      report_.usage = AnswerReader(false, body_.size()).usage();
    }
    report_.is_abandoned =
        !report_.failure && cut_->cancelled() && !(reader_ && reader_->is_whole());
    if (reader_ && !report_.failure && !report_.is_abandoned && !reader_->is_whole())
      report_.failure = {
          {Code::model_error, "the model's answer was cut short, or is not that of its API",
           "try again; if it happens again, check the model's url"},
          true};
    report_.duration = Clock::now() - began_;
    turn_->take_report(request_, report_);
  }

  Loop& loop_;
  Web& web_;
  Channel& connection_;
  const net::Head& head_;
  std::string body_;
  std::shared_ptr<Turn> turn_;
  ModelRequest request_;
  ModelAccess access_;
  std::vector<std::string> keys_;
  std::shared_ptr<Cancellation> cut_ = std::make_shared<Cancellation>();
  std::optional<AnswerReader> reader_;
  ModelReport report_;
  bool is_reported_ = false;
  Clock::time_point began_ = Clock::now();
};

// Adds to `held`, and to the desk's count, all that it reads.
Task<Result<std::string>> read_request(net::HttpReader* reader, Desk* desk, size_t* held) {
  CARREL_CO_CHECK(co_await reader->read_head());
  std::string body;
  while (!reader->finished()) {
    CARREL_CO_TRY(const std::string_view piece, co_await reader->read_body());
    *held += piece.size();
    desk->request_bytes += piece.size();
    if (*held > kLargestRequest || desk->request_bytes > kMostRequestBytes)
      co_return fail(Code::too_large, "a request may have 64 MiB, and all at once 256 MiB");
    body += piece;
  }
  co_return body;
}

}  // namespace

Task<> serve_model_connection(Loop* loop, Web* web, std::shared_ptr<Channel> connection,
                              std::shared_ptr<Desk> desk) {
  // The reader of HTTP takes a socket.
  Result<SocketPair> pair = make_bulk_socket_pair();
  if (!pair) co_return;
  const auto requests = std::make_shared<net::Socket>(*loop, std::move(pair->ours));
  const auto gone = std::make_shared<Cancellation>();
  gone->when_cancelled([requests] { requests->close(); });
  const SideTask pumping(
      *loop, pump(connection, std::make_shared<net::Socket>(*loop, std::move(pair->theirs)), gone));
  for (bool goes_on = true; goes_on;) {
    net::HttpReader reader(*requests, net::HttpReader::Kind::request);
    size_t held = 0;
    const AtExit release([&desk, &held] { desk->request_bytes -= held; });
    Result<std::string> body = co_await read_request(&reader, desk.get(), &held);
    if (!body && body.error().code == Code::too_large) {
      const std::string refusal = refusal_of(body.error(), 413);
      co_await connection->write(wire::Stream::in, refusal);
    }
    if (!body) break;
    Passing passing(*loop, *web, *connection, reader.head(), std::move(*body));
    const std::shared_ptr<Turn> turn = desk->turn;
    goes_on = co_await passing.run(turn, gone);
    goes_on = goes_on && reader.head().keep_alive;
  }
  requests->close();
  connection->send(wire::Kind::eof, wire::Stream::in);
  co_await pumping.join();
}

}  // namespace carrel::turns

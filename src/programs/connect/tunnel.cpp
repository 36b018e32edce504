#include "programs/connect/tunnel.h"

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "lib/json/json.h"
#include "lib/net/http.h"
#include "lib/net/tcp.h"
#include "lib/net/websocket.h"
#include "protocol/codec.h"
#include "protocol/daemon_calls.h"

namespace carrel::connect {
namespace {

using namespace std::chrono_literals;

class Tunnel {
 public:
  Tunnel(Fd stream, Fd report) : stream_(std::move(stream)), report_(std::move(report)) {}

  void run() { loop_.run(live()); }

 private:
  Task<> live() {
    const Result<> opened = co_await open();
    if (!opened) write_fully(report_.get(), wire::encode(opened.error()));
    report_.reset();
    if (opened) {
      const auto framed =
          std::make_shared<net::WebSocket>(loop_, server_, net::WebSocket::Side::client);
      co_await net::bridge(&loop_, framed,
                           std::make_shared<net::Socket>(loop_, std::move(stream_)));
    }
    finished_ = true;
    changed_.notify();
  }

  Task<> keep_time() {
    while (!finished_) {
      server_->check_time(Clock::now());
      co_await changed_.wait_until(Clock::now() + 1s);
    }
  }

  std::unexpected<Error> unreachable(std::string_view why, std::string_view hint) const {
    return fail(Code::daemon_unavailable,
                concat("cannot reach the server at ", url_.text(), ": ", why),
                concat("nothing was run, here or there; ", hint));
  }

  Task<Result<>> open() {
    CARREL_CO_TRY(url_,
                  parse_server_url(trim(environment_variable(wire::kUrlVariable).value_or(""))));
    const std::string token(trim(environment_variable(wire::kTokenVariable).value_or("")));
    if (token.empty() || has_control_character(token)) {
      co_return fail(Code::unauthenticated, "CARREL_URL is set, but CARREL_TOKEN holds no token",
                     "make one on the server with `carrel token create`, or unset CARREL_URL");
    }
    Result<Fd> socket = net::connect_to(url_);
    if (!socket)
      co_return unreachable(socket.error().message, "check CARREL_URL, and that it runs");
    server_ = std::make_shared<net::Socket>(loop_, std::move(*socket));
    server_->limit_waits(std::nullopt, Clock::now() + 30s);
    loop_.spawn(keep_time());
    if (url_.tls) {
      CARREL_CO_TRY(const net::Tls tls, net::Tls::for_client());
      const Result<> secured = co_await server_->connect_tls(&tls, url_.host);
      if (!secured) {
        co_return unreachable(
            "TLS failed: " + secured.error().message,
            "check that it serves https; SSL_CERT_FILE names an authority to trust");
      }
    }
    CARREL_CO_CHECK(co_await upgrade(token));
    server_->limit_waits(std::nullopt, std::nullopt);
    co_return Result<>();
  }

  Task<Result<>> upgrade(std::string token) {
    const std::string key = to_base64(random_bytes(16));
    net::Headers headers = net::websocket_request_headers(key);
    headers.insert(headers.begin(), {{"Host", url_.text()}, {"Authorization", "Bearer " + token}});
    const std::string request =
        net::format_head(concat("GET ", url_.prefix, wire::kCliRoute, " HTTP/1.1"), headers);
    co_await server_->write(request);
    net::HttpReader response(*server_, net::HttpReader::Kind::response);
    const Result<> read = co_await response.read_head();
    if (!read)
      co_return unreachable(read.error().message,
                            "check whether CARREL_URL should say http or https");
    if (net::accepts_websocket(response.head(), key)) co_return Result<>();
    std::string body;
    while (body.size() < net::kLargestHead) {
      const Result<std::string_view> piece = co_await response.read_body();
      if (!piece || piece->empty()) break;
      body += *piece;
    }
    co_return refusal(response.head().status, body);
  }

  std::unexpected<Error> refusal(int status, const std::string& body) const {
    const auto parsed = parse_json(body, "");
    const json::object* error = object_at(parsed ? parsed->if_object() : nullptr, "error");
    if (const auto code = parse_code(text_at(error, "code")); code && status != 404) {
      return fail(*code, text_at(error, "message"), text_at(error, "hint"));
    }
    return unreachable(concat("it answered ", status, ", and not as Carrel does"),
                       "check CARREL_URL, which has no /v1, and that any proxy passes WebSockets");
  }

  Loop loop_;
  Event changed_{loop_};
  Fd stream_;
  Fd report_;
  ServerUrl url_;
  std::shared_ptr<net::Socket> server_;
  bool finished_ = false;
};

}  // namespace

void run_tunnel(Fd stream, Fd report) { Tunnel(std::move(stream), std::move(report)).run(); }

}  // namespace carrel::connect

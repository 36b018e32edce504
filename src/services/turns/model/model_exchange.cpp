#include "services/turns/model/model_exchange.h"

#include "egress/echo_filter.h"
#include "lib/base/quantity.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "lib/net/proxy.h"
#include "services/turns/model/answer_hold.h"
#include "services/turns/model/answer_reader.h"
#include "services/turns/model/model_api.h"
#include "services/turns/model/request_policy.h"
#include "services/turns/model/retry_policy.h"

namespace carrel::turns {
namespace {

constexpr size_t kLargestRefusal = size_t{1} << 20U;
// An error can be followed by the event that explains it, but a server may never close the stream.
constexpr auto kTimeAfterError = std::chrono::seconds(2);

// accept-encoding is among these so that answers arrive uncompressed, and can be parsed.
constexpr std::string_view kUnforwarded =
    "authorization x-api-key x-goog-api-key host connection keep-alive accept-encoding te trailer "
    "upgrade "
    "expect cookie set-cookie proxy-authorization location x-http-method-override";

int status_for(const Error& refusal) { return refusal.code == Code::invalid_request ? 400 : 403; }

// Recognizes OpenSSL's messages for an untrusted server, and for a server that speaks no TLS.
Failure failure_to_reach(const Error& error) {
  const std::string& cause = error.message;
  const bool is_distrusted = cause.contains("certificate") || cause.ends_with(" mismatch");
  const bool lacks_tls = cause.contains("wrong version number");
  return {
      {Code::model_error, "the model could not be reached: " + cause,
       is_distrusted ? "check the model's url, or name its authority in the daemon's SSL_CERT_FILE"
       : lacks_tls   ? "that server speaks no TLS, so start the model's url with http://"
                     : "check the model's url and the network"},
      !is_distrusted && !lacks_tls};
}

std::string error_body(const Error& error, int status) {
  const json::object inner{{"type", code_name(error.code)},
                           {"code", status},
                           {"message", to_utf8("carrel: " + masked(error.message))}};
  return json_text(json::object{{"type", "error"}, {"error", inner}});
}

bool is_encoded(const net::Head& head) {
  return !head.header("content-encoding").empty() && head.header("content-encoding") != "identity";
}

std::chrono::milliseconds time_since(Clock::time_point then) {
  return std::chrono::ceil<std::chrono::milliseconds>(Clock::now() - then);
}

// The state and result of one attempt at the request.
struct Attempt {
  std::shared_ptr<Cancellation> cut = std::make_shared<Cancellation>();
  std::optional<Failure> failure;
  std::optional<AnswerReader> reader;
  std::chrono::milliseconds asked_wait{};
  // Set if another attempt follows.
  std::optional<Clock::duration> retry_in;
  std::optional<EchoFilter> echoes;
  // The part of the body that the harness has not been sent.
  std::string held;
  net::Head head;
  Clock::time_point streaming_since;
  Clock::time_point silent_since;
  bool follows_shown_fault = false;
  std::unique_ptr<Timer> after_error;
  // The harness has received part of the answer, so the gateway cannot retry.
  bool is_shown = false;
  bool is_call_shown = false;
  bool is_broken = false;

  // The answer is complete but useless, such as an empty answer or a web page. Waiting seldom
  // helps.
  bool is_useless() const { return reader && (!failure || reader->is_foreign()); }

  // Null if the attempt succeeded, or if a retry would do no better.
  const Failure* passing_fault() const {
    const std::optional<Failure>& fault =
        failure || !reader || reader->has_result() ? failure : reader->shortfall();
    return fault && fault->retryable ? &*fault : nullptr;
  }
};

// Runs the proxy once for each attempt, as the filter of its response.
class ModelExchange final : private net::ResponseFilter {
 public:
  explicit ModelExchange(HarnessRequest& given)
      : given_(given), supervisor_(given.supervisor.get()) {}

  Task<bool> run() {
    const Result<> checked = check();
    if (!checked) co_return co_await refuse(checked.error());
    Result<ModelPermit> permit =
        co_await supervisor_->admit(&request_, &given_.body, given_.gone.get());
    if (!permit) co_return co_await refuse(permit.error());
    permit_ = std::move(*permit);
    std::vector<std::string> unguessable;
    std::ranges::copy_if(permit_.keys, std::back_inserter(unguessable), is_unguessable);
    keys_ = std::make_shared<Echoes>(permit_.keys);
    unguessable_keys_ = unguessable == permit_.keys ? keys_ : std::make_shared<Echoes>(unguessable);
    given_.gone->propagate_to(cut_);
    supervisor_->cutoff().propagate_to(cut_);
    const AtExit always_report([this] { report(); });
    for (;;) {
      const bool is_reusable = co_await try_once();
      if (!attempt_.retry_in) co_return is_reusable;
      co_await sleep_unless_cancelled(&given_.loop, *attempt_.retry_in, cut_.get());
      if (cut_->cancelled()) co_return false;
      // A vendor charges for an answer that had begun, or was empty.
      if (attempt_.reader && (attempt_.reader->has_begun() || attempt_.reader->has_ending()))
        report_.usage = with_earlier(attempt_.reader->usage());
    }
  }

 private:
  Result<> check() {
    if (supervisor_ == nullptr || supervisor_->placeholder().empty())
      return fail(Code::forbidden, "no turn is under way, so the model is not served");
    CARREL_TRY(const RequestKind kind, check_model_route(given_.head, supervisor_->model().api,
                                                         supervisor_->placeholder()));
    if (given_.head.method != "POST") return {};
    CheckedBody checked = check_model_body(given_.head, kind, given_.body, supervisor_->model());
    for (const Denial& denial : checked.denials) supervisor_->deny_server_tool(denial);
    if (!checked.parsed)
      supervisor_->take_refusal(checked.parsed.error(), status_for(checked.parsed.error()));
    CARREL_TRY(request_.body, std::move(checked.parsed));
    // The body is forwarded as it was checked, because a server may choose the other of two
    // duplicate JSON keys.
    if (!supervisor_->model().server_tools) given_.body = json_text(request_.body);
    request_.generates = kind == RequestKind::generate;
    request_.tools = tools_offered(request_.body);
    request_.is_main = request_.generates && supervisor_->is_main(given_.head, request_.tools);
    return {};
  }

  Task<Result<>> pass_through(net::HttpStream* harness) {
    CARREL_CO_TRY(const WebUrl url, parse_web_url(upstream_url(supervisor_->model().api,
                                                               permit_.url, given_.head.target)));
    net::Head head{.method = given_.head.method,
                   .headers = net::without(given_.head.headers, kUnforwarded)};
    for (const auto& [name, value] : permit_.headers) head.set(name, value);
    if (head.method == "POST" || !given_.body.empty()) head.content_length = given_.body.size();
    address_to(url, head);
    CARREL_CO_TRY(const auto model,
                  co_await given_.http_client.open(url, false, attempt_.cut.get()));
    net::ProxyExchange exchange(given_.loop, *harness, model->stream(), std::move(head), *this);
    CARREL_CO_CHECK(co_await exchange.pass_request());
    if (const Result<> passed = co_await exchange.pass_response();
        passed || attempt_.head.status != 0)
      co_return passed;
    co_return fail(Code::io_error, "the connection ended without an HTTP response");
  }

  // Returns whether the harness's connection can take another request.
  Task<bool> try_once() {
    attempt_ = {};
    ++report_.attempts;
    cut_->propagate_to(attempt_.cut);
    net::Http1Stream harness(given_.connection, net::Peer::client);
    harness.answer(given_.head, given_.body);
    const Result<> passed = co_await pass_through(&harness);
    if (!passed && passed.error().code == net::kReceiverGone) cut_->cancel();
    if (passed || attempt_.retry_in || is_reported_) co_return harness.is_reusable();
    if (attempt_.head.status == 0 || attempt_.failure) {
      if (cut_->cancelled()) co_return false;
      if (!attempt_.failure) attempt_.failure = failure_to_reach(passed.error());
      if (conclude())
        co_await refuse_harness(&given_.connection, given_.head.method, attempt_.failure->error,
                                502);
      co_return false;
    }
    // The body was cut short.
    attempt_.is_broken = attempt_.reader && !attempt_.after_error;
    if (!attempt_.reader) attempt_.held.clear();
    net::Headers trailers;
    const Result<std::string> rest = take_end(trailers);
    if (rest && attempt_.is_broken) co_await harness.write(*rest);
    if (rest && !attempt_.is_broken) co_await harness.finish(*rest, trailers);
    co_return harness.is_reusable();
  }

  bool reads_body() const override { return true; }
  bool holds_response() const override { return !attempt_.is_shown; }

  Result<> take_head(net::Head& head, bool has_body) override {
    attempt_.head =
        std::exchange(head, {.status = head.status, .chunked = has_body, .keep_alive = true});
    if (!has_body) head.content_length = 0;
    for (const auto& [name, value] :
         net::without(attempt_.head.headers, concat(kUnforwarded, " content-encoding")))
      head.headers.emplace_back(
          name, (name == "content-type" ? unguessable_keys_ : keys_)->overwritten(value));
    if (head.status / 100 != 2) return {};
    if (is_encoded(attempt_.head)) {
      attempt_.failure = {
          {Code::model_error,
           "the model compressed its answer unasked, so it could be neither counted nor checked",
           "turn that off in the proxy"},
          false};
      return std::unexpected(attempt_.failure->error);
    }
    attempt_.reader.emplace(head.lists("content-type", "text/event-stream"), given_.body.size(),
                            !request_.is_main);
    attempt_.echoes.emplace(unguessable_keys_);
    attempt_.follows_shown_fault = request_.is_main && supervisor_->faults().has_shown_fault();
    attempt_.streaming_since = Clock::now();
    attempt_.silent_since = began_;
    return {};
  }

  Result<std::string> take_body(std::string_view& input) override {
    const std::string_view piece = std::exchange(input, {});
    if (!attempt_.reader) {
      if (is_encoded(attempt_.head) || attempt_.held.append(piece).size() > kLargestRefusal)
        return fail(Code::protocol_error, "the model's refusal cannot be read");
      return "";
    }
    AnswerReader& reader = *attempt_.reader;
    reader.feed(piece);
    attempt_.held += attempt_.echoes->pass(piece);
    if (request_.generates) supervisor_->take_usage_so_far(request_, with_earlier(reader.usage()));
    if (reader.failure() && !attempt_.after_error)
      attempt_.after_error = std::make_unique<Timer>(given_.loop, kTimeAfterError,
                                                     [cut = attempt_.cut] { cut->cancel(); });
    if (should_hold({.is_shown = attempt_.is_shown,
                     .has_content = reader.has_begun(),
                     .has_call = reader.has_call(),
                     .has_error = attempt_.after_error != nullptr,
                     .is_whole = reader.is_whole(),
                     .follows_shown_fault = attempt_.follows_shown_fault,
                     .held_bytes = attempt_.held.size(),
                     .streaming_for = time_since(attempt_.streaming_since),
                     .silent_for = time_since(attempt_.silent_since)}))
      return "";
    attempt_.silent_since = Clock::now();
    attempt_.is_call_shown = reader.has_call();
    if (!std::exchange(attempt_.is_shown, true)) supervisor_->take_acceptance(request_);
    return std::exchange(attempt_.held, {});
  }

  Result<std::string> take_end(net::Headers& trailers) override {
    trailers.clear();
    std::string rest = attempt_.reader ? end_answer() : end_refusal();
    if (!conclude()) return fail(Code::model_error, "the request is sent again");
    return rest;
  }

  std::string end_refusal() {
    attempt_.failure = refusal_by_model(attempt_.head.status, attempt_.held);
    attempt_.asked_wait = asked_wait(attempt_.head.header("retry-after-ms"),
                                     attempt_.head.header("retry-after"), attempt_.held);
    if (attempt_.failure->retryable && attempt_.asked_wait > kRetryPatience)
      attempt_.failure->error.hint =
          "try again in " +
          format_duration(std::chrono::ceil<std::chrono::seconds>(attempt_.asked_wait));
    return keys_->overwritten(attempt_.held);
  }

  std::string end_answer() {
    std::string rest = attempt_.held + attempt_.echoes->release();
    AnswerReader& reader = *attempt_.reader;
    reader.finish();
    attempt_.failure = reader.failure();
    if (!attempt_.failure && !reader.is_whole() && !cut_->cancelled())
      attempt_.failure = {
          {Code::model_error, "the model's answer was cut short, or is not that of its API",
           "try again; if it happens again, check the model's url"},
          true};
    if (attempt_.failure && !reader.failure() && reader.has_call()) rest.clear();
    if (attempt_.failure) attempt_.asked_wait = asked_wait("", "", attempt_.failure->error.message);
    // An API key that is a plain word may occur in the model's own text, and is kept there.
    // Anywhere else it is an echo of the key, and is overwritten.
    const bool is_lasting = attempt_.failure && !attempt_.failure->retryable &&
                            attempt_.failure->error.code == Code::model_error;
    if (is_lasting || (!reader.has_begun() && !reader.has_ending()))
      rest = keys_->overwritten(rest);
    // Google's client retries after an error, which comes as bare JSON, but not after a stream that
    // simply ends.
    if (supervisor_->model().api == ModelApi::gemini && attempt_.is_shown && attempt_.failure &&
        !reader.failure() && rest.empty()) {
      rest = error_body(attempt_.failure->error, 503);
      attempt_.is_broken = false;
    }
    return rest;
  }

  // Returns whether this attempt is the last. If so, its result is recorded now, before the harness
  // receives it and reacts.
  bool conclude() {
    attempt_.retry_in = plan_retry();
    if (!attempt_.retry_in) report();
    return !attempt_.retry_in;
  }

  std::optional<Clock::duration> plan_retry() {
    if (attempt_.failure)
      attempt_.failure->error.message = keys_->overwritten(attempt_.failure->error.message);
    const Failure* fault = attempt_.passing_fault();
    if (fault == nullptr || cut_->cancelled()) return std::nullopt;
    // Another request's success starts a new run of faults, but must not give this one more time.
    failing_since_ =
        std::min(failing_since_, supervisor_->take_fault(request_, *fault, attempt_.is_shown));
    if (attempt_.is_useless()) ++useless_answers_;
    if (is_excused_empty() && useless_answers_ > 1) return std::nullopt;
    const auto wait = wait_before_retry(
        {.attempts = report_.attempts,
         .most_retries = supervisor_->model().retries,
         .minor_attempts =
             request_.tools.empty() && !request_.is_main ? report_.attempts : useless_answers_,
         .failing_for = time_since(failing_since_),
         .asked_wait = attempt_.asked_wait,
         .chance = static_cast<unsigned char>(random_bytes(1).front()) / 255.0});
    if (!wait || attempt_.is_shown) return std::nullopt;
    supervisor_->announce_retry(*fault, report_.attempts, *wait);
    return wait;
  }

  bool is_excused_empty() const {
    return attempt_.reader && attempt_.reader->is_empty() && supervisor_->takes_empty_answer();
  }

  Usage with_earlier(const Usage& usage) const {
    const Usage& earlier = report_.usage;
    return {earlier.input_tokens + usage.input_tokens, earlier.output_tokens + usage.output_tokens,
            1, earlier.estimated || usage.estimated};
  }

  Task<bool> refuse(Error error) {
    co_await refuse_harness(&given_.connection, given_.head.method, error, status_for(error));
    co_return false;
  }

  void report() {
    if (std::exchange(is_reported_, true)) return;
    const std::optional<AnswerReader>& reader = attempt_.reader;
    report_.status = attempt_.head.status;
    report_.failure = attempt_.failure;
    report_.is_abandoned = !report_.failure && cut_->cancelled() && !(reader && reader->is_whole());
    if (reader) {
      report_.usage = with_earlier(reader->usage());
      if (!is_excused_empty()) report_.shortfall = reader->shortfall();
      report_.calls_tools = reader->has_call();
      if (!attempt_.is_shown && !report_.failure && !report_.is_abandoned)
        supervisor_->take_acceptance(request_);
    } else if (report_.is_abandoned) {
      // The model may have read the request, and will charge for it.
      report_.usage = with_earlier(AnswerReader(false, given_.body.size()).usage());
    }
    report_.duration = Clock::now() - began_;
    supervisor_->take_report(request_, report_);
    if (attempt_.is_call_shown && report_.failure && report_.failure->retryable) {
      Failure failure = *report_.failure;
      failure.error.message +=
          "; the harness may have run a call of that answer, so it was stopped before it could run "
          "it again";
      supervisor_->fail_turn(failure);
    }
  }

  HarnessRequest& given_;
  ModelSupervisor* supervisor_;
  ModelRequest request_;
  ModelPermit permit_;
  std::shared_ptr<const Echoes> keys_;
  std::shared_ptr<const Echoes> unguessable_keys_;
  std::shared_ptr<Cancellation> cut_ = std::make_shared<Cancellation>();
  Attempt attempt_;
  Clock::time_point failing_since_ = Clock::time_point::max();
  unsigned useless_answers_ = 0;
  ModelReport report_;
  bool is_reported_ = false;
  Clock::time_point began_ = Clock::now();
};

}  // namespace

Task<bool> exchange_with_model(HarnessRequest* request) {
  ModelExchange exchange(*request);
  co_return co_await exchange.run();
}

Task<> refuse_harness(net::Socket* connection, std::string method, Error error, int status) {
  net::Http1Stream harness(*connection, net::Peer::client);
  co_await net::answer_with_text(&harness, std::move(method), status, error_body(error, status),
                                 "application/json");
}

}  // namespace carrel::turns

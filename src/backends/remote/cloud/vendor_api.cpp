#include "backends/remote/cloud/vendor_api.h"
#include <algorithm>
#include "lib/async/time_limit.h"
#include "lib/base/text.h"
#include "model/text/excerpt.h"

namespace carrel::remote {

namespace {

using namespace std::chrono_literals;

constexpr int kMostAttempts = 4;
constexpr auto kLongestAttempt = 90s;
constexpr auto kLongestRetryWait = 20s;
constexpr size_t kLargestAnswer = size_t{8} << 20U;

// Matches any header that starts with retry-after, because Daytona appends the name of the limit.
std::optional<std::chrono::seconds> wait_asked_for(const net::Head& head) {
  for (const auto& [name, value] : head.headers) {
    const auto seconds = name.starts_with("retry-after") ? parse_unsigned(value) : std::nullopt;
    if (seconds) return std::chrono::seconds(std::min<uint64_t>(*seconds, 86400));
  }
  return std::nullopt;
}

Error refusal_in(const net::Head& head, std::string_view body) {
  const auto parsed = parse_json(body, "");
  const json::object* fields = parsed ? parsed->if_object() : nullptr;
  const std::string said = text_at(fields, "message");
  const int status = head.status;
  const std::string message = concat("it answered ", status, body.empty() ? "" : ": ",
                                     printable(excerpt(said.empty() ? body : said, 400)));
  const auto wait = wait_asked_for(head);
  if (status == 401 || status == 403)
    return {Code::unauthenticated, message, "check the provider's `key`, and what it may do"};
  if (status == 404 && fields != nullptr)
    return {Code::not_found, message, "check the provider's `url`, and its template or snapshot"};
  if (status == 429)
    return {Code::at_capacity, message,
            wait ? concat("try again in ", wait->count(), " seconds") : "try again later"};
  if (status == 409) return {Code::conflict, message, "try again"};
  if (status >= 500) return {Code::io_error, message, "try again"};
  return {Code::invalid_request, message, "check the provider's settings"};
}

Task<Result<VendorApi::Answer>> read_answer(WebResponse* response) {
  const Result<std::string> body = co_await response->read_all(kLargestAnswer);
  if (response->status() / 100 != 2)
    co_return std::unexpected(refusal_in(response->head(), body.value_or("")));
  if (!body) co_return fail(Code::io_error, body.error().message, "try again");
  Result<json::value> parsed = body->empty() ? json::value() : parse_json(*body, "its answer");
  if (!parsed) co_return fail(Code::io_error, parsed.error().message, "check the provider's `url`");
  co_return VendorApi::Answer{std::move(*parsed), response->head()};
}

}  // namespace

Task<Result<std::shared_ptr<WebResponse>>> VendorApi::send(WebRequest request,
                                                           Cancellation* cancellation) const {
  request.url.insert(0, base_);
  request.headers.insert(request.headers.end(), credentials_.begin(), credentials_.end());
  return http_client_->send(std::move(request), cancellation);
}

Task<Result<std::shared_ptr<WebResponse>>> VendorApi::open(WebRequest request,
                                                           Cancellation* cancellation) const {
  const Timer patience(*loop_, kLongestStall, [cancellation] { cancellation->cancel(); });
  CARREL_CO_TRY(auto response, co_await send(std::move(request), cancellation));
  if (response->status() == 200 || response->status() == 101) co_return response;
  const Result<std::string> body = co_await response->read_all(kLargestAnswer);
  co_return std::unexpected(refusal_in(response->head(), body.value_or("")));
}

Task<Result<VendorApi::Answer>> VendorApi::ask(std::string method, std::string path,
                                               json::value body, Cancellation* cancellation,
                                               Repeat repeat) const {
  WebRequest request{std::move(method), std::move(path)};
  if (!body.is_null()) {
    request.headers.emplace_back("content-type", "application/json");
    request.body = json_text(body);
  }
  for (int attempt = 1;; ++attempt) {
    const TimeLimit limit(*loop_, kLongestAttempt, cancellation);
    const auto response = co_await send(request, limit.get());
    Result<Answer> answer;
    if (!response) answer = std::unexpected(response.error());
    if (response) answer = co_await read_answer(response->get());
    if (answer) co_return answer;

    Error& error = answer.error();
    if (limit.expired()) error.message = "it did not answer in time";
    if (error.hint.empty()) error.hint = "check the provider's `url`, and try again";
    const bool is_worth_it = error.code == Code::at_capacity ||
                             error.code == Code::tool_unavailable ||
                             (error.code == Code::io_error && repeat == Repeat::safely);
    const auto asked = response ? wait_asked_for((*response)->head()) : std::nullopt;
    const Clock::duration wait =
        asked ? Clock::duration(*asked) : Clock::duration(100ms * attempt * attempt);
    if (!is_worth_it || limit.expired() || attempt == kMostAttempts || wait > kLongestRetryWait)
      co_return answer;
    const bool goes_on = co_await sleep_unless_cancelled(loop_, wait, cancellation);
    if (!goes_on) co_return answer;
  }
}

Result<VendorApi> VendorApi::at(std::string base, net::Headers credentials) const {
  const Result<ServerUrl> url = parse_server_url(base);
  if (!url || (base_.starts_with("https:") && !url->tls))
    return fail(Code::provider_unavailable,
                concat("it names ", quote(base), " for its sandboxes, which is no URL with TLS"),
                "check the provider's settings");
  while (base.ends_with('/')) base.pop_back();
  return VendorApi(*loop_, *http_client_, std::move(base), std::move(credentials));
}

Result<std::string> checked_id(std::string id) {
  if (is_plain_name(id)) return id;
  return fail(Code::io_error, concat("it gave its machine the id ", quote(id)),
              "check the provider's `url`");
}

Result<> unless_gone(const Result<VendorApi::Answer>& answer) {
  if (answer || answer.error().code == Code::not_found) return {};
  return std::unexpected(answer.error());
}

std::unexpected<Error> network_left_open() {
  return fail(Code::unenforceable, "it does not confirm that the machine's network is shut",
              "nothing was run; to accept an open network, put enforce = false in [network]");
}

json::object labels_of(const db::CloudMachineRow& row) {
  return {{"carrel_install", row.install}, {"carrel_machine", row.name}};
}

bool is_labelled_as(const json::object* labels, const db::CloudMachineRow& row) {
  return std::ranges::all_of(labels_of(row), [&](const json::key_value_pair& each) {
    return text_at(labels, each.key()) == each.value().as_string();
  });
}

}  // namespace carrel::remote

#include "services/turns/terminal/subscriptions.h"

#include "lib/async/own_thread.h"
#include "lib/async/time_limit.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "services/turns/terminal/user_files.h"

namespace carrel::turns {
namespace {

constexpr size_t kLargestLogin = size_t{1} << 20U;
// An agent keeps the token that it started with.
constexpr std::chrono::seconds kShortestValidity = std::chrono::days(2);

// A token that is no JWT, or has no `exp`, counts as lasting.
bool expires_within(std::string_view token, std::chrono::seconds time) {
  const std::vector<std::string_view> parts = split(token, '.');
  std::string encoded(parts.size() == 3 ? parts[1] : "");
  std::ranges::replace(encoded, '-', '+');
  std::ranges::replace(encoded, '_', '/');
  const json::value claims = parse_json(from_base64(encoded).value_or(""), "").value_or(nullptr);
  const uint64_t end = count_at(claims.if_object(), "exp");
  return end != 0 && std::cmp_less(end, (unix_milliseconds() / 1000) + time.count());
}

std::string url_of(const json::object* login, const std::string& key, const Variables& variables) {
  const std::string given = value_of(variables, text_at(login, key + "_variable"));
  return given.empty() ? text_at(login, key) : given;
}

}  // namespace

Task<Result<>> Subscriptions::renew(WebRequest request, std::string file, json::object* stored) {
  const TimeLimit limit(loop_, std::chrono::seconds(30), nullptr);
  CARREL_CO_TRY(const auto response, co_await http_client_.send(std::move(request), limit.get()));
  CARREL_CO_TRY(const std::string body, co_await response->read_all(kLargestLogin));
  const json::value fresh = parse_json(body, "").value_or(nullptr);
  if (response->status() != 200 || text_at(fresh.if_object(), "access_token").empty())
    co_return fail(Code::io_error, concat("the server answered ", response->status()));
  for (const char* key : {"id_token", "access_token", "refresh_token"}) {
    if (const json::string* token = string_at(fresh.if_object(), key))
      stored->at("tokens").as_object()[key] = *token;
  }
  (*stored)["last_refresh"] = format_time(unix_milliseconds());
  const auto job = [&] {
    return replace_file(absolute_path(file).value_or(file), json_text(*stored), 0600);
  };
  co_return co_await on_own_thread(&loop_, job);
}

Task<Result<std::optional<Subscription>>> Subscriptions::find(const Profile* profile,
                                                              const Variables* variables) {
  const json::object* way = object_at(&profile->data, "subscription");
  if (const std::string token = value_of(*variables, text_at(way, "token_variable"));
      !token.empty())
    co_return Subscription{token};
  const json::object* login = object_at(way, "codex_login");
  if (login == nullptr) co_return std::nullopt;
  const std::string file = folder_of(login, *variables) + "/auth.json";
  const Mutex::Lock lock = co_await renewing_.lock();
  const auto read = [&] { return read_file(file, kLargestLogin).value_or(""); };
  json::value stored = parse_json(co_await on_own_thread(&loop_, read), "").value_or(nullptr);
  const auto token = [&](std::string_view key) {
    return text_at(object_at(stored.if_object(), "tokens"), key);
  };
  if (token("access_token").empty() || has_control_character(token("account_id")))
    co_return std::nullopt;
  if (expires_within(token("access_token"), kShortestValidity)) {
    const json::object form{{"client_id", text_at(login, "client_id")},
                            {"grant_type", "refresh_token"},
                            {"refresh_token", token("refresh_token")}};
    const WebRequest request{"POST",
                             url_of(login, "token_url", *variables),
                             {{"content-type", "application/json"}},
                             json_text(form)};
    const Result<> renewed = co_await renew(request, file, stored.if_object());
    if (!renewed && expires_within(token("access_token"), {}))
      co_return fail(
          Code::invalid_request,
          "Codex's login has expired, and could not be renewed: " + renewed.error().message,
          "run `codex login` on the host");
  }
  co_return Subscription{token("access_token"),
                         url_of(login, "url", *variables),
                         {{"chatgpt-account-id", token("account_id")}}};
}

}  // namespace carrel::turns

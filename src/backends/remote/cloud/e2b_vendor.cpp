#include <algorithm>
#include "backends/remote/cloud/envd_shell.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/base/timestamps.h"
#include "lib/crypto/crypto.h"
#include "model/policy/narrowing.h"

namespace carrel::remote {

namespace {

constexpr int64_t kTermSeconds = std::chrono::seconds(kCloudMachineTerm).count();
constexpr std::string_view kEnvdPort = "49983";

bool is_shut(const json::object* sandbox) {
  const json::object* network = object_at(sandbox, "network");
  const json::value* allowed =
      sandbox != nullptr ? sandbox->if_contains("allowInternetAccess") : nullptr;
  return ((allowed != nullptr && *allowed == false) ||
          std::ranges::count(texts_at(network, "denyOut"), kEveryAddress) > 0) &&
         texts_at(network, "allowOut").empty();
}

// E2B cuts each term short at the longest run that the account's tier allows, and does not say so.
// `sandbox` must describe a sandbox whose term has just been extended.
std::optional<Vendor::ForcedStop> forced_stop_of(const VendorApi::Answer& sandbox) {
  using std::chrono::milliseconds;
  // What a slow answer may take off a whole term.
  constexpr auto kSlack = std::chrono::seconds(30);
  const auto start = parse_time(text_at(sandbox.object(), "startedAt"));
  const auto end = parse_time(text_at(sandbox.object(), "endAt"));
  if (!start || !end) return std::nullopt;
  // The service's clock may differ from this machine's.
  const milliseconds left(
      *end - parse_http_date(sandbox.head.header("date")).value_or(unix_milliseconds()));
  if (left > kCloudMachineTerm - kSlack) return std::nullopt;
  const auto longest = std::chrono::round<std::chrono::seconds>(milliseconds(*end - *start));
  return Vendor::ForcedStop{
      Clock::now() + left,
      concat("E2B lets this account's sandboxes run for only ", format_duration(longest),
             " at a time (a higher tier allows more)")};
}

// The vendor for E2B. It uses only the routes that E2B's older and newer servers both have.
class E2bVendor final : public Vendor {
 public:
  explicit E2bVendor(const VendorParts& parts)
      : row_(parts.row),
        api_(parts.loop, parts.http_client, row_.settings.url, {{"x-api-key", parts.key}}) {}

  Task<Made> create(bool keeps_files, Cancellation* cancellation) override {
    json::object network{{"allowPublicTraffic", false}};
    if (!row_.settings.is_open) network["denyOut"] = json::array({json::value(kEveryAddress)});
    const json::value body{
        {"templateID", row_.settings.image.empty() ? "base" : row_.settings.image},
        {"timeout", kTermSeconds},
        {"autoPause", keeps_files},
        {"secure", true},
        {"metadata", labels_of(row_)},
        {"network", network}};
    const auto made = co_await api_.ask("POST", "/sandboxes", body, cancellation,
                                        VendorApi::Repeat::only_if_refused);
    if (!made) co_return Made{std::unexpected(made.error()), made.error().code == Code::io_error};
    co_return Made{checked_id(text_at(made->object(), "sandboxID")), true};
  }

  Task<Result<std::shared_ptr<Shell>>> connect(Cancellation* cancellation) override {
    CARREL_CO_TRY(VendorApi::Answer woken, co_await wake(cancellation));
    Result<std::shared_ptr<Shell>> shell = co_await enter(std::move(woken), cancellation);
    // not_found makes a conversation lose its files, so only the first wake() may report it.
    if (!shell && shell.error().code == Code::not_found)
      shell.error().code = Code::provider_unavailable;
    co_return shell;
  }

  Task<Result<>> extend(Cancellation* cancellation) override {
    const json::value term{{"timeout", kTermSeconds}};
    auto answer = co_await api_.ask("POST", path("/timeout"), term, cancellation);
    if (answer) answer = co_await describe(cancellation);
    co_return unless_gone(answer);
  }

  std::optional<ForcedStop> forced_stop() const override { return forced_stop_; }

  Task<Result<>> stop(Cancellation* cancellation) override {
    const json::value nothing = json::object();
    const auto paused = co_await api_.ask("POST", path("/pause"), nothing, cancellation);
    // A conflict means that the sandbox is paused already.
    co_return !paused && paused.error().code == Code::conflict ? Result<>() : unless_gone(paused);
  }

  Task<Result<bool>> destroy(Cancellation* cancellation) override {
    std::vector<std::string> ids{row_.id};
    if (row_.id.empty()) {
      CARREL_CO_TRY(ids, co_await find_by_labels(cancellation));
    }
    bool was_there = false;
    for (const std::string& id : ids) {
      const auto deleted = co_await api_.ask("DELETE", "/sandboxes/" + id, nullptr, cancellation);
      CARREL_CO_CHECK(unless_gone(deleted));
      was_there = was_there || deleted;
    }
    co_return was_there;
  }

 private:
  std::string path(std::string_view rest = {}) const {
    return concat("/sandboxes/", row_.id, rest);
  }

  Task<Result<VendorApi::Answer>> wake(Cancellation* cancellation) const {
    const json::value term{{"timeout", kTermSeconds}};
    auto woken = co_await api_.ask("POST", path("/connect"), term, cancellation);
    // A conflict means that the sandbox is in the middle of pausing.
    for (int i = 0; i < 30 && !woken && woken.error().code == Code::conflict; ++i) {
      co_await sleep_unless_cancelled(&api_.loop(), std::chrono::milliseconds(100 * i),
                                      cancellation);
      woken = co_await api_.ask("POST", path("/connect"), term, cancellation);
    }
    co_return woken;
  }

  // Call this just after the term was extended.
  Task<Result<VendorApi::Answer>> describe(Cancellation* cancellation) {
    CARREL_CO_TRY(auto found, co_await api_.ask("GET", path(), nullptr, cancellation));
    forced_stop_ = forced_stop_of(found);
    co_return found;
  }

  Task<Result<std::vector<std::string>>> find_by_labels(Cancellation* cancellation) const {
    std::vector<std::string> ids;
    const std::string first = "/v2/sandboxes?limit=100&metadata=carrel_machine%3D" + row_.name;
    std::string next = first;
    for (int page = 0; page < kMostPages; ++page) {
      CARREL_CO_TRY(const auto listed, co_await api_.ask("GET", next, nullptr, cancellation));
      if (!listed.body.is_array()) break;
      for (const json::value& each : listed.body.get_array()) {
        if (!is_labelled_as(object_at(each.if_object(), "metadata"), row_)) continue;
        CARREL_CO_TRY(ids.emplace_back(), checked_id(text_at(each.if_object(), "sandboxID")));
      }
      const std::string_view token = listed.head.header("x-next-token");
      if (token.empty()) co_return ids;
      next = concat(first, "&nextToken=", net::percent_encode(token));
    }
    co_return fail(Code::io_error, "its list of sandboxes is malformed, or has no end");
  }

  // Shuts or opens the network, and reads the setting back, since an older server ignores fields
  // that it does not know.
  Task<Result<>> settle_network(VendorApi::Answer found, Cancellation* cancellation) const {
    const bool wants_shut = !row_.settings.is_open;
    if (is_shut(found.object()) == wants_shut) co_return Result<>();
    json::value rules = json::object();
    if (wants_shut) rules.get_object()["denyOut"] = json::array({json::value(kEveryAddress)});
    const auto changed = co_await api_.ask("PUT", path("/network"), rules, cancellation);
    if (!wants_shut || (!changed && changed.error().code != Code::not_found))
      CARREL_CO_CHECK(changed);
    CARREL_CO_TRY(found, co_await api_.ask("GET", path(), nullptr, cancellation));
    co_return wants_shut && !is_shut(found.object()) ? network_left_open() : Result<>();
  }

  std::string envd_url(const json::object* sandbox) const {
    const ProviderSettings& settings = row_.settings;
    if (!settings.sandbox_url.empty()) return settings.sandbox_url;
    constexpr std::string_view kUsual = "https://api.";
    if (!settings.url.starts_with(kUsual)) return settings.url;
    const std::string domain = text_at(sandbox, "domain");
    return concat("https://", kEnvdPort, "-", row_.id, ".",
                  domain.empty() ? settings.url.substr(kUsual.size()) : domain);
  }

  Task<Result<std::shared_ptr<Shell>>> enter(VendorApi::Answer woken, Cancellation* cancellation) {
    CARREL_CO_TRY(VendorApi::Answer found, co_await describe(cancellation));
    // The machine was still running, and has little of its run left. A pause starts a new run.
    if (forced_stop_) {
      CARREL_CO_CHECK(co_await stop(cancellation));
      CARREL_CO_TRY(woken, co_await wake(cancellation));
      CARREL_CO_TRY(found, co_await describe(cancellation));
    }
    CARREL_CO_CHECK(co_await settle_network(std::move(found), cancellation));
    const json::object* sandbox = woken.object();
    const net::Headers headers{{"e2b-sandbox-id", row_.id},
                               {"e2b-sandbox-port", std::string(kEnvdPort)},
                               {"x-access-token", text_at(sandbox, "envdAccessToken")},
                               {"authorization", "Basic " + to_base64("root:")},
                               {"connect-protocol-version", "1"}};
    CARREL_CO_TRY(const VendorApi envd, api_.at(envd_url(sandbox), headers));
    co_return co_await open_envd_shell(envd, cancellation);
  }

  db::CloudMachineRow row_;
  VendorApi api_;
  std::optional<ForcedStop> forced_stop_;
};

}  // namespace

std::unique_ptr<Vendor> e2b_vendor(const VendorParts& parts) {
  return std::make_unique<E2bVendor>(parts);
}

}  // namespace carrel::remote

#include "backends/remote/cloud/toolbox_shell.h"
#include "lib/base/text.h"

namespace carrel::remote {

namespace {

using namespace std::chrono_literals;

bool is_one_of(std::string_view state, std::string_view states) {
  return concat(" ", states, " ").contains(concat(" ", state, " "));
}

constexpr std::string_view kResting = "stopped archived paused";
constexpr std::string_view kBroken = "error build_failed";
constexpr std::string_view kGone = "destroyed destroying";

bool blocks_network(const VendorApi::Answer& sandbox) {
  return flag_at(sandbox.object(), "networkBlockAll");
}

// Whether the error is the answer of Daytona's tiers 1 and 2 to a sandbox's own network settings.
bool is_refused_by_tier(const Error& error) {
  return error.message.contains("cannot be overridden at the sandbox level");
}

std::unexpected<Error> network_fixed_by_tier(std::string_view change, std::string_view remedy) {
  return fail(Code::unenforceable,
              concat("it does not let an organization of tier 1 or 2 ", change),
              concat("nothing was run; move to tier 3, or ", remedy));
}

class DaytonaVendor final : public Vendor {
 public:
  explicit DaytonaVendor(const VendorParts& parts)
      : row_(parts.row),
        credentials_{{"authorization", "Bearer " + parts.key}},
        api_(parts.loop, parts.http_client, row_.settings.url, credentials_) {}

  Task<Made> create(bool keeps_files, Cancellation* cancellation) override {
    json::object body{{"name", machine_name(row_)},
                      {"labels", labels_of(row_)},
                      {"public", false},
                      {"autoStopInterval", kCloudMachineTerm.count()},
                      {"autoDeleteInterval", keeps_files ? -1 : 0}};
    if (!row_.settings.image.empty()) body["snapshot"] = row_.settings.image;
    if (!row_.settings.is_open) body["networkBlockAll"] = true;
    const auto made = co_await api_.ask("POST", "/sandbox", std::move(body), cancellation,
                                        VendorApi::Repeat::only_if_refused);
    if (!made && is_refused_by_tier(made.error()))
      co_return Made{
          network_fixed_by_tier("shut a machine's network",
                                "accept the tier's own rules with enforce = false in [network]")};
    if (!made) co_return Made{std::unexpected(made.error()), made.error().code == Code::io_error};
    co_return Made{checked_id(text_at(made->object(), "id")), true};
  }

  Task<Result<std::shared_ptr<Shell>>> connect(Cancellation* cancellation) override {
    CARREL_CO_TRY(const VendorApi::Answer sandbox, co_await wake(cancellation));
    Result<std::shared_ptr<Shell>> shell = co_await enter(&sandbox, cancellation);
    // not_found makes a conversation lose its files, so only wake() may report it.
    if (!shell && shell.error().code == Code::not_found)
      shell.error().code = Code::provider_unavailable;
    co_return shell;
  }

  // Daytona applies `networkBlockAll` some time after a machine has started, and only logs a
  // failure, so carrel-host shuts the network too.
  wire::HostOptions host_options() const override {
    return {.is_paced = true, .shuts_network = !row_.settings.is_open};
  }

  Task<Result<>> extend(Cancellation* cancellation) override {
    const json::value nothing = json::object();
    co_return unless_gone(co_await api_.ask("POST", path("/last-activity"), nothing, cancellation));
  }

  Task<Result<>> stop(Cancellation* cancellation) override {
    const auto stopped = co_await api_.ask("POST", path("/stop"), nullptr, cancellation);
    const std::string states = concat(kResting, " stopping archiving ", kBroken, " ", kGone);
    co_return co_await unless_in(states, path(), unless_gone(stopped), cancellation);
  }

  Task<Result<bool>> destroy(Cancellation* cancellation) override {
    std::vector<std::string> ids{row_.id};
    if (row_.id.empty()) {
      CARREL_CO_TRY(ids, co_await find_by_labels(cancellation));
    }
    bool was_there = false;
    for (const std::string& id : ids) {
      const std::string place = "/sandbox/" + id;
      const auto deleted = co_await api_.ask("DELETE", place, nullptr, cancellation);
      CARREL_CO_CHECK(co_await unless_in(kGone, place, unless_gone(deleted), cancellation));
      was_there = was_there || deleted;
    }
    co_return was_there;
  }

 private:
  std::string path(std::string_view rest = {}) const { return concat("/sandbox/", row_.id, rest); }

  // Daytona refuses a request for the state that a sandbox is already in. This function turns such
  // a refusal into success if the sandbox is in one of `states`.
  Task<Result<>> unless_in(std::string_view states, std::string place, Result<> outcome,
                           Cancellation* cancellation) const {
    if (outcome ||
        (outcome.error().code != Code::conflict && outcome.error().code != Code::invalid_request))
      co_return outcome;
    const auto found = co_await api_.ask("GET", std::move(place), nullptr, cancellation);
    if (!found) co_return unless_gone(found);
    co_return is_one_of(text_at(found->object(), "state"), states) ? Result<>() : outcome;
  }

  Task<Result<std::vector<std::string>>> find_by_labels(Cancellation* cancellation) const {
    std::vector<std::string> ids;
    const std::string first =
        "/sandbox?limit=100&labels=" + net::percent_encode(json_text(labels_of(row_)));
    std::string next = first;
    for (int page = 0; page < kMostPages; ++page) {
      CARREL_CO_TRY(const auto listed, co_await api_.ask("GET", next, nullptr, cancellation));
      // Older servers answer with the whole list.
      const json::array* items =
          listed.body.is_array() ? listed.body.if_array() : array_at(listed.object(), "items");
      if (items == nullptr) break;
      for (const json::value& each : *items) {
        if (!is_labelled_as(object_at(each.if_object(), "labels"), row_)) continue;
        CARREL_CO_TRY(ids.emplace_back(), checked_id(text_at(each.if_object(), "id")));
      }
      const std::string cursor = text_at(listed.object(), "nextCursor");
      if (cursor.empty()) co_return ids;
      next = concat(first, "&cursor=", net::percent_encode(cursor));
    }
    co_return fail(Code::io_error, "its list of sandboxes is malformed, or has no end");
  }

  // Starts the sandbox if it is resting, and polls until it has started or `cancellation` fires.
  Task<Result<VendorApi::Answer>> wake(Cancellation* cancellation) const {
    bool has_asked = false;
    for (auto pause = 25ms;; pause = std::min(pause * 2, 2000ms)) {
      CARREL_CO_TRY(auto found, co_await api_.ask("GET", path(), nullptr, cancellation));
      const std::string state = text_at(found.object(), "state");
      if (state == "started") co_return found;
      if (is_one_of(state, kGone)) co_return fail(Code::not_found, "its sandbox was destroyed");
      if (state.empty() || is_one_of(state, kBroken))
        co_return fail(Code::provider_unavailable,
                       concat("its sandbox is in the state ", quote(state), ": ",
                              printable(text_at(found.object(), "errorReason"))),
                       "recover it there, or give its files up with `carrel reset`");
      if (is_one_of(state, kResting) && !has_asked) {
        const auto asked = co_await api_.ask("POST", path("/start"), nullptr, cancellation);
        if (!asked && asked.error().code != Code::conflict) CARREL_CO_CHECK(unless_gone(asked));
        has_asked = asked.has_value();
      }
      const bool goes_on = co_await sleep_unless_cancelled(&api_.loop(), pause, cancellation);
      if (!goes_on)
        co_return fail(Code::provider_unavailable, concat("its sandbox is still ", quote(state)),
                       "try again");
    }
  }

  // Daytona's own rule is what holds the sandbox's root, who can leave carrel-host's namespace. The
  // flag in a reply is only the stored request, so a shut network is asked for again each time:
  // that request, unlike a creation or a start, fails if the rule could not be applied.
  Task<Result<>> settle_network(const VendorApi::Answer* sandbox,
                                Cancellation* cancellation) const {
    const bool wants_shut = !row_.settings.is_open;
    const bool is_stored = blocks_network(*sandbox) == wants_shut;
    if (is_stored && !wants_shut) co_return Result<>();
    const json::value rules{{"networkBlockAll", wants_shut}};
    const auto changed = co_await api_.ask("POST", path("/network-settings"), rules, cancellation);
    if (!changed) {
      const bool is_tier = is_refused_by_tier(changed.error());
      // Older servers lack the route.
      if (!is_tier && changed.error().code != Code::not_found) CARREL_CO_CHECK(changed);
      if (is_stored) co_return Result<>();
      if (is_tier)
        co_return network_fixed_by_tier(
            concat(wants_shut ? "shut" : "open", " the network of a machine that exists"),
            concat("set enforce = ", wants_shut ? "false" : "true",
                   " in [network], or give the files up with `carrel reset`"));
      if (!wants_shut) CARREL_CO_CHECK(changed);
    }
    if (is_stored || !wants_shut) co_return Result<>();
    // An older server ignores fields that it does not know.
    CARREL_CO_TRY(const auto after, co_await api_.ask("GET", path(), nullptr, cancellation));
    co_return blocks_network(after) ? Result<>() : network_left_open();
  }

  Task<Result<std::shared_ptr<Shell>>> enter(const VendorApi::Answer* sandbox,
                                             Cancellation* cancellation) const {
    CARREL_CO_CHECK(co_await settle_network(sandbox, cancellation));
    std::string proxy = text_at(sandbox->object(), "toolboxProxyUrl");
    if (proxy.empty()) {
      CARREL_CO_TRY(const auto told,
                    co_await api_.ask("GET", path("/toolbox-proxy-url"), nullptr, cancellation));
      proxy = text_at(told.object(), "url");
    }
    CARREL_CO_TRY(const VendorApi toolbox,
                  api_.at(concat(proxy, proxy.ends_with('/') ? "" : "/", row_.id), credentials_));
    co_return co_await open_toolbox_shell(toolbox, cancellation);
  }

  db::CloudMachineRow row_;
  net::Headers credentials_;
  VendorApi api_;
};

}  // namespace

std::unique_ptr<Vendor> daytona_vendor(const VendorParts& parts) {
  return std::make_unique<DaytonaVendor>(parts);
}

}  // namespace carrel::remote

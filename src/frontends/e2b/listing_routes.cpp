// Routes that list and describe sandboxes. None of them wakes or resumes a sandbox.
#include <unistd.h>
#include <algorithm>
#include "frontends/e2b/paging.h"
#include "frontends/e2b/shapes.h"
#include "frontends/http/routing.h"
#include "lib/base/text.h"
#include "lib/base/timestamps.h"
#include "sandbox/records.h"
#include "services/bookings/templates.h"

namespace carrel::frontends::e2b {
namespace {

constexpr size_t kMostSamples = 720;
// The kernel counts CPU time in hundredths of a second, too coarsely for anything shorter.
constexpr int64_t kShortestSampleMs = 1000;

constexpr auto kListQuery = std::to_array<Parameter>(
    {{"metadata"}, {"state"}, {"template"}, {"startedAfter"}, {"order"}, kLimit, kNextToken});
constexpr std::array kMetricsQuery{
    Parameter{"start", Parameter::Type::integer, false, "Unix seconds.", 0, int64_t{1} << 40U},
    Parameter{"end", Parameter::Type::integer, false, "Unix seconds.", 0, int64_t{1} << 40U}};

// A sandbox without a limit is reported as having the whole machine.
uint64_t cpus_within(const Limits& limits) {
  static const auto all = static_cast<uint64_t>(::sysconf(_SC_NPROCESSORS_ONLN));
  return limits.cpu_millis ? (*limits.cpu_millis + 999) / 1000 : all;
}

uint64_t memory_within(const Limits& limits) {
  static const auto all =
      static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  return limits.memory_bytes.value_or(all);
}

Task<Result<std::shared_ptr<const Environment>>> environment_of(const Request* r,
                                                                const Booked* booked) {
  const EnvironmentChoice named = booked->environment;
  CARREL_CO_TRY(const auto chosen,
                co_await r->services().environments.resolve(r->who(), named, ""));
  co_return chosen.environment;
}

json::object listed_json(const Booked& booked, const Limits& limits) {
  const Booking& booking = *booked.booking;
  return {{"sandboxID", booked.key.id},
          {"templateID", booking.template_name},
          {"alias", booking.template_name},
          {"clientID", "carrel"},
          {"startedAt", precise_time(booking.started_ms)},
          {"endAt", precise_time(booking.end_ms)},
          {"cpuCount", cpus_within(limits)},
          {"memoryMB", memory_within(limits) >> 20U},
          {"diskSizeMB", limits.disk_bytes.value_or(0) >> 20U},
          {"state", booking_state_name(booking)},
          {"envdVersion", kDaemonVersion},
          {"metadata", pairs_json(booking.metadata)},
          {"volumeMounts", json::array()}};
}

json::object network_json(const Booking& booking) {
  json::object shown{{"allowPublicTraffic", booking.has_public_ports},
                     {"httpsPorts", json::array()}};
  if (!booking.host_mask.empty()) shown["maskRequestHost"] = booking.host_mask;
  if (!booking.narrowing.spared.empty()) shown["allowOut"] = array_of(booking.narrowing.spared);
  if (!booking.narrowing.shut.empty()) shown["denyOut"] = array_of(booking.narrowing.shut);
  json::object rules;
  for (const Injection& each : booking.narrowing.inject) {
    json::value& list = rules[each.host.text()];
    if (list.is_null())
      list.emplace_array()
          .emplace_back(json::object())
          .get_object()["transform"]
          .emplace_object()["headers"]
          .emplace_object();
    list.at(0).at("transform").at("headers").get_object()[each.header] = each.value;
  }
  if (!rules.empty()) shown["rules"] = std::move(rules);
  return shown;
}

// The SDKs encode each name and value twice, and the whole once more as a part of the query.
Result<std::vector<NamedText>> wanted_metadata(const std::string& text) {
  const auto whole = net::percent_decode(text, true);
  const auto items = whole ? net::parse_query(*whole) : std::nullopt;
  if (!items) return http::bad_escape();
  std::vector<NamedText> wanted;
  for (const auto& [name, value] : *items) {
    if (!value)
      return fail(Code::invalid_request, "the filter on metadata is malformed",
                  "write NAME=VALUE&NAME=VALUE");
    wanted.push_back({name, *value});
  }
  return wanted;
}

Result<std::vector<Booked>> filtered(const Request& r, const std::string& states) {
  const Arguments& query = r.query;
  const std::vector<std::string_view> wanted_states = split(states, ',');
  for (const std::string_view state : wanted_states) {
    if (state != "running" && state != "paused")
      return fail(Code::invalid_request, concat("there is no state ", quote(state)),
                  "use running or paused");
  }
  CARREL_TRY(const std::vector<NamedText> metadata, wanted_metadata(query.text("metadata")));
  const auto earliest = query.has("startedAfter") ? parse_time(query.text("startedAfter")) : 0;
  if (!earliest)
    return fail(Code::invalid_request, "startedAfter is not a time",
                "write one such as 2026-01-31T09:30:00Z");
  std::vector<Booked> found = r.sandboxes.list(*r.who(), false);
  std::erase_if(found, [&](const Booked& each) {
    const Booking& booking = *each.booking;
    const auto has = [&](const NamedText& pair) {
      return std::ranges::count(booking.metadata, pair) > 0;
    };
    return (!wanted_states.empty() &&
            std::ranges::count(wanted_states, booking_state_name(booking)) == 0) ||
           booking.started_ms < *earliest || !std::ranges::all_of(metadata, has) ||
           (query.has("template") && query.text("template") != booking.template_name);
  });
  return found;
}

Handled reply_with_list(Request* r, std::vector<Booked> found) {
  json::array list;
  for (const Booked& each : found) {
    CARREL_CO_TRY(const auto environment, co_await environment_of(r, &each));
    list.emplace_back(listed_json(each, r->services().runtime.limits_of(*environment)));
  }
  co_return co_await r->exchange.response.reply(list);
}

Handled list_sandboxes(Request* r) {
  const std::string order = r->query.optional_text("order").value_or("desc");
  if (order != "asc" && order != "desc")
    co_return fail(Code::invalid_request, concat("there is no order ", quote(order)),
                   "use asc or desc");
  CARREL_CO_TRY(std::vector<Booked> found, filtered(*r, r->query.text("state")));
  CARREL_CO_TRY(found, page_of(*r, std::move(found), order == "asc"));
  co_return co_await reply_with_list(r, std::move(found));
}

Handled list_running(Request* r) {
  CARREL_CO_TRY(std::vector<Booked> found, filtered(*r, "running"));
  co_return co_await reply_with_list(r, std::move(found));
}

Handled show_sandbox(Request* r) {
  CARREL_CO_TRY(const Booked booked, co_await r->sandboxes.examine(r->who(), r->id));
  const Target target{.conversation = r->id, .must_exist = true};
  const Result<SandboxFacts> facts =
      co_await r->exchange.conversations().describe(r->who(), target);
  CARREL_CO_TRY(const auto environment, co_await environment_of(r, &booked));
  const Booking& booking = *booked.booking;
  json::object shown = listed_json(booked, r->services().runtime.limits_of(*environment));
  const json::object with_tokens = sandbox_json(*r, booked);
  shown.insert(with_tokens.begin(), with_tokens.end());
  if (facts) shown["allowInternetAccess"] = !facts->environment.boundary.network.allow.empty();
  shown["network"] = network_json(booking);
  json::object& lifecycle = shown["lifecycle"].emplace_object();
  lifecycle["onTimeout"] = booking.at_end == Booking::AtEnd::remove ? "kill" : "pause";
  lifecycle["autoResume"] = booking.resumes_on_use;
  co_return co_await r->exchange.response.reply(shown);
}

// Each template is shown with its newest build.
Handled list_templates(Request* r) {
  std::set<std::string> names;
  json::array list;
  for (const Booked& each : r->sandboxes.list(*r->who(), true)) {
    const Booking& booking = *each.booking;
    const std::string name = bookings::name_part(booking.template_name);
    if (booking.build_id.empty() || !names.insert(name).second) continue;
    CARREL_CO_TRY(const auto environment, co_await environment_of(r, &each));
    const Limits limits = r->services().runtime.limits_of(*environment);
    list.push_back(json::object{{"templateID", name},
                                {"buildID", booking.build_id},
                                {"buildStatus", "ready"},
                                {"buildCount", 1},
                                {"aliases", array_of({name})},
                                {"names", array_of({name})},
                                {"public", false},
                                {"cpuCount", cpus_within(limits)},
                                {"memoryMB", memory_within(limits) >> 20U},
                                {"diskSizeMB", limits.disk_bytes.value_or(0) >> 20U},
                                {"envdVersion", kDaemonVersion},
                                {"createdAt", precise_time(booking.started_ms)},
                                {"updatedAt", precise_time(booking.started_ms)},
                                {"createdBy", nullptr},
                                {"lastSpawnedAt", nullptr},
                                {"spawnCount", 0}});
  }
  co_return co_await r->exchange.response.reply(list);
}

// Samples are taken only on request, so that an unwatched sandbox costs nothing.
Handled take_sample(Request* r, int64_t started_ms) {
  std::deque<Sample>& samples = r->activity->samples;
  const auto is_due = [&] {
    return samples.empty() || unix_milliseconds() >= samples.back().time_ms + kShortestSampleMs;
  };
  if (r->sandbox->guest()->freezer || !is_due()) co_return Result<>();
  r->activity->exchanges.insert(&r->exchange);
  const wire::GuestCall request = wire::MeasureUsage{};
  CARREL_CO_TRY(const auto usage, co_await read_only_record<wire::Usage>(r->call(request)));
  if (!is_due()) co_return Result<>();
  const Sample last = samples.empty() ? Sample{started_ms} : samples.back();
  const int64_t now = unix_milliseconds();
  const uint64_t spent = usage.cpu_ms - std::min(usage.cpu_ms, last.usage.cpu_ms);
  samples.push_back(
      {now, usage,
       static_cast<double>(spent) / static_cast<double>(std::max<int64_t>(now - last.time_ms, 1))});
  if (samples.size() > kMostSamples) samples.pop_front();
  co_return Result<>();
}

json::object sample_json(const Sample& sample, const Limits& limits) {
  return {{"timestamp", precise_time(sample.time_ms)},
          {"timestampUnix", sample.time_ms / 1000},
          {"cpuCount", cpus_within(limits)},
          {"cpuUsedPct",
           std::min(100.0, 100 * sample.busy_cpus / static_cast<double>(cpus_within(limits)))},
          {"memUsed", sample.usage.memory_bytes},
          {"memTotal", memory_within(limits)},
          {"memCache", sample.usage.mapped_file_bytes},
          {"diskUsed", sample.usage.disk_used_bytes},
          {"diskTotal", sample.usage.disk_bytes}};
}

Handled show_metrics(Request* r) {
  CARREL_CO_TRY(const Booked booked, co_await r->sandboxes.examine(r->who(), r->id));
  CARREL_CO_TRY(r->sandbox, co_await r->services().conversations.peek(r->who(), r->id));
  json::array list;
  if (!r->sandbox) co_return co_await r->exchange.response.reply(list);
  r->activity = Activity::of(*r->sandbox->guest());
  CARREL_CO_CHECK(co_await take_sample(r, booked.booking->started_ms));
  for (const Sample& each : r->activity->samples) {
    const auto second = static_cast<uint64_t>(each.time_ms / 1000);
    if (second >= r->query.number("start", 0) && second <= r->query.number("end", UINT64_MAX))
      list.emplace_back(sample_json(each, r->sandbox->limits()));
  }
  co_return co_await r->exchange.response.reply(list);
}

// This route needs no token, so it reveals only whether the sandbox is running with nothing lost.
Handled show_health(Request* r) {
  if (r->id.empty()) co_return co_await r->exchange.response.reply_empty();
  Authority owner = owner_authority();
  if (const auto booked = r->sandboxes.find(r->id)) owner.scope.tenant = booked->key.tenant;
  const Result<Booked> booked = co_await r->sandboxes.examine(&owner, r->id);
  if (!booked && booked.error().code != Code::not_found)
    co_return fail(Code::io_error, "the sandbox's state cannot be read");
  const auto holder = r->sandboxes.holder_of(r->id, r->exchange.head().header("x-access-token"),
                                             Sandboxes::AccessToken::commands);
  if (!booked || booked->booking->is_paused() ||
      !booked->booking->loss_for(holder.value_or("")).empty())
    co_return not_running("it is gone or paused, or has lost its processes",
                          "Sandbox.connect says which");
  co_return co_await r->exchange.response.reply_empty();
}

}  // namespace

std::vector<Route> listing_routes() {
  return {
      {.method = "GET",
       .path = "/v2/sandboxes",
       .operation = "e2bList",
       .query = kListQuery,
       .handle = list_sandboxes},
      {.method = "GET",
       .path = "/sandboxes",
       .operation = "e2bList",
       .query = Parameters(kListQuery).first(1),
       .handle = list_running},
      {.method = "GET",
       .path = "/sandboxes/{id}",
       .operation = "e2bGetInfo",
       .handle = show_sandbox},
      {.method = "GET",
       .path = "/sandboxes/{id}/metrics",
       .operation = "e2bGetMetrics",
       .query = kMetricsQuery,
       .handle = show_metrics},
      {.method = "GET",
       .path = "/templates",
       .operation = "e2bListTemplates",
       .handle = list_templates},
      {.method = "GET",
       .path = "/health",
       .operation = "e2bHealth",
       .style = Style::open,
       .handle = show_health},
  };
}

}  // namespace carrel::frontends::e2b

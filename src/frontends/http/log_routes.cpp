// The logs of jobs, services and builds.
#include "frontends/http/route.h"
#include "lib/base/text.h"
#include "sandbox/records.h"
#include "services/views/views.h"

namespace carrel::frontends::http {
namespace {

using Type = Parameter::Type;

constexpr uint64_t kLongestShownLog = uint64_t{256} << 10U;

constexpr auto kLogQuery = std::to_array<Parameter>({
    {"job", Type::string, false, "A job's id. Give this or service."},
    {"service", Type::string, false, "The name of one of its environment's services."},
    {"wake", Type::boolean, false,
     "Wake the sandbox if it is not running, in place of a conflict."},
});

Handled reply_with_log(Exchange* x, std::string text, uint64_t skipped_bytes) {
  json::object body;
  body["text"] = to_utf8(text);
  body["skipped_bytes"] = skipped_bytes;
  co_return co_await x->response.reply(body);
}

Task<Result<std::string>> path_of_log(const Exchange* x, const SandboxHandle* sandbox) {
  if (x->query.has("job")) {
    CARREL_CO_TRY(const jobs::Job job,
                  co_await x->services().jobs.find(sandbox->key(), x->query.text("job")));
    if (!job.is_terminal) co_return job.log();
    co_return fail(Code::invalid_request, "a terminal has no log", "attach to it while it runs");
  }
  const std::vector<Service>& services = sandbox->origin().services;
  const std::string name = x->query.text("service");
  const auto found = std::ranges::find(services, name, &Service::name);
  if (found != services.end()) co_return found->log();
  co_return fail(Code::not_found, concat("the sandbox has no service ", quote(name)),
                 "its environment lists them, in `services`");
}

Task<> append_output(std::string* text, const wire::Frame* frame) {
  // The guest is not trusted to keep to the size that it was given.
  *text += std::string_view(frame->payload).substr(0, kLongestShownLog - text->size());
  co_return;
}

Handled show_sandbox_log(Exchange* x) {
  if (x->query.has("job") == x->query.has("service"))
    co_return fail(Code::invalid_request, "the query needs exactly one of 'job' and 'service'",
                   "for example: ?service=db");
  auto finding = x->query.flag("wake") ? x->acquire_sandbox() : x->peek_at_sandbox();
  CARREL_CO_TRY(const auto sandbox, co_await std::move(finding));
  if (!sandbox)
    co_return fail(Code::conflict, "the log is in the sandbox, which is not running",
                   "add wake=true");
  sandbox->go_unrecorded();
  CARREL_CO_TRY(const std::string path, co_await path_of_log(x, sandbox.get()));
  const wire::GuestCall describing = wire::DescribeFiles{path};
  CARREL_CO_TRY(const auto facts, co_await read_only_record<wire::FileFacts>(
                                      x->cancellation.track(sandbox->call(describing))));
  const uint64_t skipped = facts.size - std::min<uint64_t>(facts.size, kLongestShownLog);
  const wire::GuestCall reading =
      wire::ReadFile{.path = path, .offset = skipped, .most = kLongestShownLog};
  std::string text;
  const auto on_output = [&text](wire::Frame& frame) { return append_output(&text, &frame); };
  const Result<Exit> exit =
      co_await follow(x->cancellation.track(sandbox->call(reading)), on_output);
  CARREL_CO_CHECK(check_file_call(exit));
  co_return co_await reply_with_log(x, std::move(text), skipped);
}

json::object build_json(const builds::BuildRecord& build) {
  const bool is_running = build.ended_ms == 0;
  return {
      {"id", build.id},
      {"name", build.name},
      {"state", is_running    ? "running"
                : build.error ? "failed"
                              : "completed"},
      {"started", format_time(build.started_ms)},
      {"ended", is_running ? json::value() : json::value(format_time(build.ended_ms))},
      {"error", build.error ? json::value(to_utf8(masked(build.error->message))) : json::value()}};
}

Handled list_builds(Exchange* x) {
  json::object body;
  json::array& all = body["builds"].emplace_array();
  for (const auto& each : x->services().builds.history().all()) all.emplace_back(build_json(*each));
  co_return co_await x->response.reply(body);
}

Handled show_build_log(Exchange* x) {
  const std::string& id = x->path.at("build");
  const auto& all = x->services().builds.history().all();
  const auto found = std::ranges::find(all, id, &builds::BuildRecord::id);
  if (found == all.end())
    co_return fail(Code::not_found, concat("there is no build ", quote(id)),
                   "a node keeps its newest builds, until it stops");
  co_return co_await reply_with_log(x, masked_data((*found)->log), (*found)->skipped_bytes);
}

}  // namespace

std::vector<Route> log_routes() {
  return {
      {.method = "GET",
       .path = "/v1/conversations/{id}/log",
       .operation = "getLog",
       .summary = "Read the last 256 KiB of a job's or a service's log. Without `wake`, this does "
                  "not count as use.",
       .needs = Needs::shell,
       .query = kLogQuery,
       .gives = "Log",
       .handle = show_sandbox_log},
      {.method = "GET",
       .path = "/v1/builds",
       .operation = "listBuilds",
       .summary = "List this node's last 20 builds since it started, newest first.",
       .needs = Needs::admin,
       .gives = "BuildList",
       .handle = list_builds},
      {.method = "GET",
       .path = "/v1/builds/{build}/log",
       .operation = "getBuildLog",
       .summary = "Read the end of a build's log.",
       .needs = Needs::admin,
       .gives = "Log",
       .handle = show_build_log},
  };
}

}  // namespace carrel::frontends::http

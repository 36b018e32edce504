#include "api/shapes.h"

#include <boost/json/value.hpp>
#include <ctime>

#include "base/text.h"

namespace carrel::api {

json::object result_json(const Exit& exit, const CommandOutput& output, int64_t generation) {
  json::array denials;
  if (exit.network_denied) {
    // The kernel counts refusals, and does not keep their addresses.
    denials.push_back(
        json::object{{"kind", "network"}, {"target", "*"}, {"resolved", false}, {"quiet", false}});
  }
  return {{"exit_code", exit_code(exit)},
          {"signal", exit.signal != 0 ? json::value(signal_name(exit.signal)) : json::value()},
          {"timed_out", exit.timed_out},
          {"oom_killed", exit.oom_killed},
          {"stdout", output.out.text()},
          {"stderr", output.err.text()},
          {"truncated", output.out.truncated() || output.err.truncated()},
          {"duration_ms", exit.duration_ms},
          {"generation", generation},
          {"denials", std::move(denials)},
          {"notices", json::array()}};
}

json::array notices_json(const std::vector<Notice>& notices) {
  json::array list;
  for (const Notice& notice : notices) {
    list.push_back(json::object{{"id", notice.id},
                                {"reason", loss_name(notice.reason)},
                                {"audience", audience_name(notice.audience)},
                                {"text", notice.text}});
  }
  return list;
}

json::object conversation_json(const ConversationView& view) {
  return {{"id", view.stored.id},
          {"environment", view.stored.environment},
          {"state", state_name(view.state)},
          {"generation", view.stored.generation},
          {"image", view.stored.image},
          {"node", to_utf8(host_name())},
          {"bundles", json::array()},
          {"created", format_time(view.stored.created_ms)}};
}

json::object limits_json(const Limits& limits) {
  json::object shown{{"memory_bytes", nullptr}, {"processes", nullptr}, {"cpus", nullptr}};
  if (limits.memory_bytes) shown["memory_bytes"] = *limits.memory_bytes;
  if (limits.processes) shown["processes"] = *limits.processes;
  if (limits.cpu_millis) shown["cpus"] = static_cast<double>(*limits.cpu_millis) / 1000;
  return shown;
}

json::object finding_json(const Finding& finding) {
  return {{"name", finding.name},
          {"status", verdict_name(finding.verdict)},
          {"detail", to_utf8(finding.detail)},
          {"fix", to_utf8(finding.fix)}};
}

std::string format_time(int64_t unix_milliseconds) {
  const time_t seconds = unix_milliseconds / 1000;
  tm parts{};
  ::gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

}  // namespace carrel::api

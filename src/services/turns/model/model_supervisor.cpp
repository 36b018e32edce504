#include "services/turns/model/model_supervisor.h"

#include "lib/base/text.h"

namespace carrel::turns {

Result<ModelPermit> permit_for(const ModelAccess& access, const Secrets& secrets) {
  ModelPermit permit{access.url, access.callers_headers, access.plain_keys};
  for (const auto& [name, value] : access.headers) {
    CARREL_TRY(permit.headers[name], secrets.expand_header(value, "[model]", &permit.keys));
  }
  return permit;
}

std::vector<Mask> masks_for(const ModelAccess& access) {
  std::vector<Mask> masks;
  // A key such as "ollama" is not a secret, and masking it would alter other conversations' text.
  for (const std::string& key : access.plain_keys) {
    if (is_unguessable(key)) masks.emplace_back(key);
  }
  return masks;
}

json::object model_request_event(ModelApi api, const ModelRequest& request,
                                 const ModelReport& report) {
  json::object event{{"api", api_info_of(api).name},
                     {"status", report.status},
                     {"attempts", report.attempts},
                     {"main", request.is_main},
                     {"abandoned", report.is_abandoned},
                     {"calls_tools", report.calls_tools},
                     {"input_tokens", report.usage.input_tokens},
                     {"output_tokens", report.usage.output_tokens},
                     {"estimated", report.usage.estimated},
                     {"duration_ms", report.duration / std::chrono::milliseconds(1)}};
  if (report.failure) event["error"] = failure_json(*report.failure);
  if (!report.failure && report.shortfall && request.is_main)
    event["error"] = failure_json(*report.shortfall);
  return event;
}

bool ModelSupervisor::is_main(const net::Head& head, std::span<const std::string> tools) const {
  if (profile() == nullptr) return true;
  const json::object* marks = object_at(&profile()->data, "subagent");
  return !tools.empty() && head.header(lower_case(text_at(marks, "header"))).empty() &&
         std::ranges::count(tools, text_at(marks, "tool")) == 0;
}

}  // namespace carrel::turns

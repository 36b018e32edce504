#include "services/views/views.h"

#include "events/masked_places.h"
#include "lib/base/text.h"

namespace carrel {

namespace {

json::value time_json(int64_t unix_ms) {
  return unix_ms != 0 ? json::value(format_time(unix_ms)) : json::value();
}
json::value text_or_null(std::string_view text) {
  return text.empty() ? json::value() : json::value(to_utf8(text));
}
// The `host` image changes with the machine, so it has no digest.
json::value digest_json(std::string_view digest) {
  return text_or_null(digest == kHostImage ? "" : digest);
}

json::value booking_json(const Booking* booking) {
  if (booking == nullptr) return nullptr;
  json::object shown{{"state", booking_state_name(*booking)}, {"ends", nullptr}};
  if (booking->state == Booking::State::running) shown["ends"] = format_time(booking->end_ms);
  return shown;
}

json::object stored_event_json(const AuditEvent& event) {
  json::object shown{
      {"seq", event.seq}, {"time", format_time(event.time_ms)}, {"type", event.type}};
  const Result<json::value> details =
      parse_json(event.details, "", {"arguments", "result", "pending/arguments"});
  if (details && details->is_object())
    shown.insert(details->get_object().begin(), details->get_object().end());
  return shown;
}

}  // namespace

std::string not_executed_line(const Exit& exit) {
  return exit.not_executed ? concat("carrel: ", exit.not_executed->message, "\n") : "";
}

json::object result_json(const Exit& exit, const CommandOutput& output, int64_t generation) {
  return {{"exit_code", exit_code(exit)},
          {"signal", exit.signal != 0 ? json::value(signal_name(exit.signal)) : json::value()},
          {"timed_out", exit.timed_out},
          {"oom_killed", exit.oom_killed},
          {"killed_because", text_or_null(exit.killed_because)},
          {"stdout", output.out.text()},
          {"stderr", output.err.text()},
          {"truncated", output.out.truncated() || output.err.truncated()},
          {"duration_ms", exit.duration_ms},
          {"generation", generation},
          {"denials", denials_json(exit.denials)},
          {"unlisted_denials", exit.denials.unlisted},
          {"denials_observed", !exit.denials.unobserved},
          {"notices", json::array()}};
}

json::object notice_json(const Notice& notice) {
  return {{"id", notice.id},
          {"reason", reason_name(notice.reason)},
          {"audience", audience_name(notice.audience)},
          {"text", notice.text}};
}

json::array notices_json(const std::vector<Notice>& notices) {
  return each_json(notices, notice_json);
}

json::array bundle_records_json(const std::vector<BundleRecord>& records) {
  return each_json(records, [](const BundleRecord& record) {
    return json::object{{"name", record.name},
                        {"digest", text_or_null(record.digest)},
                        {"mounted", !record.digest.empty()},
                        {"reason", text_or_null(record.reason)}};
  });
}

json::object bundle_json(const BundleView& view) {
  return {{"name", view.build.name},
          {"tag", text_or_null(view.tag)},
          {"digest", view.build.digest},
          {"size", view.build.size},
          {"signers", array_of(view.signers)},
          {"store", text_or_null(view.build.store)},
          {"created", format_time(view.build.created_ms)}};
}

json::object conversation_json(const ConversationView& view) {
  return {
      {"id", view.stored.id},
      {"environment", view.stored.environment},
      {"state", state_name(view.state)},
      {"generation", view.stored.generation},
      {"image", view.stored.image},
      {"image_digest", digest_json(view.stored.image_digest)},
      {"node", view.stored.node},
      {"bundles", bundle_records_json(view.stored.bundles)},
      {"booking", booking_json(view.stored.booking.get())},
      {"created", format_time(view.stored.created_ms)},
      {"tenant", view.stored.tenant},
      {"last_active", format_time(std::max(view.stored.last_active_ms, view.stored.created_ms))}};
}

json::object event_json(const AuditEvent& event) {
  json::object shown = stored_event_json(event);
  shown.erase(kMaskedPlaces);
  return shown;
}

json::object trail_event_json(const AuditEvent& event) {
  json::object shown = stored_event_json(event);
  if (const json::object* copies = object_at(&shown, kMaskedPlaces)) {
    for (const auto& [key, value] : json::object(*copies)) shown[key] = value;
    shown.erase(kMaskedPlaces);
  }
  mask_places(shown);
  return shown;
}

json::object snapshot_json(const Snapshot& snapshot) {
  return {{"name", snapshot.name},
          {"image", snapshot.image},
          {"image_digest", digest_json(snapshot.image_digest)},
          {"generation", snapshot.generation},
          {"created", format_time(snapshot.created_ms)}};
}

json::object environment_json(const EnvironmentView& view) {
  const Environment& environment = *view.environment;
  json::object variables;
  for (const auto& [name, value] : environment.variables) variables[name] = value;
  json::object bundles;
  for (const auto& [key, reference] : environment.tools->bundles) bundles[key] = reference.text();
  const auto name_of_service = [](const Service& each) { return json::string(each.name); };
  // The grants are part of the source, which only an admin gets.
  const bool has_source = !view.revision.file.text.empty();
  return {
      {"name", view.revision.name},
      {"revision", view.revision.number},
      {"updated", time_json(view.revision.created_ms)},
      {"image", environment.image},
      {"image_digest", digest_json(view.image ? view.image->digest : "")},
      {"provider", environment.provider},
      {"env", std::move(variables)},
      {"limits", limits_json(view.limits)},
      {"lifetime",
       json::object{{"sleep_after_ms", environment.lifetime.sleep_after.count()},
                    {"reset_after_ms", environment.lifetime.resets()
                                           ? json::value(environment.lifetime.reset_after.count())
                                           : json::value()}}},
      {"mounts", mounts_json(environment.boundary.mounts)},
      {"network", network_json(view.own_network.value_or(environment.boundary.network))},
      {"warnings", each_json(view.warnings,
                             [](const std::string& text) { return json::string(to_utf8(text)); })},
      {"shell", environment.shell_tools},
      {"bundles", std::move(bundles)},
      {"problem", text_or_null(view.problem ? view.problem->message : "")},
      {"services", each_json(environment.services, name_of_service)},
      {"grants", has_source ? json::value(array_of(environment.tools->grants)) : json::value()},
      {"file",
       text_or_null(view.revision.file.path.starts_with('/') ? view.revision.file.path : "")},
      {"source", text_or_null(view.revision.file.text)}};
}

json::object image_json(const NamedImage& image) {
  std::vector<std::string> layers = image.image->layers;
  layers.insert(layers.end(), image.image->usr_layers.begin(), image.image->usr_layers.end());
  return {{"name", text_or_null(image.name)},
          {"digest", digest_json(image.image->digest)},
          {"size", image.image->size},
          {"layers", array_of(layers)},
          {"created", time_json(image.created_ms)}};
}

json::object token_json(const LabelledToken& token) {
  const Scope& scope = token.scope;
  return {{"id", token.id},
          {"label", text_or_null(token.label)},
          {"state", token_state_name(token_state(token, unix_milliseconds()))},
          {"tenant", scope.tenant},
          {"admin", scope.admin},
          {"environments", array_of(scope.environments)},
          {"conversation", text_or_null(scope.conversation.value_or(""))},
          {"grants", array_of(scope.grants)},
          {"created", format_time(token.created_ms)},
          {"expires", time_json(token.expires_ms)}};
}

json::array denials_json(const Denials& denials, bool with_remedies) {
  return each_json(denials.listed, [&](const Denial& denial) {
    json::object shown{{"kind", denial_kind_name(denial.kind)},
                       {"target", to_utf8(denial.target)},
                       {"resolved", denial.resolved},
                       {"quiet", denial.quiet}};
    if (!with_remedies) return shown;
    shown["remedy"] = to_utf8(denial.remedy);
    shown["subject"] = text_or_null(denial.subject);
    return shown;
  });
}

json::object approval_json(const Approval& approval) {
  return {{"id", approval.id},
          {"status", approval.status_name()},
          {"tenant", approval.conversation.tenant},
          {"conversation", text_or_null(approval.conversation.id)},
          {"environment", approval.environment},
          {"kind", denial_kind_name(approval.kind)},
          {"target", to_utf8(approval.target)},
          {"arguments", text_or_null(masked(approval.arguments))},
          {"caveat", text_or_null(approval.caveat)},
          {"reason", to_utf8(approval.reason)},
          {"cause", text_or_null(approval.cause)},
          {"created", format_time(approval.created_ms)},
          {"expires", format_time(approval.expires_ms)}};
}

json::object secret_json(const SecretView& secret) {
  return {{"name", secret.name},
          {"updated", format_time(secret.updated_ms)},
          {"readable", secret.readable}};
}

json::array mounts_json(std::vector<HostMount> mounts) {
  std::erase_if(mounts, [](const HostMount& mount) { return mount.mode == MountMode::toolchain; });
  return each_json(mounts, [](const HostMount& mount) {
    json::object shown{{"target", to_utf8(mount.target)}, {"mode", mode_name(mount.mode)}};
    for (const std::string_view list : {"protect", "hide", "approved"}) shown[list].emplace_array();
    for (const Guard& guard : mount.guards) {
      if (guard.origin != Guard::Origin::socket)
        shown[guard.hides ? "hide" : "protect"].as_array().emplace_back(to_utf8(guard.path));
    }
    for (const std::string& path : mount.openings)
      shown["approved"].as_array().emplace_back(to_utf8(path));
    return shown;
  });
}

json::object network_json(const Network& network) {
  const auto injection = [](const Injection& each) {
    return json::object{{"host", each.host.text()}, {"header", each.header}};
  };
  const auto rule = [](const RequestRule& each) {
    return json::object{{"host", each.host.text()},
                        {"methods", array_of(each.requests.methods)},
                        {"paths", array_of(each.requests.paths)},
                        {"preset", each.preset.empty() ? json::value() : json::value(each.preset)}};
  };
  std::vector<std::string> allow = network.presets;
  for (const HostRule& each : network.allow) {
    if (!each.is_partial) allow.push_back(each.text());
  }
  return {{"allow", array_of(allow)},
          {"rules", each_json(network.rules, rule)},
          {"inject", each_json(network.inject, injection)}};
}

json::object limits_json(const Limits& limits) {
  json::object shown{{"memory_bytes", nullptr},
                     {"processes", nullptr},
                     {"cpus", nullptr},
                     {"disk_bytes", nullptr}};
  if (limits.disk_bytes) shown["disk_bytes"] = *limits.disk_bytes;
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

json::object node_json(const Node& node) {
  return {{"name", node.name},
          {"id", node.id.empty() ? json::value() : json::value(node.id)},
          {"state", node.state_name()},
          {"version", node.version},
          {"address", node.address.empty() ? json::value() : json::value(node.address)},
          {"sandboxes", node.sandboxes},
          {"capacity", node.capacity > 0 ? json::value(node.capacity) : json::value()}};
}

}  // namespace carrel

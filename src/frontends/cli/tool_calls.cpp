#include "frontends/cli/report.h"
#include "frontends/common/bundle_calls.h"
#include "frontends/common/tool_commands.h"
#include "services/tools/survey.h"
#include "services/views/views.h"

namespace carrel::frontends {

// Bundles and tools.

Reply serve(Caller* caller, wire::PushBundleCall call) {
  ContentJob job{.call = wire::AddBundle{.is_folder = true},
                 .cancellation = caller->cancellation.get()};
  CARREL_CO_TRY(job.input, input_of(caller));
  auto pushing = caller->services->bundles.push(caller->who, std::move(job), call.tag);
  CARREL_CO_TRY(const BundleView view, co_await std::move(pushing));
  co_return co_await report_word(caller, bundle_json(view), view.build.digest);
}

Reply serve(Caller* caller, wire::SignBundleCall call) {
  CARREL_CO_TRY(const BundleReference reference, parse_bundle_reference(call.reference));
  const Signature signature{call.signature.key, call.signature.value};
  CARREL_CO_TRY(const BundleView view, co_await caller->services->bundles.add_signature(
                                           caller->who, reference, signature));
  json::object shown = bundle_json(view);
  shown["key"] = signature.key;
  // A signature belongs to a build, not to the tag that named the build.
  shown.erase("tag");
  co_return co_await report_word(caller, shown, signature.key);
}

Reply serve(Caller* caller, wire::StoreFileCall call) {
  CARREL_CO_TRY(const StoreFile file,
                co_await open_store_file(caller->services, caller->who, call.path));
  for (uint64_t sent = 0; sent < file.size;) {
    bool goes_on = co_await file.stream->fill();
    const std::string_view bytes = file.stream->unread();
    if (goes_on) goes_on = co_await caller->client->write(wire::Stream::out, bytes);
    if (!goes_on) co_return fail(Code::io_error, "the file was cut short", "try again");
    sent += bytes.size();
    file.stream->consume(bytes.size());
  }
  co_return wire::Finish{};
}

Reply serve(Caller* caller, wire::LoginCall call) {
  using Step = wire::LoginCall::Step;
  tools::Gateway& gateway = caller->services->gateway;
  tools::ToolSession tool_session(gateway, call.target, tools::Frontend::command);
  CARREL_CO_TRY(const ToolServer server,
                co_await tools::find_server_at_url(&tool_session, caller->who, call.key));
  if (call.step == Step::begin) {
    CARREL_CO_TRY(const std::string url,
                  co_await gateway.logins().begin(caller->who, server, call.text));
    const std::string answer = wire::encode(url);
    co_await caller->client->write(wire::Stream::out, answer);
    co_return wire::Finish{};
  }
  auto changing = call.step == Step::finish ? gateway.logins().finish(caller->who, call.text)
                                            : gateway.logins().remove(caller->who, server);
  CARREL_CO_CHECK(co_await std::move(changing));
  gateway.restart_servers_at(server.endpoint.url);
  const json::object shown{{"server", server.key}, {"signed_in", call.step == Step::finish}};
  co_return co_await report_word(
      caller, shown,
      concat(call.step == Step::finish ? "signed in to " : "signed out of ", server.key));
}

Reply serve(Caller* caller, wire::ToolsCall call) {
  tools::ToolSession tool_session(caller->services->gateway, call.target, tools::Frontend::command);
  tools::ToolCall request{.tool_session = &tool_session,
                          .who = caller->who,
                          .state = std::make_shared<tools::CallState>(caller->services->loop),
                          .is_patient = true};
  caller->cancellation->when_cancelled([state = request.state] { state->cancel(); });
  const Result<wire::ToolReport> outcome = co_await run_tool_command(&request, call.command);
  const NoticeInbox inbox = caller->inbox(call.target.conversation);
  std::vector<Notice> notices = tool_session.session_notices().take_for_user();
  if (call.command.tool && inbox.conversation)
    notices = co_await pending_notices(inbox, Audience::user);
  co_await tell_notices(inbox, caller->client, notices);
  CARREL_CO_CHECK(outcome);
  co_await caller->client->write(wire::Stream::out, outcome->out);
  co_await caller->client->write(wire::Stream::err, outcome->err);
  co_return wire::Finish{outcome->status};
}

}  // namespace carrel::frontends

#include "frontends/cli/calls.h"
#include "frontends/mcp/stdio.h"
#include "lib/base/text.h"
#include "sandbox/live_changes.h"
#include "services/views/views.h"

namespace carrel::frontends {
namespace {

using wire::Frame;
using wire::Kind;
using wire::Stream;

// The guest's channel closes only when the client's does. Closing it ends a command whose caller
// has gone, and tells the guest that a pipe which it handed over has been read to the end.
Task<> forward_input(std::shared_ptr<Channel> client, std::shared_ptr<Channel> guest) {
  client->when_over([guest] { guest->close(); });
  for (;;) {
    Result<Frame> frame = co_await client->next();
    if (!frame) co_return;
    if (frame->kind == Kind::data) {
      co_await guest->write(Stream::in, frame->payload);
    } else {
      guest->send(frame->kind, Stream::in, std::move(frame->payload));
    }
  }
}

Task<> forward_output(Channel* client, Frame* frame) {
  if (frame->kind == Kind::handoff) {
    client->send(Kind::handoff, frame->stream, "", std::move(frame->descriptor));
  } else {
    co_await client->write(frame->stream, frame->payload);
  }
}

Task<> buffer_output(CommandOutput* output, const Frame* frame) {
  output->of(frame->stream).append(frame->payload);
  co_return;
}

Task<std::vector<Notice>> notices_for(const Caller* caller, const SandboxHandle* sandbox) {
  if (sandbox->key().id.empty()) co_return unstored_notices(*sandbox, Audience::user);
  const NoticeInbox inbox = caller->inbox(sandbox->key().id);
  co_return co_await pending_notices(inbox, Audience::user);
}

Task<> show_progress(std::shared_ptr<Channel> client, std::string line) {
  line = concat("carrel: ", line, "\n");
  co_await client->write(Stream::err, line);
}

Task<> send_result(const Caller* caller, NoticeInbox inbox, std::vector<Notice> notices,
                   json::object result) {
  result["notices"] = notices_json(notices);
  const std::string line = json_text(result) + "\n";
  co_await caller->client->write(Stream::out, line);
  co_await acknowledge_when_written(inbox, caller->client, notices, "");
}

// It holds no handle, so that an open forward does not make the sandbox busy.
Reply keep_awake(const Caller* caller, std::string id) {
  const auto gone = std::make_shared<Event>(caller->services->loop);
  caller->cancellation->when_cancelled([gone] { gone->notify(); });
  co_await caller->client->write(wire::Stream::out, "r");
  while (!caller->cancellation->cancelled()) {
    CARREL_CO_TRY(const std::chrono::milliseconds idle,
                  co_await caller->conversations().keep_awake(caller->who, id));
    const auto pause = std::clamp<std::chrono::milliseconds>(
        idle / 3, std::chrono::milliseconds(50), std::chrono::minutes(1));
    if (!caller->cancellation->cancelled()) co_await gone->wait_until(Clock::now() + pause);
  }
  co_return wire::Finish{};
}

Reply stream_call(Caller* caller, Target target, wire::GuestCall request) {
  CARREL_CO_TRY(const auto sandbox, co_await acquire(caller, std::move(target)));
  // A relaying node gets this frame too, because its own caller may have attached a descriptor.
  if (caller->attached || caller->is_node) caller->client->send(Kind::eof, Stream::err);
  if (caller->attached) {
    CARREL_CO_CHECK(co_await sandbox->call_through(request, std::move(caller->attached),
                                                   caller->cancellation.get()));
  } else {
    const Result<Exit> exit = co_await relay(caller, sandbox->call(request), nullptr);
    CARREL_CO_CHECK(check_file_call(exit));
  }
  co_return wire::Finish{};
}

}  // namespace

void show_progress_of(Target& target, const Caller& caller) {
  target.on_progress = [loop = &caller.services->loop,
                        client = std::weak_ptr(caller.client)](const std::string& line) {
    if (const auto open = client.lock()) loop->spawn(show_progress(open, line));
  };
}

Task<Result<Exit>> relay(const Caller* caller, const std::shared_ptr<Channel>& guest,
                         CommandOutput* buffer) {
  caller->services->loop.spawn(forward_input(caller->client, guest));
  return follow(guest, [client = caller->client, buffer](Frame& frame) {
    return buffer != nullptr ? buffer_output(buffer, &frame) : forward_output(client.get(), &frame);
  });
}

Task<Result<std::shared_ptr<SandboxHandle>>> acquire(const Caller* caller, Target target,
                                                     bool quietly) {
  target.when_abandoned = [caller](std::function<void()> action) {
    caller->cancellation->when_cancelled(std::move(action));
  };
  if (!quietly) show_progress_of(target, *caller);
  CARREL_CO_TRY(auto sandbox, co_await caller->conversations().acquire(caller->who, target));
  if (!quietly) {
    const auto notices = co_await notices_for(caller, sandbox.get());
    const NoticeInbox inbox = caller->inbox(target.conversation);
    co_await tell_notices(inbox, caller->client, notices);
  }
  // A caller that left in the meantime must not have its call started.
  if (caller->client->over()) co_return fail(Code::io_error, "the caller has gone");
  co_return sandbox;
}

Task<std::vector<std::string>> mount_remarks(const SandboxHandle* sandbox) {
  const bool is_throwaway = sandbox->key().id.empty();
  if (is_throwaway && sandbox->guest()->has_services_on_host_files())
    co_await sandbox->guest()->stop_services();
  // Some writes to git can be carried over only once no process is left.
  if (is_throwaway && has_mount(sandbox->enforcer().in_force().mounts, MountMode::rw)) {
    const bool has_writes = co_await sandbox->enforcer().overlay_sync().has_writes();
    if (has_writes) co_await sandbox->guest()->end("its command ended");
  }
  std::vector<std::string> remarks = co_await sandbox->settle();
  if (!is_throwaway || !has_review_mount(*sandbox)) co_return remarks;
  const Result<wire::ChangeReport> report =
      co_await read_changes(sandbox, wire::ChangesCall::Action::list);
  if (report && report->changes.empty() && !report->has_unapplied_commits) co_return remarks;
  const ChangeSummary summary = summarize(report ? report->changes : std::vector<Change>(), 20);
  remarks.push_back(
      concat("the review mount's changes were dropped, since only a conversation (-c) keeps them: ",
             report ? count_changes(summary) : report.error().message,
             report && report->has_unapplied_commits ? ", and new commits" : ""));
  std::ranges::move(summary_lines(summary), std::back_inserter(remarks));
  co_return remarks;
}

Reply serve(Caller* caller, wire::ExecCall call) {
  CARREL_CO_CHECK(check_command(call.command));
  if (call.outlives_caller) co_return co_await start_job(caller, std::move(call));
  call.target.relies_on_denials = call.command.watch_denials;
  CARREL_CO_TRY(const auto sandbox, co_await acquire(caller, call.target, caller->json));
  const NoticeInbox inbox = caller->inbox(call.target.conversation);
  // Read the notices before the command runs, so that a result never reports the loss of the
  // sandbox that produced it.
  std::vector<Notice> notices;
  if (caller->json) notices = co_await notices_for(caller, sandbox.get());
  CommandOutput output(kBufferedOutput);
  CommandOutput* buffer = caller->json ? &output : nullptr;
  const auto guest = sandbox->execute(call.command, caller->is_local && !caller->json);
  CARREL_CO_TRY(const Exit exit, co_await relay(caller, guest, buffer));
  const std::vector<std::string> of_mounts = co_await mount_remarks(sandbox.get());
  if (caller->json) {
    output.err.append(not_executed_line(exit));
    co_await send_result(caller, inbox, notices, result_json(exit, output, sandbox->generation()));
  }
  const int status = call.command.watch_denials && exit.denials.blocks() && !exit.timed_out
                         ? kStatusDenied
                         : exit_code(exit);
  wire::Finish finish{static_cast<uint8_t>(status),
                      exit_remarks(exit, call.command, sandbox->limits())};
  std::ranges::copy(of_mounts, std::back_inserter(finish.remarks));
  co_return finish;
}

Reply serve(Caller* caller, wire::CopyInCall call) {
  CARREL_CO_CHECK(check_path(call.destination));
  const wire::GuestCall request = wire::UnpackTree{call.destination, call.source_name};
  co_return co_await stream_call(caller, std::move(call.target), request);
}

Reply serve(Caller* caller, wire::CopyOutCall call) {
  CARREL_CO_CHECK(check_path(call.source));
  // A mistyped id must not make a conversation, only to find nothing in it.
  call.target.must_exist = true;
  const wire::GuestCall request = wire::PackTree{call.source};
  co_return co_await stream_call(caller, std::move(call.target), request);
}

Reply serve(Caller* caller, wire::PortCall call) {
  const Target target{.conversation = call.conversation, .must_exist = true};
  if (call.port == 0) {
    CARREL_CO_CHECK(co_await caller->conversations().describe(caller->who, target));
    CARREL_CO_CHECK(require_shell(*caller->who));
    co_return co_await keep_awake(caller, call.conversation);
  }
  const wire::GuestCall request = wire::ConnectPort{call.port};
  co_return co_await stream_call(caller, target, request);
}

Reply serve(Caller* caller, wire::McpCall call) {
  if (std::ranges::count(call.target.additions, Addition::Kind::project, &Addition::kind) > 0)
    show_progress_of(call.target, *caller);
  CARREL_CO_CHECK(co_await mcp::serve_stdio(caller->services, caller->who, caller->client,
                                            std::move(caller->attached), std::move(call.target)));
  co_return wire::Finish{};
}

}  // namespace carrel::frontends

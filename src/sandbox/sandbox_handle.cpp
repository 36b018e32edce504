#include "sandbox/sandbox_handle.h"

#include <algorithm>
#include <csignal>
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "lib/net/socket.h"
#include "sandbox/relayed_connection.h"

namespace carrel {
namespace {

constexpr size_t kLongestRecordedCommand = 4096;

struct AuditRecord {
  // Empty for a call that is not recorded when it starts.
  std::string_view type;
  Details details;
};

// Variables, input and output stay out of the trail: they are where secrets are.
AuditRecord audit_record_of(const wire::GuestCall& request) {
  const auto on_file = [](std::string_view action, const std::string& path) {
    return AuditRecord{"file", Details().add("action", action).add("path", path)};
  };
  return std::visit(
      Cases{[](const wire::Execute& call) {
              return AuditRecord{"command",
                                 Details()
                                     .add("command", command_line(call.command))
                                     .add("user", call.command.user == User::root ? "root" : "user")
                                     .add("terminal", call.command.terminal.has_value())};
            },
            [&](const wire::ReadFile& call) { return on_file("read", call.path); },
            [&](const wire::PackTree& call) { return on_file("read", call.path); },
            [&](const wire::WriteFile& call) { return on_file("write", call.path); },
            [&](const wire::StreamToFile& call) { return on_file("write", call.path); },
            [&](const wire::UnpackTree& call) { return on_file("write", call.destination); },
            [&](const wire::RemoveFile& call) { return on_file("remove", call.path); },
            [](const wire::ConnectPort& call) {
              return AuditRecord{"port", Details().add("port", call.port)};
            },
            [](const wire::WriteFiles&) { return AuditRecord{}; },
            [&](const wire::DescribeFiles& call) {
              return on_file(call.depth > 0 ? "list" : "stat", call.path);
            },
            [&](const wire::MakeFolder& call) { return on_file("make_folder", call.path); },
            [&](const wire::MoveFile& call) {
              AuditRecord record = on_file("move", call.path);
              record.details.add("destination", call.destination);
              return record;
            },
            [&](const wire::WatchFolder& call) { return on_file("watch", call.path); },
            [](const wire::SignalCommand& call) {
              return AuditRecord{"signal", Details().add("signal", signal_name(call.signal))};
            },
            [](const wire::MeasureUsage&) { return AuditRecord{}; },
            [](const wire::CarryConnection&) { return AuditRecord{}; },
            [](const wire::ListPorts&) { return AuditRecord{}; },
            [](const wire::StopServices&) { return AuditRecord{}; },
            [](const wire::Freeze&) { return AuditRecord{"freeze", {}}; },
            [](const wire::AcceptShim&) { return AuditRecord{"shim", {}}; },
            [](const wire::OpenModelPort&) { return AuditRecord{"shim", {}}; }},
      request);
}

Details ending_of(const std::string& call, const Result<Exit>& exit) {
  Details details;
  details.add("call", call);
  if (!exit) return details.add("error", exit.error().message);
  return details.add("exit_code", exit_code(*exit))
      .add("timed_out", exit->timed_out)
      .add("oom_killed", exit->oom_killed)
      .add("duration_ms", exit->duration_ms);
}

// The guest cannot tell the watchdog's kills from any other SIGKILL.
void add_kills(Result<std::string>& reply, const Kills& kills, uint64_t count_before) {
  const bool has_killed = kills.count > count_before;
  if (!reply && has_killed && !kills.ended_machine)
    reply.error() = {
        reply.error().code,
        concat(reply.error().message, "; processes were stopped because ", kills.cause),
        "mend that before you try again"};
  Result<Exit> exit = reply ? wire::decode<Exit>(*reply) : std::unexpected(reply.error());
  if (!exit) return;
  exit->killed_because = has_killed ? kills.cause : "";
  if (has_killed && kills.is_for_memory && !exit->timed_out && exit_code(*exit) == 128 + SIGKILL)
    exit->oom_killed = true;
  reply = wire::encode(*exit);
}

// Replaces any denials in the guest's reply with those from the denial tracker.
Result<Exit> add_denials(Result<std::string>& reply, BoundaryEnforcer& enforcer, uint32_t channel) {
  DenialTracker& denial_tracker = enforcer.denial_tracker();
  Result<Exit> exit = reply ? wire::decode<Exit>(*reply) : std::unexpected(reply.error());
  if (exit && exit->network_denied)
    denial_tracker.record(
        channel,
        {.target = "*",
         .remedy = "the kernel refused a packet for the outside, and only TCP leaves a sandbox"});
  Denials denials = denial_tracker.end(channel);
  denials.unobserved = !enforcer.in_force().network.observes_denials();
  if (exit) {
    exit->denials = std::move(denials);
    reply = wire::encode(*exit);
  } else if (!reply && !denials.listed.empty() && reply.error().code == Code::forbidden) {
    const Denial& denial = denials.listed.back();
    reply.error().hint = concat("blocked: path ", denial.target, ": ", denial.remedy);
  }
  return exit;
}

Task<> append_to(StderrTail* last, const wire::Frame* frame) {
  last->append(frame->payload);
  co_return;
}

Task<> carry_output(net::Socket* socket, Channel* call, const wire::Frame* frame) {
  const bool written = co_await socket->write(frame->payload);
  if (!written) call->close();
}

}  // namespace

// Secrets are masked first, because a mask would not match a secret that has been quoted or cut.
std::string command_line(const Command& command) {
  std::vector<std::string> words;
  words.reserve(command.argv.size());
  for (const std::string& word : command.argv) words.push_back(masked(word));
  const bool is_script = command.in_shell && std::ranges::count(words, "-c") > 0;
  if (!is_script) {
    for (std::string& word : words)
      word = shell_word(std::string_view(word).substr(0, kLongestRecordedCommand));
  }
  std::string line = is_script ? std::move(words.back()) : join(words, " ");
  if (line.size() <= kLongestRecordedCommand) return line;
  return line.substr(0, character_boundary(line, kLongestRecordedCommand)) + "…";
}

SandboxHandle::SandboxHandle(std::shared_ptr<LiveSandbox> guest, EventLog& event_log,
                             ConversationKey key, Principal principal, Action on_release)
    : guest_(std::move(guest)),
      event_log_(event_log),
      key_(std::move(key)),
      principal_(std::move(principal)),
      on_release_(std::move(on_release)) {
  enforcer().overlay_sync().open_handle();
}

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
SandboxHandle::~SandboxHandle() {
  enforcer().overlay_sync().close_handle();
  if (on_release_) on_release_();
}

wire::Execute SandboxHandle::execution_of(Command command) const {
  const Image& image = *origin().image;
  if (command.in_shell) command.argv.front() = image.shell();
  const StartPoint start = guest_->start();
  command.directory = start.resolve(command.directory);
  command.makes_directory = command.directory == start.directory;
  // Root of a rented machine is past all of Carrel's guards, so there a caller has to ask for it.
  command.may_sudo = environment().has_sudo && (command.may_sudo || !environment().is_rented());
  command.variables = command_variables(command, environment(), image, enforcer().in_force(),
                                        origin().bundles.all(), start.user);
  return {std::move(command)};
}

std::shared_ptr<Channel> SandboxHandle::execute(Command command, bool allow_handoff) {
  wire::Execute execution = execution_of(std::move(command));
  execution.allow_handoff = allow_handoff && guest_->machine().passes_descriptors();
  execution.caller = guest_->number_of(principal_);
  return open(std::move(execution), {}, true);
}

std::shared_ptr<Channel> SandboxHandle::execute_as_given(Command command) {
  return open(wire::Execute{std::move(command)}, {}, true);
}

std::shared_ptr<Channel> SandboxHandle::start_detached(Command command) {
  wire::Execute execution = execution_of(std::move(command));
  execution.caller = guest_->number_of(principal_);
  execution.is_detached = true;
  // Vary the first pid by generation, so that a pid from before a restart is unlikely to name a
  // command from after it.
  if (generation() > 1)
    execution.lowest_pid = static_cast<uint32_t>(1000 + (generation() * 7919 % 29000));
  return open(std::move(execution), {}, true);
}

void SandboxHandle::record_written(const std::string& path) {
  event_log_.record(
      key_, "file",
      Details().add("action", "write").add("path", path).append(asked_by(principal_.who)));
}

std::shared_ptr<Channel> SandboxHandle::start_server(Command command) {
  return open(execution_of(std::move(command)), {}, false);
}

std::shared_ptr<Channel> SandboxHandle::start_service(Command command) {
  wire::Execute execution = execution_of(std::move(command));
  execution.is_service = true;
  return open(execution, {}, false);
}

std::shared_ptr<Channel> SandboxHandle::call(const wire::GuestCall& request, Fd socket) {
  return open(request, std::move(socket), false);
}

std::shared_ptr<Channel> SandboxHandle::open(const wire::GuestCall& request, Fd socket,
                                             bool shares_denials) {
  std::shared_ptr<Channel> channel = guest_->link().open(wire::encode(request), std::move(socket));
  enforcer().overlay_sync().note_use();
  AuditRecord record = audit_record_of(request);
  const std::string id = random_id();
  if (is_recorded_ && !record.type.empty())
    event_log_.record(key_, record.type,
                      record.details.add("call", id).append(asked_by(principal_.who)));
  const bool is_command = std::holds_alternative<wire::Execute>(request);
  const bool is_server = is_command && !shares_denials;
  const bool owes_result = is_command || record.type == "file";
  enforcer().denial_tracker().begin(channel->id(), id, shares_denials,
                                    !principal_.is_agent && !is_server);
  channel->observe([&event_log = event_log_, key = key_, id, owes_result,
                    is_recorded = is_recorded_, number = channel->id(),
                    enforcer = enforcer().shared_from_this(), machine = guest_->shared_machine(),
                    kills = guest_->machine().watchdog_kills().count](Result<std::string>& reply) {
    add_kills(reply, machine->watchdog_kills(), kills);
    const Result<Exit> exit = add_denials(reply, *enforcer, number);
    if (is_recorded && (owes_result || !reply)) event_log.record(key, "exit", ending_of(id, exit));
  });
  return channel;
}

Task<Result<>> SandboxHandle::call_through(wire::GuestCall request, Fd socket,
                                           Cancellation* cancellation) {
  CARREL_CO_CHECK(cancellation->check());
  if (guest_->machine().passes_descriptors()) {
    const auto direct = cancellation->track(call(request, std::move(socket)));
    const Result<Exit> exit = co_await follow(direct, nullptr);
    co_return check_file_call(exit);
  }
  const auto channel = cancellation->track(call(request));
  const auto stream = std::make_shared<net::Socket>(loop(), std::move(socket));
  const AtExit close_stream([&] { stream->close(); });
  loop().spawn(copy_to_call(stream, channel));
  const auto on_output = [&](wire::Frame& frame) {
    return carry_output(stream.get(), channel.get(), &frame);
  };
  const Result<Exit> exit = co_await follow(channel, on_output);
  co_return check_file_call(exit);
}

Task<Result<Exit>> follow(std::shared_ptr<Channel> call, OutputHandler on_output) {
  for (;;) {
    CARREL_CO_TRY(wire::Frame frame, co_await call->next());
    if (frame.kind == wire::Kind::result) co_return wire::decode<Exit>(frame.payload);
    const bool is_output = frame.kind == wire::Kind::data || frame.kind == wire::Kind::handoff;
    if (on_output && is_output) co_await on_output(frame);
  }
}

OutputHandler keep_in(StderrTail* last) {
  return [last](wire::Frame& frame) { return append_to(last, &frame); };
}

Result<> check_file_call(const Result<Exit>& exit) {
  if (!exit) return std::unexpected(exit.error());
  if (exit_code(*exit) == 0) return {};
  return fail(Code::io_error,
              !exit->killed_because.empty()
                  ? "the file call was killed because " + exit->killed_because
              : exit->oom_killed ? "the file call was killed because the sandbox ran out of memory"
                                 : concat("the file call was ended with status ", exit_code(*exit)),
              "try again");
}

}  // namespace carrel

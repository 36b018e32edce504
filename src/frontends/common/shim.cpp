#include "frontends/common/shim.h"

#include "frontends/common/tool_commands.h"
#include "frontends/mcp/stdio.h"
#include "sandbox/ssh_agent.h"
#include "services/tools/result.h"

namespace carrel::frontends {
namespace {

std::unexpected<Error> nobody_behind() {
  return fail(Code::unauthenticated,
              "this program belongs to no caller's command, and so has no tools",
              "an MCP server in the sandbox serves every caller, and cannot call tools itself");
}

static_assert(wire::kMostArgumentMebibytes << 20U == kLargestJson);

// What it costs the event loop to accept a connection from a sandbox, and to answer one call.
constexpr auto kWorkOfConnection = std::chrono::microseconds(300);

Task<Result<wire::ToolCommand>> read_command(Budgets* budgets, const ShimConnection* shim,
                                             Budgets::Lease* room) {
  for (std::string bytes;;) {
    CARREL_CO_TRY(const wire::Frame frame, co_await shim->channel->next());
    if (frame.kind != wire::Kind::data) {
      Budgets::fit(*room, bytes);
      co_await budgets->pace_sandbox(shim->key, std::chrono::nanoseconds(4 * bytes.size()));
      co_return wire::decode<wire::ToolCommand>(bytes);
    }
    if (bytes.append(frame.payload).size() > kLargestJson + wire::kLargestData)
      co_return wire::arguments_too_large(wire::kMostArgumentMebibytes);
    if (bytes.size() > wire::kLargestData)
      CARREL_CO_CHECK(co_await budgets->room_for_rest(room, shim->key, bytes.size()));
  }
}

Task<> cancel_when_gone(std::shared_ptr<Channel> channel, std::shared_ptr<tools::CallState> state) {
  std::ignore = co_await channel->reply();
  state->cancel();
}

Task<> serve_script(const Services* services, const ShimConnection* shim) {
  Budgets::Lease room;
  const Result<wire::ToolCommand> command = co_await read_command(&services->budgets, shim, &room);
  if (!command && command.error().code != Code::too_large &&
      command.error().code != Code::at_capacity)
    co_return;
  tools::ToolSession tool_session(services->gateway, *shim);
  tools::ToolCall call{.tool_session = &tool_session,
                       .state = std::make_shared<tools::CallState>(services->loop)};
  const SideTask watching(services->loop, cancel_when_gone(shim->channel, call.state));
  Result<wire::ToolReport> report = command ? nobody_behind() : std::unexpected(command.error());
  if (command && shim->principal) {
    call.who = &shim->principal->who;
    report = co_await run_tool_command(&call, *command);
  }
  call.held.reset();
  if (!report) {
    const Error error = masked(report.error());
    report = wire::ToolReport{1, command && command->json ? error_json(error) + "\n" : "",
                              error_lines(error)};
  }
  const std::string bytes = wire::encode(*report);
  co_await shim->channel->write(wire::Stream::in, bytes);
  shim->channel->send(wire::Kind::eof, wire::Stream::in);
  co_await watching.join();
}

}  // namespace

Task<> serve_shim(const Services* services, ShimConnection shim) {
  co_await services->budgets.pace_sandbox(shim.key, kWorkOfConnection);
  if (shim.kind == wire::ShimKind::model) co_return co_await services->turns.serve_model(shim);
  if (shim.kind == wire::ShimKind::ssh_agent)
    co_return co_await lend_ssh_agent(&services->loop, shim.channel, shim.guest, shim.origin);
  if (shim.kind == wire::ShimKind::command) co_return co_await serve_script(services, &shim);
  if (shim.principal) co_return co_await mcp::serve_inside(services, &shim);
  const std::string line =
      json_text(
          error_response(nullptr, {kInvalidRequest, tools::error_text(nobody_behind().error())})) +
      "\n";
  co_await shim.channel->write(wire::Stream::in, line);
  shim.channel->send(wire::Kind::eof, wire::Stream::in);
  std::ignore = co_await shim.channel->reply();
}

}  // namespace carrel::frontends

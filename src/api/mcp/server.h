#pragma once

#include <map>

#include "api/mcp/eras.h"
#include "api/mcp/tool.h"

namespace carrel::api::mcp {

// Whoever sent one message.
struct Sender {
  const Authority* who = nullptr;
  std::function<Task<>(json::value)> notify;
  // If set, it cancels the message's calls.
  Cancellation* cancellation = nullptr;
  // What the response carries. It counts as told only once that has arrived.
  News carried;
};

// One client's MCP session, whatever carries its messages.
class Server {
 public:
  Server(Loop& loop, std::shared_ptr<Workspace> workspace)
      : loop_(loop), workspace_(std::move(workspace)) {}

  // Many of these may be under way at once. There is no response to a notification, or to a request
  // that was cancelled.
  Task<std::optional<json::value>> handle(json::value message, Sender* sender);
  void cancel_all();

 private:
  Task<std::optional<json::value>> handle_one(json::value message, Sender* sender);
  Task<RpcResult<>> dispatch(Request request, Era era, Sender* sender,
                             std::shared_ptr<CallState> state);
  Task<RpcResult<>> list_tools(const Authority* who);
  Task<RpcResult<>> call_tool(json::object params, Sender* sender,
                              std::shared_ptr<CallState> state);
  static Task<> report_progress(json::value token, const Sender* sender,
                                std::shared_ptr<CallState> state);
  void take_notification(const Request& request);

  Loop& loop_;
  std::shared_ptr<Workspace> workspace_;
  EraTracker eras_;
  bool closed_ = false;
  // By the id's JSON text.
  std::map<std::string, std::shared_ptr<CallState>> open_;
};

}  // namespace carrel::api::mcp

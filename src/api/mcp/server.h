#pragma once

#include <map>

#include "api/mcp/eras.h"
#include "api/mcp/tool.h"

namespace carrel::api::mcp {

// One client's MCP session, whatever carries its messages.
class Server {
 public:
  using Notify = std::function<Task<>(json::value)>;
  Server(Loop& loop, Conversations& conversations, Target target, Notify notify);

  // Many of these may be under way at once. There is no response to a notification, or to a request
  // that was cancelled. The notices that the response carries are added to `carried`.
  Task<std::optional<json::value>> handle(json::value message, std::vector<Notice>* carried);
  void cancel_all();

 private:
  Task<std::optional<json::value>> handle_one(json::value message, std::vector<Notice>* carried);
  Task<RpcResult<>> dispatch(Request request, Era era, std::shared_ptr<CallState> state);
  Task<RpcResult<>> list_tools();
  Task<RpcResult<>> call_tool(json::object params, std::shared_ptr<CallState> state);
  Task<> report_progress(json::value token, std::shared_ptr<CallState> state);
  void take_notification(const Request& request);

  Loop& loop_;
  Workspace workspace_;
  Notify notify_;
  EraTracker eras_;
  bool closed_ = false;
  // By the id's JSON text.
  std::map<std::string, std::shared_ptr<CallState>> open_;
};

}  // namespace carrel::api::mcp

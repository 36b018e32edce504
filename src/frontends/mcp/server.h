#pragma once

#include <map>

#include "frontends/mcp/protocol_style.h"
#include "services/tools/tool.h"

namespace carrel::frontends::mcp {

// The sender of one message.
struct Sender {
  const Authority* who = nullptr;
  std::function<Task<>(json::value)> notify;
  // If set, cancelling this cancels the message's calls.
  Cancellation* cancellation = nullptr;
  // The notices and remarks in the response. They count as delivered only once the response has
  // arrived.
  tools::ResultPreamble carried;
  // Whether notify() reaches the client, and its answer can find this session.
  bool takes_requests = true;
  bool interactive = false;
  // Set if the message is handled in a task of its own, which outlasts the client's request.
  tools::ResumableCall* resumable = nullptr;
};

// One client's MCP session, whatever carries its messages.
class Server {
 public:
  Server(Loop& loop, std::shared_ptr<tools::ToolSession> tool_session)
      : loop_(loop), tool_session_(std::move(tool_session)) {}

  // Handles one message; many calls may run at once. Returns no response for a notification, or for
  // a request that was cancelled.
  Task<std::optional<json::value>> handle(json::value message, Sender* sender);
  void cancel_all();
  // Call this when the client's input has ended. It abandons the open elicitations, which can no
  // longer be answered.
  void stop_asking();
  // For the handshake style: says whenever the list of tools changes, until `until` is cancelled.
  Task<> announce_changes(const Sender* sender, Cancellation* until);

 private:
  Task<std::optional<json::value>> handle_one(json::value message, Sender* sender);
  Task<RpcResult<>> dispatch(Request request, ProtocolStyle style, Sender* sender,
                             std::shared_ptr<tools::CallState> state);
  // For a stateless request during which a server may have a question.
  Task<RpcResult<>> dispatch_resumable(Request request, Sender* sender,
                                       std::shared_ptr<tools::CallState> state);
  static Task<> run_resumable(std::shared_ptr<tools::ToolSession> tool_session,
                              std::shared_ptr<tools::ResumableCall> call, Request request,
                              bool interactive);
  tools::ToolCall request_from(const Sender& sender, std::shared_ptr<tools::CallState> state) const;
  // The same for a request during which the client may be asked a question.
  tools::ToolCall call_from(json::object params, ProtocolStyle style, const Sender* sender,
                            std::shared_ptr<tools::CallState> state);
  Task<RpcResult<>> pass_on_content(Request request, ProtocolStyle style, const Sender* sender,
                                    std::shared_ptr<tools::CallState> state);
  Task<RpcResult<>> list_tools(const Sender* sender, std::shared_ptr<tools::CallState> state);
  Task<RpcResult<>> listen(Request request, const Sender* sender, Cancellation* until);
  // Waits for the list of tools to change. Returns false if the wait ended for another reason.
  Task<bool> next_change(uint64_t* seen, Cancellation* until);
  void wake_when(Cancellation& cancellation);
  Task<json::object> with_preamble(tools::ToolResult result, Sender* sender,
                                   const tools::CallState* state);
  Task<RpcResult<>> call_tool(json::object params, ProtocolStyle style, Sender* sender,
                              std::shared_ptr<tools::CallState> state);
  static Task<> report_progress(json::value token, const Sender* sender,
                                std::shared_ptr<tools::CallState> state);
  tools::Elicitation elicitation_for(const json::object& params, ProtocolStyle style,
                                     const Sender& sender) const;
  Task<std::optional<json::object>> elicit(json::object question, const Sender* sender,
                                           Cancellation* withdrawn);
  void take_response(const json::value& message);
  void take_notification(const Request& request);

  Loop& loop_;
  std::shared_ptr<tools::ToolSession> tool_session_;
  StyleTracker styles_;
  bool closed_ = false;
  bool client_elicits_ = false;
  bool input_ended_ = false;
  uint64_t announced_ = 0;
  struct Question {
    Event changed;
    bool is_open = true;
    std::optional<json::object> answer;
  };
  std::map<std::string, std::shared_ptr<Question>> questions_;
  // The open requests, keyed by the JSON text of their ids.
  std::map<std::string, std::shared_ptr<tools::CallState>> open_;
};

}  // namespace carrel::frontends::mcp

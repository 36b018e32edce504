#pragma once

#include <string>
#include <variant>
#include <vector>

#include "model/conversation/notice.h"
#include "model/environment/build_request.h"
#include "model/environment/command.h"
#include "model/policy/authority.h"
#include "protocol/content_calls.h"
#include "protocol/shim.h"

// What the CLI asks of the daemon. Each call is answered with a Finish or an Error.
namespace carrel::wire {

struct ExecCall {
  Target target;
  Command command;
  // It goes on without its caller: as a job, or with a terminal that can be attached again.
  bool outlives_caller = false;
  CARREL_FIELDS(target, command, outlives_caller)
};
// Runs a harness's own interface. Of the command, only the arguments, the variables, the terminal
// and the input count.
struct AgentCall {
  Target target;
  std::string harness;
  std::string model;
  Command command;
  // The caller's whole environment. The daemon uses it only on the local socket.
  std::vector<std::string> variables;
  // Starts nothing, and is answered on the stream `out` with whether the harness is installed.
  bool only_check = false;
  CARREL_FIELDS(target, harness, model, command, variables, only_check)
};
struct AttachCall {
  std::string conversation;
  // Empty for the newest terminal.
  std::string job;
  TerminalSize size;
  CARREL_FIELDS(conversation, job, size)
};
struct LogsCall {
  std::string conversation;
  std::string job;
  bool follows = false;
  CARREL_FIELDS(conversation, job, follows)
};
// CopyInCall and CopyOutCall may come with a socket attached, which then carries the tree. The
// daemon then ends the stream `err` to signal that the sandbox is ready for the copy.
struct CopyInCall {
  Target target;
  std::string destination;
  std::string source_name;
  CARREL_FIELDS(target, destination, source_name)
};
struct CopyOutCall {
  Target target;
  std::string source;
  CARREL_FIELDS(target, source)
};
// Serves MCP. The call may come with a socket attached, from which the daemon receives the CLI's
// standard input and output as descriptors.
struct McpCall {
  Target target;
  CARREL_FIELDS(target)
};
// Carries one connection to a port in the sandbox. With port 0, the daemon makes its checks but
// connects to nothing: it sends one byte, and then keeps the sandbox awake while the call is open.
struct PortCall {
  std::string conversation;
  uint16_t port = 0;
  CARREL_FIELDS(conversation, port)
};

// A row of operations/table.cpp.
struct OperationCall {
  std::string id;
  std::vector<NamedText> texts;
  bool prints_to_terminal = false;
  CARREL_FIELDS(id, texts, prints_to_terminal)
};

struct ListCall {
  bool only_ids = false;
  CARREL_FIELDS(only_ids)
};
struct RemoveCall {
  std::vector<std::string> conversations;
  bool force = false;
  CARREL_FIELDS(conversations, force)
};
struct EventsCall {
  std::string conversation;
  CARREL_FIELDS(conversation)
};

struct ApplyEnvironmentCall {
  EnvironmentChoice environment;
  std::string name;
  bool only_check = false;
  CARREL_FIELDS(environment, name, only_check)
};

// How a long call shows its progress on the stream `err`.
enum class Meter : uint8_t { none, lines, bar, last = bar };

struct PullImageCall {
  PullImage pull;
  // The caller's proxy and TLS trust variables. The daemon uses them only on the local socket.
  std::vector<std::string> variables;
  Meter meter = Meter::none;
  // The image is only on the way to another call, so nothing is printed on the stream `out`.
  bool is_incidental = false;
  CARREL_FIELDS(pull, variables, meter, is_incidental)
};
// Answered on the stream `out` with an ImageNeed.
struct ImageNeedCall {
  Target target;
  CARREL_FIELDS(target)
};
// The context, in the format of protocol/tree.h, is the attached descriptor or else the stream
// `in`.
struct BuildImageCall {
  BuildRequest build;
  Meter meter = Meter::none;
  bool is_incidental = false;
  // Builds nothing, and is answered on the stream `out` with a BuildNeeds.
  bool only_plan = false;
  CARREL_FIELDS(build, meter, is_incidental, only_plan)
};
struct ExportImageCall {
  std::string name;
  CARREL_FIELDS(name)
};
// The archive is the attached descriptor, or else the stream `in`.
struct ImportImageCall {
  ImportImage import;
  Meter meter = Meter::none;
  CARREL_FIELDS(import, meter)
};
// The bundle's folder, in the format of protocol/tree.h, comes from the attached descriptor or else
// from the stream `in`.
struct PushBundleCall {
  std::string tag;
  CARREL_FIELDS(tag)
};
struct SignBundleCall {
  std::string reference;
  MadeSignature signature;
  CARREL_FIELDS(reference, signature)
};
// Reads a file of the bundle store, named by its path beneath the store's URL.
struct StoreFileCall {
  std::string path;
  CARREL_FIELDS(path)
};
struct ToolsCall {
  Target target;
  ToolCommand command;
  CARREL_FIELDS(target, command)
};
// One step of signing in to the MCP server `key`, or out of it. `begin` answers with the URL to
// open.
struct LoginCall {
  enum class Step : uint8_t { begin, finish, remove, last = remove };
  Target target;
  std::string key;
  Step step = Step::begin;
  // For `begin`, the URL that the browser is to come back to. For `finish`, the query that it came
  // with.
  std::string text;
  CARREL_FIELDS(target, key, step, text)
};
// Runs one turn of an agent. The stream `in` carries a person's typed answers to approval requests,
// and kInterruption.
struct TurnCall {
  Target target;
  // A prompt; or for an activation, a request as JSON.
  std::string text;
  bool is_activation = false;
  std::string harness;
  std::string model;
  uint64_t timeout_ms = 0;
  uint64_t max_tokens = 0;
  std::optional<std::string> check;
  std::optional<uint64_t> check_retries;
  // The caller's standard variables for the keys and URLs of model APIs, as NAME=VALUE.
  std::vector<std::string> variables;
  // True if the target's environment is unset or came from CARREL_ENV. An activation request may
  // then name another.
  bool environment_is_default = false;
  bool takes_answers = false;
  bool prints_to_terminal = false;
  CARREL_FIELDS(target, text, is_activation, harness, model, timeout_ms, max_tokens, check,
                check_retries, variables, environment_is_default, takes_answers, prints_to_terminal)
};
inline constexpr std::string_view kInterruption = "\x03";
struct ListTurnsCall {
  std::string conversation;
  CARREL_FIELDS(conversation)
};
struct InstallHarnessCall {
  std::string name;
  // The caller's mirror, proxy and TLS trust variables. The daemon uses them only on the local
  // socket.
  std::vector<std::string> variables;
  Meter meter = Meter::none;
  // See PullImageCall.
  bool is_incidental = false;
  CARREL_FIELDS(name, variables, meter, is_incidental)
};

struct InstallInterpreterCall {
  // See InstallHarnessCall.
  std::vector<std::string> variables;
  Meter meter = Meter::none;
  CARREL_FIELDS(variables, meter)
};

struct CreateTokenCall {
  Scope scope;
  // Zero if the token never expires.
  uint64_t expires_in_ms = 0;
  std::string label;
  CARREL_FIELDS(scope, expires_in_ms, label)
};
struct E2bVariablesCall {
  CreateTokenCall token;
  // The URL by which the caller reaches the server; empty on the local socket.
  std::string url;
  // The caller's variables that name files of certificate authorities. An unset one is empty.
  std::vector<NamedText> trust;
  CARREL_FIELDS(token, url, trust)
};

struct ConsoleCall {
  Scope scope;
  // The URL by which the caller reaches the server; empty on the local socket.
  std::string url;
  CARREL_FIELDS(scope, url)
};

struct StatusCall {
  CARREL_FIELDS()
};
struct DoctorCall {
  CARREL_FIELDS()
};
// Stops a remote server. The local daemon is stopped with a signal instead.
struct StopCall {
  // Stops nothing, and fails with `conflict` if a turn, a terminal or a job is running.
  bool is_trial = false;
  CARREL_FIELDS(is_trial)
};

// The file to write is attached.
struct BackupCall {
  CARREL_FIELDS()
};

using DaemonCall =
    std::variant<ExecCall, CopyInCall, CopyOutCall, McpCall, PortCall, OperationCall, ListCall,
                 RemoveCall, EventsCall, ApplyEnvironmentCall, PullImageCall, ImportImageCall,
                 CreateTokenCall, StatusCall, DoctorCall, StopCall, PushBundleCall, SignBundleCall,
                 StoreFileCall, ToolsCall, TurnCall, ListTurnsCall, InstallHarnessCall,
                 E2bVariablesCall, ConsoleCall, BackupCall, ImageNeedCall, BuildImageCall,
                 ExportImageCall, AgentCall, AttachCall, LogsCall, LoginCall,
                 InstallInterpreterCall>;

struct DaemonRequest {
  DaemonCall call;
  bool json = false;
  CARREL_FIELDS(call, json)
};

// The reply to a DaemonRequest. `status` becomes the CLI's exit status.
struct Finish {
  uint8_t status = 0;
  // Lines for standard error. The CLI prints each after "carrel: ".
  std::vector<std::string> remarks;
  CARREL_FIELDS(status, remarks)
};

// The CLI starts carreld with one of these arguments, and with a descriptor (kDaemonStarter) that
// the daemon closes once it listens. With kDaemonOnDemand that descriptor is a pipe, to which the
// daemon writes an Error if it cannot start.
inline constexpr std::string_view kDaemonOnDemand = "--on-demand";
inline constexpr std::string_view kDaemonInFront = "--in-front";
// carreld only tries the listen address and the TLS files, and reports through the same pipe.
inline constexpr std::string_view kDaemonRehearsal = "--rehearse";
// carreld only moves its database to a cluster's, and reports through the same pipe.
inline constexpr std::string_view kDaemonMove = "--move";
inline constexpr int kDaemonStarter = 3;

// To reach a server, the CLI starts carrel-connect in the same way, with kTunnel as its argument
// and the CLI's stream as its standard input. The stream then travels in a WebSocket to kCliRoute.
inline constexpr std::string_view kTunnel = "--tunnel";
inline constexpr std::string_view kCliRoute = "/v1/cli";
inline constexpr const char* kUrlVariable = "CARREL_URL";
inline constexpr const char* kTokenVariable = "CARREL_TOKEN";

}  // namespace carrel::wire

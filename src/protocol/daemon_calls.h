#pragma once

#include <string>
#include <variant>
#include <vector>

#include "model/conversation/notice.h"
#include "model/environment/command.h"
#include "model/policy/authority.h"
#include "protocol/content_calls.h"
#include "protocol/shim.h"

// What the CLI asks of the daemon. Each call is answered with a Finish or an Error.
namespace carrel::wire {

struct ExecCall {
  Target target;
  Command command;
  CARREL_FIELDS(target, command)
};
// These two may come with a socket attached, which then carries the tree. The stream `err` ends
// when the sandbox has it.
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
// It may come with a socket attached, in which the CLI's standard input and output wait.
struct McpCall {
  Target target;
  CARREL_FIELDS(target)
};
// One connection. With port 0, only the checks are made.
struct PortCall {
  std::string conversation;
  uint16_t port = 0;
  CARREL_FIELDS(conversation, port)
};

// A row of operations/table.cpp.
struct OperationCall {
  std::string id;
  std::vector<NamedText> texts;
  CARREL_FIELDS(id, texts)
};

struct ListCall {
  bool only_ids = false;
  CARREL_FIELDS(only_ids)
};
struct RemoveCall {
  std::vector<std::string> conversations;
  CARREL_FIELDS(conversations)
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
  // The caller's proxy and trust settings, which count only on the local socket.
  std::vector<std::string> variables;
  Meter meter = Meter::none;
  CARREL_FIELDS(pull, variables, meter)
};
// The archive is the attached descriptor, or else the stream `in`.
struct ImportImageCall {
  ImportImage import;
  Meter meter = Meter::none;
  CARREL_FIELDS(import, meter)
};
// The folder, in the format of wire/tree.h, is the attached descriptor or else the stream `in`.
struct PushBundleCall {
  std::string tag;
  CARREL_FIELDS(tag)
};
struct SignBundleCall {
  std::string reference;
  MadeSignature signature;
  CARREL_FIELDS(reference, signature)
};
// By its path beneath the store's URL.
struct StoreFileCall {
  std::string path;
  CARREL_FIELDS(path)
};
struct ToolsCall {
  Target target;
  ToolCommand command;
  CARREL_FIELDS(target, command)
};
// The stream `in` carries what a person types in answer to a request, and kInterruption.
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
  // The usual keys and URLs of model APIs.
  std::vector<std::string> variables;
  // The target's came from CARREL_ENV, if from anywhere.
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
  // The caller's mirrors, proxy and trust settings, which count only on the local socket.
  std::vector<std::string> variables;
  Meter meter = Meter::none;
  CARREL_FIELDS(name, variables, meter)
};

struct CreateTokenCall {
  Scope scope;
  // Zero for never.
  uint64_t expires_in_ms = 0;
  CARREL_FIELDS(scope, expires_in_ms)
};
struct E2bVariablesCall {
  CreateTokenCall token;
  // As the caller reaches the server; empty on the local socket.
  std::string url;
  CARREL_FIELDS(token, url)
};

struct ConsoleCall {
  Scope scope;
  // As the caller reaches the server; empty on the local socket.
  std::string url;
  CARREL_FIELDS(scope, url)
};

struct StatusCall {
  CARREL_FIELDS()
};
struct DoctorCall {
  CARREL_FIELDS()
};
// For a server. The local daemon is stopped with a signal.
struct StopCall {
  CARREL_FIELDS()
};

using DaemonCall =
    std::variant<ExecCall, CopyInCall, CopyOutCall, McpCall, PortCall, OperationCall, ListCall,
                 RemoveCall, EventsCall, ApplyEnvironmentCall, PullImageCall, ImportImageCall,
                 CreateTokenCall, StatusCall, DoctorCall, StopCall, PushBundleCall, SignBundleCall,
                 StoreFileCall, ToolsCall, TurnCall, ListTurnsCall, InstallHarnessCall,
                 E2bVariablesCall, ConsoleCall>;

struct DaemonRequest {
  DaemonCall call;
  bool json = false;
  CARREL_FIELDS(call, json)
};

struct Finish {
  uint8_t status = 0;
  // Lines for stderr, each to follow "carrel: ".
  std::vector<std::string> remarks;
  CARREL_FIELDS(status, remarks)
};

// How the CLI starts carreld: with one of these arguments, and a descriptor that the daemon closes
// once it listens. On demand that is a pipe, which takes an Error if the start fails.
inline constexpr std::string_view kDaemonOnDemand = "--on-demand";
inline constexpr std::string_view kDaemonInFront = "--in-front";
// Only tries the address and the TLS files, and reports in the same way.
inline constexpr std::string_view kDaemonRehearsal = "--rehearse";
// Only moves its database to a cluster's, and reports in the same way.
inline constexpr std::string_view kDaemonMove = "--move";
inline constexpr int kDaemonStarter = 3;

// To reach a server, the CLI starts carrel-connect in that way too, with its stream as input. The
// stream then travels in a WebSocket, to this route.
inline constexpr std::string_view kTunnel = "--tunnel";
inline constexpr std::string_view kCliRoute = "/v1/cli";
inline constexpr const char* kUrlVariable = "CARREL_URL";
inline constexpr const char* kTokenVariable = "CARREL_TOKEN";

}  // namespace carrel::wire

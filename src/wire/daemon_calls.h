#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/command.h"
#include "core/environment.h"
#include "core/notice.h"

// What the CLI asks of the daemon. Each call is answered with a Finish or an Error.
namespace carrel::wire {

struct ExecCall {
  Target target;
  Command command;
  bool json = false;
  CARREL_FIELDS(target, command, json)
};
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
struct McpCall {
  Target target;
  CARREL_FIELDS(target)
};
struct ListCall {
  bool json = false;
  CARREL_FIELDS(json)
};
struct ShowCall {
  std::string conversation;
  bool json = false;
  CARREL_FIELDS(conversation, json)
};
struct RemoveCall {
  std::vector<std::string> conversations;
  bool json = false;
  CARREL_FIELDS(conversations, json)
};
struct TakeAwayCall {
  std::string conversation;
  // Reset, and not only sleep.
  bool files_too = false;
  bool json = false;
  CARREL_FIELDS(conversation, files_too, json)
};
struct NoticesCall {
  std::string conversation;
  std::vector<Audience> audiences;
  bool json = false;
  CARREL_FIELDS(conversation, audiences, json)
};
struct StatusCall {
  bool json = false;
  CARREL_FIELDS(json)
};
struct DoctorCall {
  bool json = false;
  CARREL_FIELDS(json)
};

using DaemonCall = std::variant<ExecCall, CopyInCall, CopyOutCall, McpCall, ListCall, ShowCall,
                                RemoveCall, StatusCall, DoctorCall, TakeAwayCall, NoticesCall>;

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
inline constexpr int kDaemonStarter = 3;

}  // namespace carrel::wire

#pragma once

#include "frontends/common/origin.h"
#include "frontends/common/services.h"
#include "protocol/daemon_calls.h"
#include "services/conversations/notice_inbox.h"
#include "services/views/views.h"

// One serve() overload for each call in protocol/daemon_calls.h.
namespace carrel::frontends {

struct Caller {
  const Services* services = nullptr;
  std::shared_ptr<Channel> client;
  const Authority* who = nullptr;
  bool json = false;
  bool is_local = false;
  bool is_node = false;
  Fd attached;
  // Cancelled when the client has gone.
  std::shared_ptr<Cancellation> cancellation = std::make_shared<Cancellation>();

  Conversations& conversations() const { return services->conversations; }
  NoticeInbox inbox(std::optional<std::string> conversation) const {
    return {&services->notices, who, std::move(conversation)};
  }
};

using Reply = Task<Result<wire::Finish>>;

// In streams.cpp.
// Shows the caller the lines of a start that has something to say.
void show_progress_of(Target& target, const Caller& caller);
// Unless `quietly` is true, the user's pending notices are printed now, before any output of the
// call.
Task<Result<std::shared_ptr<SandboxHandle>>> acquire(const Caller* caller, Target target,
                                                     bool quietly = false);
// Joins the client's streams to a call in the guest. With `buffer`, output goes there instead.
Task<Result<Exit>> relay(const Caller* caller, const std::shared_ptr<Channel>& guest,
                         CommandOutput* buffer);
// What became of a command's writes to the user's files.
Task<std::vector<std::string>> mount_remarks(const SandboxHandle* sandbox);
Reply serve(Caller* caller, wire::ExecCall call);
Reply serve(Caller* caller, wire::CopyInCall call);
Reply serve(Caller* caller, wire::CopyOutCall call);
Reply serve(Caller* caller, wire::McpCall call);
Reply serve(Caller* caller, wire::PortCall call);

// In job_calls.cpp.
Reply start_job(Caller* caller, wire::ExecCall call);
Reply serve(Caller* caller, wire::AgentCall call);
Reply serve(Caller* caller, wire::AttachCall call);
Reply serve(Caller* caller, wire::LogsCall call);

// In operation_calls.cpp.
Reply serve(Caller* caller, wire::OperationCall call);

// In conversation_calls.cpp.
Reply serve(Caller* caller, wire::ListCall call);
Reply serve(Caller* caller, wire::RemoveCall call);
Reply serve(Caller* caller, wire::EventsCall call);

// Returns the input for a content job: the attached descriptor, or else a socket that yields the
// client's stream `in`.
Result<std::shared_ptr<Fd>> input_of(Caller* caller);
Reply serve(Caller* caller, wire::PullImageCall call);
Reply serve(Caller* caller, wire::ImportImageCall call);
Reply serve(Caller* caller, wire::ImageNeedCall call);
Reply serve(Caller* caller, wire::BuildImageCall call);
Reply serve(Caller* caller, wire::ExportImageCall call);

// In tool_calls.cpp.
Reply serve(Caller* caller, wire::PushBundleCall call);
Reply serve(Caller* caller, wire::SignBundleCall call);
Reply serve(Caller* caller, wire::StoreFileCall call);
Reply serve(Caller* caller, wire::ToolsCall call);
Reply serve(Caller* caller, wire::LoginCall call);

// In turn_calls.cpp.
Reply serve(Caller* caller, wire::TurnCall call);
Reply serve(Caller* caller, wire::ListTurnsCall call);
Reply serve(Caller* caller, wire::InstallHarnessCall call);
Reply serve(Caller* caller, wire::InstallInterpreterCall call);

// In operator_calls.cpp.
Reply serve(Caller* caller, wire::ApplyEnvironmentCall call);
Reply serve(Caller* caller, wire::CreateTokenCall call);
Reply serve(Caller* caller, wire::E2bVariablesCall call);
Reply serve(Caller* caller, wire::ConsoleCall call);
Reply serve(Caller* caller, wire::StatusCall call);
Reply serve(Caller* caller, wire::DoctorCall call);
Reply serve(Caller* caller, wire::StopCall call);
Reply serve(Caller* caller, wire::BackupCall call);

}  // namespace carrel::frontends

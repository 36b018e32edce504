#pragma once

#include "frontends/common/origin.h"
#include "frontends/common/services.h"
#include "protocol/daemon_calls.h"
#include "services/conversations/notice_inbox.h"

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
Reply serve(Caller* caller, wire::ExecCall call);
Reply serve(Caller* caller, wire::CopyInCall call);
Reply serve(Caller* caller, wire::CopyOutCall call);
Reply serve(Caller* caller, wire::McpCall call);
Reply serve(Caller* caller, wire::PortCall call);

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

// In turn_calls.cpp.
Reply serve(Caller* caller, wire::TurnCall call);
Reply serve(Caller* caller, wire::ListTurnsCall call);
Reply serve(Caller* caller, wire::InstallHarnessCall call);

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

#pragma once

#include "conversations/conversations.h"
#include "wire/daemon_calls.h"

// The daemon's side of the CLI: one function for each of wire/daemon_calls.h.
namespace carrel::api {

struct Door {
  Loop& loop;
  Conversations& conversations;
  std::string home;
};

// Performs the call and answers it.
Task<> serve_call(const Door* door, std::shared_ptr<Channel> client, std::string request);

struct Caller {
  const Door* door;
  std::shared_ptr<Channel> client;
};
using Reply = Task<Result<wire::Finish>>;

// In streams.cpp.
Reply serve(Caller caller, wire::ExecCall call);
Reply serve(Caller caller, wire::CopyInCall call);
Reply serve(Caller caller, wire::CopyOutCall call);
Reply serve(Caller caller, wire::McpCall call);

// In reports.cpp.
Reply serve(Caller caller, wire::ListCall call);
Reply serve(Caller caller, wire::ShowCall call);
Reply serve(Caller caller, wire::RemoveCall call);
Reply serve(Caller caller, wire::TakeAwayCall call);
Reply serve(Caller caller, wire::NoticesCall call);
Reply serve(Caller caller, wire::StatusCall call);
Reply serve(Caller caller, wire::DoctorCall call);

}  // namespace carrel::api

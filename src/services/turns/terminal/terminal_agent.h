#pragma once

#include "services/conversations/notice_inbox.h"
#include "services/tools/gateway.h"
#include "services/turns/model/model_supervisor.h"
#include "services/turns/terminal/model_notes.h"

namespace carrel::turns {

// One process of a harness that runs its own interface. The person drives it, so Carrel only serves
// its model, and tells that model of denials, notices and changes to the boundary.
class TerminalAgent final : public ModelSupervisor {
 public:
  TerminalAgent(const tools::Gateway::Parts& services, const SandboxHandle& sandbox, Plan plan);

  const ConversationKey& key() const { return key_; }
  const Plan& plan() const { return plan_; }
  void take_denial(const Denial& denial);
  void end();

  std::string placeholder() const override { return has_ended_ ? "" : placeholder_; }
  const ModelAccess& model() const override { return *plan_.model; }
  const Profile* profile() const override { return plan_.profile; }
  void deny_server_tool(const Denial& denial) override;
  Task<Result<ModelPermit>> admit(const ModelRequest* request, std::string* body,
                                  Cancellation* gone) override;
  void take_acceptance(const ModelRequest& request) override;
  void take_report(const ModelRequest& request, const ModelReport& report) override;

 private:
  SandboxFacts facts(const LiveSandbox& guest) const;
  NoticeInbox inbox() const;
  Task<Result<>> begin_turn_if_new(std::shared_ptr<LiveSandbox> guest, const json::value* body);

  const tools::Gateway::Parts& services_;
  ConversationKey key_;
  Authority who_;
  std::weak_ptr<LiveSandbox> guest_;
  Plan plan_;
  std::string placeholder_;
  std::vector<Mask> masks_;
  std::string told_boundary_;
  ModelNotes notes_;
  // Those that are in `notes_`, and are not yet acknowledged.
  std::vector<Notice> notices_;
  std::set<std::string> noted_ids_;
  std::optional<Prompt> last_prompt_;
  bool has_ended_ = false;
};

}  // namespace carrel::turns

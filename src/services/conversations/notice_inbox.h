#pragma once

#include "services/conversations/notices.h"

namespace carrel {

// One caller's view of one conversation's notices. A throwaway sandbox, or a conversation that
// does not exist yet, has none.
struct NoticeInbox {
  Notices* notices = nullptr;
  const Authority* who = nullptr;
  std::optional<std::string> conversation;
};

Task<std::vector<Notice>> pending_notices(NoticeInbox inbox, Audience audience);
// The notices that a sandbox without a conversation starts with. They are stored nowhere.
std::vector<Notice> unstored_notices(const SandboxHandle& sandbox, Audience audience);
// Call this for notices that have been delivered. After a failure they just stay pending.
Task<> acknowledge(NoticeInbox inbox, std::vector<Notice> notices);

// The same, for a task that may outlive its caller.
Task<> acknowledge_as(Notices* all, Authority who, std::string conversation,
                      std::vector<Notice> notices);
// Has the CLI write `lines` to its standard error, and acknowledges the notices only once it says
// that they, and all output before them, were written.
Task<> acknowledge_when_written(NoticeInbox inbox, std::shared_ptr<Channel> client,
                                std::vector<Notice> notices, std::string lines);
// Like acknowledge_when_written(), with the notices' own text as `lines`.
Task<> tell_notices(NoticeInbox inbox, std::shared_ptr<Channel> client,
                    std::vector<Notice> notices);

}  // namespace carrel

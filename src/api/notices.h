#pragma once

#include "conversations/conversations.h"

namespace carrel::api {

// None for a throwaway sandbox, or a conversation that does not exist yet.
Task<std::vector<Notice>> pending_notices(Conversations* conversations,
                                          std::optional<std::string> conversation,
                                          Audience audience);

// Has the CLI write `lines` to its standard error, and acknowledges the notices only once it says
// that they, and all output before them, were written. A failure just leaves them for next time.
Task<> acknowledge_when_written(Conversations* conversations, std::shared_ptr<Channel> client,
                                std::optional<std::string> conversation,
                                std::vector<Notice> notices, std::string lines);

}  // namespace carrel::api

#include "api/notices.h"

namespace carrel::api {

Task<std::vector<Notice>> pending_notices(Conversations* conversations,
                                          std::optional<std::string> conversation,
                                          Audience audience) {
  if (!conversation) co_return std::vector<Notice>();
  auto pending = co_await conversations->notices(*conversation, audience);
  co_return std::move(pending).value_or(std::vector<Notice>());
}

Task<> acknowledge_when_written(Conversations* conversations, std::shared_ptr<Channel> client,
                                std::optional<std::string> conversation,
                                std::vector<Notice> notices, std::string lines) {
  if (!conversation || notices.empty()) co_return;
  const bool written = co_await client->tell(std::move(lines));
  if (written) std::ignore = co_await conversations->acknowledge(*conversation, std::move(notices));
}

}  // namespace carrel::api

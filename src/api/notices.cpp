#include "api/notices.h"

namespace carrel::api {

Task<std::vector<Notice>> pending_notices(Mailbox mailbox, Audience audience) {
  if (!mailbox.conversation) co_return std::vector<Notice>();
  auto pending =
      co_await mailbox.conversations->notices(mailbox.who, *mailbox.conversation, audience);
  co_return std::move(pending).value_or(std::vector<Notice>());
}

Task<> acknowledge(Mailbox mailbox, std::vector<Notice> notices) {
  if (!mailbox.conversation || notices.empty()) co_return;
  std::vector<std::string> ids;
  ids.reserve(notices.size());
  for (const Notice& notice : notices) ids.push_back(notice.id);
  std::ignore =
      co_await mailbox.conversations->acknowledge(mailbox.who, *mailbox.conversation, ids, false);
}

Task<> acknowledge_when_written(Mailbox mailbox, std::shared_ptr<Channel> client,
                                std::vector<Notice> notices, std::string lines) {
  if (notices.empty()) co_return;
  const bool written = co_await client->tell(std::move(lines));
  if (written) co_await acknowledge(mailbox, std::move(notices));
}

}  // namespace carrel::api

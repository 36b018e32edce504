#include "services/conversations/notice_inbox.h"
#include "lib/base/text.h"

namespace carrel {

Task<std::vector<Notice>> pending_notices(Mailbox mailbox, Audience audience) {
  if (!mailbox.conversation) co_return std::vector<Notice>();
  auto pending =
      co_await mailbox.conversations->notices(mailbox.who, *mailbox.conversation, audience);
  co_return std::move(pending).value_or(std::vector<Notice>());
}

std::vector<Notice> unstored_notices(const Sandbox& sandbox, Audience audience) {
  const auto missing = bundles_missing(sandbox.origin().bundles);
  if (!missing || !sandbox.key().id.empty()) return {};
  std::vector<Notice> notices = add_notices({}, *missing, sandbox.generation(), random_id());
  std::erase_if(notices, [&](const Notice& notice) { return notice.audience != audience; });
  return notices;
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

Task<> tell_notices(Mailbox mailbox, std::shared_ptr<Channel> client, std::vector<Notice> notices) {
  std::string lines;
  for (const Notice& notice : notices) lines += concat("carrel: ", notice_line(notice), "\n");
  return acknowledge_when_written(std::move(mailbox), std::move(client), std::move(notices),
                                  std::move(lines));
}

}  // namespace carrel

#include "services/conversations/notice_inbox.h"
#include "lib/base/text.h"

namespace carrel {

Task<std::vector<Notice>> pending_notices(NoticeInbox inbox, Audience audience) {
  if (!inbox.conversation) co_return std::vector<Notice>();
  auto pending = co_await inbox.notices->pending(inbox.who, *inbox.conversation, audience);
  co_return std::move(pending).value_or(std::vector<Notice>());
}

std::vector<Notice> unstored_notices(const SandboxHandle& sandbox, Audience audience) {
  std::vector<Notice> notices;
  if (!sandbox.key().id.empty()) return notices;
  if (const auto missing = bundles_missing(sandbox.origin().bundles))
    notices = add_notices(notices, *missing, sandbox.generation(), random_id());
  if (const std::string& failure = sandbox.guest()->service_failure; !failure.empty())
    notices = add_notices(notices, services_failed(failure), sandbox.generation(), random_id());
  std::erase_if(notices, [&](const Notice& notice) { return notice.audience != audience; });
  return notices;
}

Task<> acknowledge(NoticeInbox inbox, std::vector<Notice> notices) {
  if (!inbox.conversation || notices.empty()) co_return;
  std::vector<std::string> ids;
  ids.reserve(notices.size());
  for (const Notice& notice : notices) ids.push_back(notice.id);
  std::ignore = co_await inbox.notices->acknowledge(inbox.who, *inbox.conversation, ids, false);
}

Task<> acknowledge_as(Notices* all, Authority who, std::string conversation,
                      std::vector<Notice> notices) {
  const NoticeInbox inbox{all, &who, std::move(conversation)};
  co_await acknowledge(inbox, std::move(notices));
}

Task<> acknowledge_when_written(NoticeInbox inbox, std::shared_ptr<Channel> client,
                                std::vector<Notice> notices, std::string lines) {
  if (notices.empty()) co_return;
  const bool written = co_await client->tell(std::move(lines));
  if (written) co_await acknowledge(inbox, std::move(notices));
}

Task<> tell_notices(NoticeInbox inbox, std::shared_ptr<Channel> client,
                    std::vector<Notice> notices) {
  std::string lines;
  for (const Notice& notice : notices) lines += concat("carrel: ", notice_line(notice), "\n");
  return acknowledge_when_written(std::move(inbox), std::move(client), std::move(notices),
                                  std::move(lines));
}

}  // namespace carrel

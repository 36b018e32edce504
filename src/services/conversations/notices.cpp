#include "services/conversations/notices.h"

namespace carrel {

Task<Result<std::vector<Notice>>> Notices::pending(Who who, std::string id,
                                                   std::optional<Audience> audience) {
  CARREL_CO_TRY(Conversation row, co_await registry_.read(who, std::move(id)));
  std::erase_if(row.notices,
                [&](const Notice& notice) { return audience && notice.audience != audience; });
  co_return std::move(row.notices);
}

Task<Result<size_t>> Notices::acknowledge(Who who, std::string id, std::vector<std::string> notices,
                                          bool wait) {
  CARREL_CO_TRY(const ConversationLock lock, co_await registry_.lock(who, std::move(id)));
  Conversation next = *lock.row();
  const size_t count = std::erase_if(next.notices, [&](const Notice& notice) {
    return std::ranges::count(notices, notice.id) > 0;
  });
  if (count == 0) co_return count;
  if (wait) CARREL_CO_CHECK(co_await queries_.drop_notices(next));
  if (!wait) queries_.drop_notices_soon(next);
  lock.entry().row->notices = std::move(next.notices);
  co_return count;
}

}  // namespace carrel

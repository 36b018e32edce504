#include "services/conversations/disk_share.h"

#include "lib/base/text.h"
#include "model/plan/pressure.h"
#include "services/conversations/conversation_queries.h"

namespace carrel {

Result<> check_no_flood(const Runtime& runtime, const Authority& who) {
  if (who.scope.admin || !runtime.has_flooded_disk(who.scope.tenant)) return {};
  return fail(Code::too_large,
              "the server's disk is nearly full, because this tenant's sandboxes keep filling it",
              "nothing was run; reset or remove the conversations that were stopped for that");
}

Task<Result<>> check_disk_share(const ConversationDependencies* deps, Who who) {
  if (who->scope.admin || !deps->runtime.is_disk_nearly_full()) co_return Result<>();
  CARREL_CO_CHECK(check_no_flood(deps->runtime, *who));
  db::ConversationQueries queries(deps->database);
  CARREL_CO_TRY(const auto stored, co_await queries.count_by_tenant());
  if (!stores_too_many(stored, who->scope.tenant)) co_return Result<>();
  co_return fail(Code::too_large,
                 concat("the server's disk is nearly full, and this tenant has ",
                        stored.at(who->scope.tenant), " conversations and snapshots"),
                 "nothing was made; remove conversations or snapshots that are not needed");
}

}  // namespace carrel

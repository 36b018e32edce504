#include "programs/carreld/restore.h"

#include "lib/base/files.h"
#include "programs/carreld/database_setup.h"
#include "protocol/tree_calls.h"

namespace carrel {

Task<Result<>> keep_revocations(const Home* home, Tokens* tokens) {
  const std::string replaced = resolve_against(home->path(), wire::kReplacedDatabase);
  if (!exists(replaced)) co_return Result<>();
  const Authority owner = owner_authority();
  // Without the mark, the restore was cut short, and the link may be to the database in use.
  const std::vector<std::string> ids = exists(resolve_against(home->path(), wire::kRestoredMark))
                                           ? tokens_revoked_in(replaced)
                                           : std::vector<std::string>();
  for (const std::string& id : ids) {
    const Result<LabelledToken> revoked = co_await tokens->revoke(&owner, id);
    if (!revoked && revoked.error().code != Code::not_found)
      co_return std::unexpected(revoked.error());
  }
  for (const char* suffix : {"-shm", "-wal", ""}) CARREL_CO_CHECK(remove_tree(replaced + suffix));
  co_return Result<>();
}

Task<Result<>> finish_restore(const Home* home, Backups* backups) {
  const std::string mark = resolve_against(home->path(), wire::kRestoredMark);
  if (!exists(mark)) co_return Result<>();
  CARREL_CO_CHECK(co_await backups->tell_of_restore());
  co_return remove_tree(mark);
}

}  // namespace carrel

#include "programs/content/git/index_copy.h"

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel::git {
namespace {

constexpr uint16_t kSkipWorkTree = GIT_INDEX_ENTRY_SKIP_WORKTREE;

}  // namespace

Result<IndexCopy> IndexCopy::of(const std::string& scratch,
                                const std::optional<std::string>& bytes) {
  const std::string file = concat(scratch, "/", random_id());
  if (bytes) CARREL_CHECK(replace_file(file, *bytes, 0600));
  CARREL_TRY(Index index, make<Index>("read the index", ::git_index_open, file.c_str()));
  return IndexCopy{file, std::move(index)};
}

Result<std::string> IndexCopy::bytes() const {
  CARREL_CHECK(check(::git_index_write(index.get()), "write the index"));
  return read_file(file, SIZE_MAX);
}

Result<bool> IndexCopy::set_skipped(
    const std::function<std::optional<bool>(const char* path)>& wanted) const {
  bool has_changed = false;
  for (size_t i = 0; i < ::git_index_entrycount(index.get()); ++i) {
    git_index_entry entry = *::git_index_get_byindex(index.get(), i);
    const bool is_set = (entry.flags_extended & kSkipWorkTree) != 0;
    if (::git_index_entry_stage(&entry) != 0 || wanted(entry.path).value_or(is_set) == is_set)
      continue;
    entry.flags_extended ^= kSkipWorkTree;
    CARREL_CHECK(check(::git_index_add(index.get(), &entry), "change the index"));
    has_changed = true;
  }
  return has_changed;
}

bool IndexCopy::is_skipped(const char* path) const {
  const git_index_entry* entry = ::git_index_get_bypath(index.get(), path, 0);
  return entry != nullptr && (entry->flags_extended & kSkipWorkTree) != 0;
}

}  // namespace carrel::git

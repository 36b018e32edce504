#include "programs/content/changes/checkpoints.h"

#include <fcntl.h>

#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "overlays/overlay.h"
#include "programs/content/layer_copy.h"

namespace carrel::changes {
namespace {

constexpr size_t kMostCheckpoints = 20;

std::vector<uint64_t> numbers_in(const std::string& folder) {
  std::vector<uint64_t> numbers;
  for (const std::string& name : names_in(folder)) {
    if (const auto number = parse_unsigned(name)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

// The copy is the draft "copy".
Result<> draft_copy(const content::Work& work, const std::string& folder,
                    const std::string& shared_files) {
  CARREL_TRY(const Fd from, open_path(folder, O_RDONLY | O_DIRECTORY));
  CARREL_TRY(const auto shared, content::SharedFiles::open(shared_files));
  CARREL_CHECK(content::copy_to_draft(work, overlays::MergedFolder({&from, 1}), "copy",
                                      {.shared = shared.get()}));
  if (shared) shared->forget_unused();
  return {};
}

}  // namespace

std::string checkpoints_of(const std::string& review) {
  return resolve_against(parent_of(review), layout::kUndo);
}

Result<> make_checkpoint(const content::Work& work, const std::string& review) {
  const std::string folder = checkpoints_of(review);
  CARREL_CHECK(make_directories(folder, 0700));
  CARREL_CHECK(draft_copy(work, review, folder + "/shared"));
  const auto is_untouched = [&](const std::string& name) {
    return overlays::Overlay::is_untouched(concat(review, "/", name));
  };
  // After a power cut, a checkpoint must not have names without their content.
  if (!std::ranges::all_of(names_in(review), is_untouched)) CARREL_CHECK(sync_file_system(folder));
  const std::vector<uint64_t> earlier = numbers_in(folder);
  const std::string next = concat(folder, "/", earlier.empty() ? 1 : earlier.back() + 1);
  if (::rename(work.draft("copy").c_str(), next.c_str()) != 0) return fail_errno("make", next);
  if (earlier.size() >= kMostCheckpoints)
    ::rename(concat(folder, "/", earlier.front()).c_str(), work.draft("oldest").c_str());
  return {};
}

Result<std::string> last_checkpoint(const std::string& review) {
  const std::vector<uint64_t> numbers = numbers_in(checkpoints_of(review));
  if (!numbers.empty()) return concat(checkpoints_of(review), "/", numbers.back());
  return fail(Code::not_found, "there is no turn to undo",
              concat("undo reaches back ", kMostCheckpoints,
                     " turns, and not past an apply, a fork or a restored snapshot; `carrel "
                     "discard` drops all changes"));
}

Result<> restore_checkpoint(const content::Work& work, const std::string& review) {
  CARREL_TRY(const std::string checkpoint, last_checkpoint(review));
  CARREL_CHECK(draft_copy(work, checkpoint, ""));
  CARREL_CHECK(make_directories(review, 0755));
  CARREL_CHECK(sync_file_system(review));
  if (::renameat2(AT_FDCWD, work.draft("copy").c_str(), AT_FDCWD, review.c_str(),
                  RENAME_EXCHANGE) != 0 ||
      ::rename(checkpoint.c_str(), work.draft("used").c_str()) != 0)
    return fail_errno("replace", review);
  return {};
}

}  // namespace carrel::changes

#pragma once

#include "programs/content/work.h"

// Copies of a disk's review folder from before each turn, in numbered folders beside it. They are
// never written, so they share the files that did not change between them.
namespace carrel::changes {

// `review` is the path of the review folder.
Result<> make_checkpoint(const content::Work& work, const std::string& review);
// Fails if there is none.
Result<std::string> last_checkpoint(const std::string& review);
// Puts the last checkpoint in the place of the review folder, atomically, and removes it.
Result<> restore_checkpoint(const content::Work& work, const std::string& review);
std::string checkpoints_of(const std::string& review);

}  // namespace carrel::changes

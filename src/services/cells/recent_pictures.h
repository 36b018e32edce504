#pragma once

#include <deque>

#include "lib/json/json.h"
#include "sandbox/live_sandbox.h"

namespace carrel::cells {

// The newest pictures of a sandbox's cells. They stay out of the audit trail, where they would
// crowd out the commands.
struct RecentPictures : LiveSandbox::Attachment {
  struct Picture {
    // The cell's id in the audit trail.
    std::string call;
    std::string_view media_type;
    std::string base64;
  };

  // Returns whether the cell's output has a picture, even one that is too large to keep.
  static bool take(LiveSandbox& sandbox, const std::string& call, const json::object& output);

  // Oldest first.
  std::deque<Picture> pictures;
  size_t bytes = 0;
};

}  // namespace carrel::cells

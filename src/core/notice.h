#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace carrel {

// The numbers are stored: add new members at the end.
enum class Audience : uint8_t { user, model, last = model };
enum class Loss : uint8_t { sandbox_restarted, sandbox_reset };

std::string_view audience_name(Audience audience);
Result<Audience> parse_audience(std::string_view name);
std::string_view loss_name(Loss loss);

struct Notice {
  std::string id;
  Loss reason = Loss::sandbox_restarted;
  Audience audience = Audience::user;
  std::string text;
  // The last sandbox that had what was lost.
  int64_t generation = 0;
};

// The user's wording says what happened, and the model's what to do. `cause` follows "because".
std::string loss_text(Loss loss, Audience audience, std::string_view cause);

// What is pending after another loss. A newer notice replaces an older one of its kind, and a reset
// replaces a restart. Its ids are new, so a late acknowledgement of the old cannot swallow it.
std::vector<Notice> add_loss(std::vector<Notice> pending, Loss loss, std::string_view cause,
                             int64_t generation, std::string_view unique);

// "notice: REASON: text"
std::string notice_line(const Notice& notice);

}  // namespace carrel

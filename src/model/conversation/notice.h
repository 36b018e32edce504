#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/result.h"
#include "model/environment/bundle.h"

namespace carrel {

// The numbers are stored: add new members at the end.
enum class Audience : uint8_t { user, model, last = model };
enum class Reason : uint8_t {
  sandbox_restarted,
  sandbox_reset,
  stale_image,
  stale_tools,
  tool_unavailable,
  processes_ended
};

std::string_view audience_name(Audience audience);
Result<Audience> parse_audience(std::string_view name);
std::string_view reason_name(Reason reason);

struct Notice {
  std::string id;
  Reason reason = Reason::sandbox_restarted;
  Audience audience = Audience::user;
  std::string text;
  // The last sandbox that had what was lost.
  int64_t generation = 0;
};

// The user's wording says what happened, and the model's what to do. Either may be read long
// afterwards, and one after another, so each speaks only of its own moment.
struct NoticeText {
  Reason reason = Reason::sandbox_restarted;
  std::string for_user;
  std::string for_model;
  // It tells of the loss of only some files.
  bool is_partial = false;
};

// A `cause` follows "because".
// What becomes of a rented machine's /tmp is up to its vendor.
NoticeText restarted_because(std::string_view cause, bool is_rented = false);
NoticeText reset_because(std::string_view cause);
NoticeText restored_to(std::string_view snapshot);
NoticeText forked_from(std::string_view conversation);
NoticeText image_moved_on(std::string_view environment);
// `bundles` is what bundle_changes() gives.
NoticeText setup_moved_on(std::string_view environment, bool mounts,
                          const std::vector<std::string>& bundles);
// Nothing if every one is there.
std::optional<NoticeText> bundles_missing(const ResolvedBundles& bundles);

NoticeText server_missing(std::string_view tools, std::string_view reason);
// Whatever is said of lost files must not be taken to cover these.
inline constexpr std::string_view kMountsStay =
    " Mounted folders and files are not affected: every change that was made to them is still "
    "there.";
NoticeText beside_mounts(NoticeText notice_text);

// What is pending after more tidings. A newer notice replaces an older one of its kind, and a reset
// replaces all. Its ids are new, so a late acknowledgement of the old cannot swallow it.
std::vector<Notice> add_notices(std::vector<Notice> pending, const NoticeText& notice_text,
                                int64_t generation, std::string_view unique);

void drop_user_notices(std::vector<Notice>& pending, Reason reason);

// "notice: REASON: text"
std::string notice_line(const Notice& notice);

}  // namespace carrel

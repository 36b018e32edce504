#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/result.h"
#include "model/environment/bundle.h"

namespace carrel {

// The numeric values are stored: add new members at the end.
enum class Audience : uint8_t { user, model, last = model };
enum class Reason : uint8_t {
  sandbox_restarted,
  sandbox_reset,
  stale_image,
  stale_tools,
  tool_unavailable,
  processes_ended,
  changes_reverted,
  service_failed
};

std::string_view audience_name(Audience audience);
Result<Audience> parse_audience(std::string_view name);
std::string_view reason_name(Reason reason);

// A message about a change to a conversation's sandbox, kept until its audience acknowledges it.
struct Notice {
  std::string id;
  Reason reason = Reason::sandbox_restarted;
  Audience audience = Audience::user;
  std::string text;
  // The generation of the last sandbox that still had what was lost.
  int64_t generation = 0;
};

// The two wordings of a notice. The user's says what happened, and the model's says what to do. A
// notice may be read long afterwards, among later ones, so each text describes only its own event.
struct NoticeText {
  Reason reason = Reason::sandbox_restarted;
  std::string for_user;
  std::string for_model;
  // True if only some of the files were lost.
  bool is_partial = false;
};

// `cause` must read well after the word "because". With `is_rented`, the text does not promise that
// /tmp was emptied, because that is up to the cloud machine's vendor.
NoticeText restarted_because(std::string_view cause, bool is_rented = false);
NoticeText processes_killed(std::string_view cause);
NoticeText reset_because(std::string_view cause);
NoticeText restored_to(std::string_view snapshot);
NoticeText restored_from_backup();
// `what` must read well after "The user".
NoticeText changes_reverted(std::string_view what);
NoticeText forked_from(std::string_view conversation);
NoticeText image_moved_on(std::string_view environment);
// `bundles` is the result of bundle_changes().
NoticeText setup_moved_on(std::string_view environment, bool mounts,
                          const std::vector<std::string>& bundles);
// Returns nullopt if every bundle is available.
std::optional<NoticeText> bundles_missing(const ResolvedBundles& bundles);

// `what` is a sentence for each service.
NoticeText services_failed(std::string_view what);
NoticeText server_missing(std::string_view tools, std::string_view reason);
// Appended to a notice of lost files, so that the reader does not take it to cover mounts.
inline constexpr std::string_view kMountsStay =
    " Mounted folders and files are not affected: every change that was made to them is still "
    "there.";
inline constexpr std::string_view kOnlyHostStays =
    " The changes in review mounts count as the sandbox's files. The user's own are not affected.";
NoticeText beside_mounts(NoticeText notice_text, bool has_review_mount = false);

// Returns `pending` with a new notice for each audience. A new notice replaces older ones with the
// same reason, and a reset replaces all. The new notices get new ids, so a late acknowledgement of
// a replaced notice cannot remove them.
std::vector<Notice> add_notices(std::vector<Notice> pending, const NoticeText& notice_text,
                                int64_t generation, std::string_view unique);

void drop_user_notices(std::vector<Notice>& pending, Reason reason);

// Returns "notice: REASON: text".
std::string notice_line(const Notice& notice);

}  // namespace carrel

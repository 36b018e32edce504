#include "model/conversation/notice.h"

#include <algorithm>

#include "lib/base/text.h"

namespace carrel {

std::string_view audience_name(Audience audience) {
  return audience == Audience::user ? "user" : "model";
}

Result<Audience> parse_audience(std::string_view name) {
  for (const Audience audience : {Audience::user, Audience::model}) {
    if (name == audience_name(audience)) return audience;
  }
  return fail(Code::invalid_request, concat("there is no audience ", quote(name)),
              "use 'user' or 'model'");
}

std::string_view reason_name(Reason reason) {
  switch (reason) {
    case Reason::sandbox_restarted:
      return "sandbox_restarted";
    case Reason::sandbox_reset:
      return "sandbox_reset";
    case Reason::stale_image:
      return "stale_image";
    case Reason::stale_tools:
      return "stale_tools";
    case Reason::tool_unavailable:
      return "tool_unavailable";
    case Reason::processes_ended:
      return "processes_ended";
    case Reason::service_failed:
      return "service_failed";
    case Reason::changes_reverted:
      return "changes_reverted";
  }
  std::unreachable();
}

NoticeText restarted_because(std::string_view cause, bool is_rented) {
  return {
      Reason::sandbox_restarted,
      concat("The sandbox's processes were ended because ", cause, ". Its files were kept, except ",
             is_rented ? "perhaps " : "", "those in /tmp, /run and /dev/shm."),
      concat("The sandbox was restarted because ", cause,
             ". The files that it had then were kept, but background processes and ",
             is_rented ? "perhaps " : "",
             "the contents of /tmp are gone: start again whatever you need before relying on it.")};
}

NoticeText processes_killed(std::string_view cause) {
  const std::string what =
      concat("One or more of the sandbox's processes were killed because ", cause, ".");
  return {
      Reason::processes_ended, what,
      what + " Check that your background processes still run, and use less before you try again."};
}

NoticeText reset_because(std::string_view cause) {
  return {
      Reason::sandbox_reset,
      concat("The sandbox was reset because ", cause,
             ". Its files and installed packages were deleted."),
      concat("The sandbox was reset because ", cause,
             ". Earlier files and packages are gone, whatever the transcript says: check before "
             "relying on them, and tell the user.")};
}

NoticeText restored_to(std::string_view snapshot) {
  return {Reason::sandbox_reset,
          concat("The sandbox was put back to the snapshot ", quote(snapshot),
                 ". Its processes were ended, and later changes to its files were deleted."),
          concat("The sandbox was put back to the snapshot ", quote(snapshot),
                 ". Processes, and files and packages from after it, are gone, whatever the "
                 "transcript says: check before relying on them, and tell the user."),
          true};
}

NoticeText restored_from_backup() {
  return {
      Reason::sandbox_reset,
      "The sandbox was put back to a backup. Its processes were ended, and later changes to its "
      "files are gone.",
      "The sandbox was put back to a backup. Processes, and files and packages from after it, are "
      "gone, whatever the transcript says: check before relying on them, and tell the user.",
      true};
}

NoticeText beside_mounts(NoticeText notice_text, bool has_review_mount) {
  notice_text.for_user += has_review_mount ? kOnlyHostStays : kMountsStay;
  notice_text.for_model += has_review_mount ? kOnlyHostStays : kMountsStay;
  return notice_text;
}

NoticeText changes_reverted(std::string_view what) {
  return {Reason::changes_reverted, concat("Someone ", what, "."),
          concat("The user ", what,
                 ". Files may no longer be as the transcript says: workspace_changes shows which "
                 "changes are left. Do not redo the others unless you are asked to.")};
}

NoticeText forked_from(std::string_view conversation) {
  return {Reason::sandbox_restarted,
          concat("The sandbox is a copy of that of ", quote(conversation),
                 ". It got the files, except those in /tmp, /run and /dev/shm, and no processes."),
          "The sandbox is a copy of another. It got the files, but no background processes and "
          "nothing in /tmp: start again whatever you need before relying on it."};
}

NoticeText image_moved_on(std::string_view environment) {
  return {Reason::stale_image,
          concat("The environment ", quote(environment),
                 " has another image now. This conversation stays on the earlier one, on which its "
                 "files were made, until it is reset."),
          "The environment has another image now, but this sandbox stays on the earlier one until "
          "it is reset: do not assume that what the newer image has is here."};
}

NoticeText setup_moved_on(std::string_view environment, bool mounts,
                          const std::vector<std::string>& bundles) {
  const std::string what = concat(mounts ? "mounts" : "", mounts && !bundles.empty() ? " and " : "",
                                  bundles.empty() ? "" : "bundles");
  return {
      Reason::stale_tools,
      concat("The environment ", quote(environment), " has other ", what, " now",
             bundles.empty() ? "" : concat(" (", join(bundles, "; "), ")"),
             ". The running sandbox keeps the earlier ones", " until it sleeps (`carrel sleep`)."),
      concat("The environment has other ", what,
             " now, but this sandbox keeps the earlier ones until it "
             "is restarted: workspace_status shows those that it has.")};
}

NoticeText services_failed(std::string_view what) {
  return {
      Reason::service_failed,
      concat(what,
             " The next sandbox tries again; for a conversation, that is after `carrel sleep`."),
      concat(what, " Do not count on it: read its log, and start it yourself or tell the user.")};
}

std::optional<NoticeText> bundles_missing(const ResolvedBundles& bundles) {
  NoticeText notice_text{.reason = Reason::tool_unavailable};
  for (const BundleState& each : bundles.all()) {
    if (each.content) continue;
    notice_text.for_user +=
        concat("The bundle ", quote(each.key), " is not mounted, because ", each.reason, ". ");
    notice_text.for_model +=
        concat("The tools ", each.key, "_* and the programs of ", each.folder(),
               " are not in this sandbox, because ", each.reason, ". ");
  }
  if (notice_text.for_user.empty()) return std::nullopt;
  notice_text.for_user +=
      "The next sandbox tries again; for a conversation, that is after `carrel sleep`.";
  notice_text.for_model += "Do not count on them or imitate them: if you need one, tell the user.";
  return notice_text;
}

NoticeText server_missing(std::string_view tools, std::string_view reason) {
  return {Reason::tool_unavailable,
          concat("The tools ", tools, " are not offered: ", printable(reason),
                 ". The next listing tries again."),
          concat("The tools ", tools, " are not in your list: ", printable(reason),
                 ". Do not imitate them: workspace_status tries again, and if you need one, tell "
                 "the user.")};
}

std::vector<Notice> add_notices(std::vector<Notice> pending, const NoticeText& notice_text,
                                int64_t generation, std::string_view unique) {
  const auto text_for = [&, earlier = pending](Audience audience) {
    const auto is_untold_loss = [&](const Notice& older) {
      return older.audience == audience && older.reason == Reason::sandbox_reset;
    };
    return concat(audience == Audience::user ? notice_text.for_user : notice_text.for_model,
                  notice_text.is_partial && std::ranges::any_of(earlier, is_untold_loss)
                      ? " It had been reset or put back before that too, so older files may be "
                        "missing as well."
                      : "");
  };
  std::erase_if(pending, [&](const Notice& older) {
    return older.reason == notice_text.reason || notice_text.reason == Reason::sandbox_reset;
  });
  for (const Audience audience : {Audience::user, Audience::model}) {
    pending.push_back({.id = concat(unique, "-", audience_name(audience)),
                       .reason = notice_text.reason,
                       .audience = audience,
                       .text = text_for(audience),
                       .generation = generation});
  }
  return pending;
}

void drop_user_notices(std::vector<Notice>& pending, Reason reason) {
  std::erase_if(pending, [&](const Notice& each) {
    return each.audience == Audience::user && each.reason == reason;
  });
}

std::string notice_line(const Notice& notice) {
  return concat("notice: ", reason_name(notice.reason), ": ", notice.text);
}

}  // namespace carrel

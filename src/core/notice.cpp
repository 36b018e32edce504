#include "core/notice.h"

#include "base/text.h"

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

std::string_view loss_name(Loss loss) {
  return loss == Loss::sandbox_reset ? "sandbox_reset" : "sandbox_restarted";
}

std::string loss_text(Loss loss, Audience audience, std::string_view cause) {
  if (audience == Audience::user) {
    return loss == Loss::sandbox_reset
               ? concat("The sandbox was reset because ", cause,
                        ". Its files and installed packages were deleted.")
               : concat("The sandbox's processes were ended because ", cause,
                        ". Its files were kept, except those in /tmp, /run and /dev/shm.");
  }
  // Either may be read long afterwards, and one after the other, so each speaks only of its moment.
  return loss == Loss::sandbox_reset
             ? concat("The sandbox was reset because ", cause,
                      ". Earlier files and packages are gone, whatever the transcript says: check "
                      "before relying on them, and tell the user.")
             : concat("The sandbox was restarted because ", cause,
                      ". The files that it had then were kept, but background processes and the "
                      "contents of /tmp are "
                      "gone: start again whatever you need before relying on it.");
}

std::vector<Notice> add_loss(std::vector<Notice> pending, Loss loss, std::string_view cause,
                             int64_t generation, std::string_view unique) {
  std::erase_if(pending, [loss](const Notice& older) {
    return older.reason == loss || loss == Loss::sandbox_reset;
  });
  for (const Audience audience : {Audience::user, Audience::model}) {
    pending.push_back({.id = concat(unique, "-", audience_name(audience)),
                       .reason = loss,
                       .audience = audience,
                       .text = loss_text(loss, audience, cause),
                       .generation = generation});
  }
  return pending;
}

std::string notice_line(const Notice& notice) {
  return concat("notice: ", loss_name(notice.reason), ": ", notice.text);
}

}  // namespace carrel

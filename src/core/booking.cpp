#include "core/booking.h"
#include <algorithm>
#include "base/text.h"

namespace carrel {

std::string_view booking_state_name(const Booking& booking) {
  if (booking.state == Booking::State::snapshot) return "snapshot";
  return booking.is_paused() ? "paused" : "running";
}

std::string booking_id(std::string_view entropy, bool is_snapshot) {
  return concat(is_snapshot ? "snap" : "sbx", to_hex(entropy));
}

bool is_booking_id(std::string_view text) {
  return text.size() == 23 && text.starts_with("sbx") && from_hex(text.substr(3));
}

Result<> check_usable(const Booking& booking, const std::string& id) {
  if (booking.state == Booking::State::snapshot) {
    return fail(Code::conflict, concat(quote(id), " is a snapshot, which must stay as it is"),
                "nothing was run; work in a copy, made with `carrel fork` or Sandbox.create");
  }
  if (!booking.is_paused() || (booking.resumes_on_use && booking.state == Booking::State::paused))
    return {};
  return fail(Code::conflict, concat(quote(id), " is paused"),
              "nothing was run; resume it with Sandbox.connect, or look into a copy made with "
              "`carrel fork`");
}

std::unexpected<Error> unreadable_booking() {
  return fail(Code::conflict, "the key that sealed the sandbox's variables and headers is gone",
              "restore secret.key from a backup, or get its files with `carrel fork`");
}

Booking after_loss(Booking booking, const Tidings& tidings) {
  const bool of_files = tidings.reason == Reason::sandbox_reset;
  if (!of_files && (booking.has_lost_files || booking.state == Booking::State::stopped))
    return booking;
  booking.untold_loss = concat(reason_name(tidings.reason), ": ", tidings.for_user);
  booking.has_lost_files = of_files;
  return booking;
}

Booking resumed(Booking booking, int64_t now_ms, int64_t term_ms) {
  booking.end_ms = std::max(booking.is_paused() ? 0 : booking.end_ms, now_ms + term_ms);
  booking.state = Booking::State::running;
  return booking;
}

}  // namespace carrel

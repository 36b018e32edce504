#include "model/conversation/booking.h"
#include <algorithm>
#include "lib/base/text.h"

namespace carrel {

const std::string& Booking::loss_for(const std::string& token) const {
  const auto holder = std::ranges::find(holders, token, &NamedText::name);
  return holder != holders.end() ? holder->value : untold_loss;
}

size_t Booking::weight() const {
  size_t bytes =
      4096 + (2 * sealed.size()) + (256 * (narrowing.shut.size() + narrowing.spared.size()));
  for (const auto& [name, value] : metadata)
    bytes += sizeof(NamedText) + name.size() + value.size();
  return bytes;
}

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

bool is_reserved_id(std::string_view text) {
  return is_booking_id(text) ||
         (text.starts_with("snap") && is_booking_id(concat("sbx", text.substr(4))));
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

std::unexpected<Error> no_such_sandbox(std::string_view id) {
  return fail(Code::not_found, concat("there is no sandbox ", quote(id)),
              "it may have been killed, or have reached its timeout");
}

std::unexpected<Error> unreadable_booking() {
  return fail(Code::conflict, "the key that sealed the sandbox's variables and headers is gone",
              "restore secret.key from a backup, or get its files with `carrel fork`");
}

bool is_loss_of_files(std::string_view loss) {
  return loss.starts_with(reason_name(Reason::sandbox_reset));
}

Booking after_loss(Booking booking, const NoticeText& notice_text) {
  const std::string loss = concat(reason_name(notice_text.reason), ": ", notice_text.for_user);
  if (!is_loss_of_files(loss) && booking.state == Booking::State::stopped) return booking;
  const auto add_to = [&](std::string& untold) {
    if (is_loss_of_files(loss) || !is_loss_of_files(untold)) untold = loss;
  };
  add_to(booking.untold_loss);
  for (NamedText& holder : booking.holders) add_to(holder.value);
  return booking;
}

Booking after_telling(Booking booking, const std::string& token) {
  constexpr size_t kMostHolders = 32;
  std::erase_if(booking.holders, [&](const NamedText& holder) { return holder.name == token; });
  if (booking.holders.size() >= kMostHolders) booking.holders.erase(booking.holders.begin());
  booking.holders.push_back({token});
  booking.untold_loss.clear();
  return booking;
}

Booking resumed(Booking booking, int64_t now_ms, int64_t term_ms) {
  booking.end_ms = std::max(booking.is_paused() ? 0 : booking.end_ms, now_ms + term_ms);
  booking.state = Booking::State::running;
  return booking;
}

}  // namespace carrel

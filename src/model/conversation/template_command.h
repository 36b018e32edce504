#pragma once

#include "model/conversation/booking.h"
#include "model/environment/command.h"

namespace carrel {

inline User default_user(const Booking& booking) {
  return booking.settings.is_root ? User::root : User::user;
}

// Makes a shell_command() run as a template's commands do: in a login shell, with the booking's
// user, directory and variables.
Command as_template_command(Command command, const Booking& booking);

}  // namespace carrel

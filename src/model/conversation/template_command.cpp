#include "model/conversation/template_command.h"

#include "lib/base/text.h"

namespace carrel {

Command as_template_command(Command command, const Booking& booking) {
  command.argv.insert(command.argv.begin() + 1, "-l");
  command.user = default_user(booking);
  command.directory = booking.settings.directory;
  if (command.directory.empty()) command.directory = home_of(command.user);
  command.may_sudo = true;
  for (const auto& [name, value] : booking.variables)
    command.variables.push_back(concat(name, "=", value));
  return command;
}

}  // namespace carrel

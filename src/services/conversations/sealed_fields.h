#pragma once

#include "model/conversation/booking.h"

namespace carrel {

// A booking's variables, headers and commands are stored only encrypted, in Booking::sealed. That
// is "2:" and then the base64 of a sealed JSON object:
//   {"variables": [{"name", "value"}], "headers": [{"host", "port", "name", "value"}],
//    "template": {"build", "root", "directory", "start", "ready"}}
// Readers ignore other members, so a field can be added without a migration.
void seal_fields(Booking& booking, const std::string& key);
// Reads every released format. Sets `is_unreadable` if the key does not fit.
void unseal_fields(Booking& booking, const std::string& key);
bool is_old_format(std::string_view sealed);

}  // namespace carrel

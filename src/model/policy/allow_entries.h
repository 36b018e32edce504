#pragma once

#include "model/policy/network.h"

// An entry of `allow` is a host, a preset, or requests in the form "METHOD HOST/PATH".
namespace carrel {

// Whether `text` has the form of requests. It may still be malformed.
bool names_requests(std::string_view text);
Result<RequestRule> parse_allowed_requests(std::string_view text);
// The entry, or a denial's target, for one request. `path` is in its normal form.
std::string request_target(std::string_view method, const Address& place, std::string_view path);

// Adds what the entry allows, and returns its usual spelling.
Result<std::string> add_allowed(Network& network, std::string_view entry);
Result<std::string> parse_allow_entry(std::string_view entry);

// The entries that give all of `allow`, with one for each preset and for each rule's method and
// path.
std::vector<std::string> allow_entries(const Network& network);
// The entries that suffice for `place`, with spaces between them: presets, if only they allow it.
std::string entry_for(const Network& network, const Address& place);

// As in ssh's known_hosts.
std::string known_host_name(const Address& place);

}  // namespace carrel

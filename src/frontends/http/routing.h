#pragma once

#include <map>
#include <optional>
#include <string>
#include "frontends/http/exchange.h"

namespace carrel::frontends::http {

// What Carrel's own routes and those of the E2B API have in common.

// The two halves of the request's target. Neither includes the question mark.
std::string_view path_in(const net::Head& head);
std::string_view query_in(const net::Head& head);

using Captures = std::map<std::string_view, std::string>;

// What the path has in the pattern's places, still percent-encoded.
std::optional<Captures> match(std::string_view pattern, std::string_view path);
std::unexpected<Error> bad_escape();
Result<Arguments> read_query(Parameters parameters, std::string_view text);

// The path and the query stay out of the log, since they may hold anything.
void record_request(const Exchange& exchange, std::string_view operation, const Result<>& outcome,
                    Clock::duration taken);

}  // namespace carrel::frontends::http

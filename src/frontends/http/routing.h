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

// Matches `path` against `pattern`, and returns the captured segments, still percent-encoded.
std::optional<Captures> match(std::string_view pattern, std::string_view path);
std::unexpected<Error> bad_escape();
Result<Arguments> read_query(Parameters parameters, std::string_view text);

// Logs the request and updates the metrics. The path and the query are not logged, since they may
// hold anything.
void record_request(const Exchange& exchange, std::string_view operation, const Result<>& outcome,
                    Clock::duration taken);

}  // namespace carrel::frontends::http

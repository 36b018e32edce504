#pragma once

#include <boost/json/object.hpp>

#include "conversations/conversations.h"
#include "core/clipped_output.h"

// The JSON that every door shows. Scripts depend on these keys: add, but never rename.
namespace carrel::api {

namespace json = boost::json;

struct CommandOutput {
  explicit CommandOutput(size_t limit) : out(limit), err(limit) {}
  ClippedOutput& of(wire::Stream stream) { return stream == wire::Stream::err ? err : out; }
  ClippedOutput out;
  ClippedOutput err;
};

json::object result_json(const Exit& exit, const CommandOutput& output, int64_t generation);
json::array notices_json(const std::vector<Notice>& notices);
json::object conversation_json(const ConversationView& view);
json::object limits_json(const Limits& limits);
json::object finding_json(const Finding& finding);

// "2026-01-31T09:30:00Z"
std::string format_time(int64_t unix_milliseconds);

}  // namespace carrel::api

#pragma once

#include "services/tools/tool.h"

namespace carrel::tools {

inline constexpr size_t kLargestPicture = size_t{5} << 20U;
// The number of leading bytes that show whether a file is a picture.
inline constexpr size_t kSignatureLength = 12;
// The media type, if the bytes start like a picture format that models accept. Otherwise empty.
std::string_view picture_type(std::string_view start);

// "CODE: message", and the hint.
std::string error_text(const Error& error);
ToolResult error_result(const Error& error);
// The result's text blocks, with a placeholder line for each block of another kind.
std::string plain_text(const ToolResult& result);
// The result in the format of MCP's tools/call, with `preamble` first.
json::object tool_result_json(ToolResult result, const ResultPreamble& preamble);

}  // namespace carrel::tools

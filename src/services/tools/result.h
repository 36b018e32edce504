#pragma once

#include "services/tools/tool.h"

namespace carrel::tools {

inline constexpr size_t kLargestPicture = size_t{5} << 20U;
// So much of a file's start shows whether it is a picture.
inline constexpr size_t kSignatureLength = 12;
// Empty unless the bytes start as one of the formats that models can see.
std::string_view picture_type(std::string_view start);

// "CODE: message", and the hint.
std::string error_text(const Error& error);
ToolResult error_result(const Error& error);
// Its text blocks, and a line for each of another kind.
std::string plain_text(const ToolResult& result);
// As MCP gives it.
json::object tool_result_json(ToolResult result, const News& news);

}  // namespace carrel::tools

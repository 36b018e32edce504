#include "services/tools/result.h"

#include "lib/base/text.h"
#include "services/views/views.h"

namespace carrel::tools {
namespace {

json::object text_block(std::string_view text) {
  return {{"type", "text"}, {"text", to_utf8(text)}};
}

std::string unshown(std::string_view type, std::string_view media_type) {
  return concat("[", printable(type), media_type.empty() ? "" : ", ", printable(media_type), "]");
}

}  // namespace

std::string_view picture_type(std::string_view start) {
  if (start.starts_with("\x89PNG\r\n\x1A\n")) return "image/png";
  if (start.starts_with("\xFF\xD8\xFF")) return "image/jpeg";
  // This signature is plain text, but the width and height after it are not.
  if ((start.starts_with("GIF87a") || start.starts_with("GIF89a")) &&
      start.size() >= kSignatureLength && has_control_character(start.substr(7, 1)) &&
      has_control_character(start.substr(9, 1))) {
    return "image/gif";
  }
  if (start.starts_with("RIFF") && start.size() >= kSignatureLength &&
      start.substr(8, 4) == "WEBP") {
    return "image/webp";
  }
  return {};
}

std::string error_text(const Error& error) {
  return masked(concat(code_name(error.code), ": ", error.message,
                       error.hint.empty() ? "" : "\nhint: ", error.hint));
}

ToolResult error_result(const Error& error) {
  return {.text = error_text(error),
          .structured = json::parse(error_json(error)).as_object(),
          .is_error = true};
}

std::string plain_text(const ToolResult& result) {
  if (result.image) return unshown("image", result.image->media_type);
  if (!result.blocks) return result.text;
  std::vector<std::string> pieces;
  for (const json::value& block : *result.blocks) {
    const json::object* resource = object_at(block.if_object(), "resource");
    const json::string* text =
        string_at(resource != nullptr ? resource : block.if_object(), "text");
    pieces.push_back(text != nullptr ? std::string(*text)
                                     : unshown(text_at(block.if_object(), "type"),
                                               text_at(block.if_object(), "mimeType")));
  }
  return join(pieces, "\n");
}

json::object tool_result_json(ToolResult result, const ResultPreamble& preamble) {
  json::array content;
  json::array remarks;
  const auto add_remarks = [&](const std::vector<std::string>& sentences) {
    if (sentences.empty()) return;
    content.push_back(text_block("carrel: " + join(sentences, "\ncarrel: ")));
    for (const std::string& sentence : sentences) remarks.emplace_back(to_utf8(sentence));
  };
  for (const Notice& notice : preamble.notices)
    content.push_back(text_block("carrel: " + notice_line(notice)));
  add_remarks(preamble.remarks);
  if (result.blocks) {
    for (json::value& block : *result.blocks) content.push_back(std::move(block));
  } else if (result.image) {
    content.push_back(json::object{
        {"type", "image"}, {"data", result.image->base64}, {"mimeType", result.image->media_type}});
  } else if (!result.text.empty() || result.remarks.empty()) {
    content.push_back(text_block(result.text));
  }
  add_remarks(result.remarks);

  json::object shaped{{"content", std::move(content)}, {"isError", result.is_error}};
  if (result.structured && !result.is_foreign) {
    // Some clients show the model the structured content alone.
    if (!preamble.notices.empty()) (*result.structured)["notices"] = notices_json(preamble.notices);
    if (!remarks.empty()) (*result.structured)["remarks"] = std::move(remarks);
  }
  if (result.structured) shaped["structuredContent"] = std::move(*result.structured);
  if (!result.denials.listed.empty())
    shaped["_meta"].emplace_object()["carrel/denials"] = denials_json(result.denials);
  return shaped;
}

}  // namespace carrel::tools

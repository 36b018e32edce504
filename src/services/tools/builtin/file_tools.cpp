
#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "sandbox/file_calls.h"
#include "services/tools/result.h"
#include "services/tools/tool.h"

namespace carrel::tools {
namespace {

using Type = Parameter::Type;

constexpr uint64_t kDefaultLines = 2000;

constexpr Parameter kPath{"path", Type::string, true,
                          "A path in the sandbox. A relative one starts where bash stands."};

constexpr auto kReadParameters = std::to_array<Parameter>({
    kPath,
    {"offset", Type::integer, false, "The first line to return, counting from 1. Default 1."},
    {"limit", Type::integer, false, "The most lines to return. Default 2000.", 1},
});
constexpr auto kWriteParameters = std::to_array<Parameter>({
    kPath,
    {"content", Type::string, true, "The whole new content."},
});
constexpr auto kEditParameters = std::to_array<Parameter>({
    kPath,
    {"old_text", Type::string, true, "The exact text to replace. It must match once."},
    {"new_text", Type::string, true, "What to put in its place."},
    {"replace_all", Type::boolean, false, "Replace every match. Default false."},
});

Task<Result<SandboxFile>> locate(ToolCall* call) {
  std::string path = call->arguments.text("path");
  CARREL_CO_CHECK(check_path(path));
  CARREL_CO_TRY(auto sandbox, co_await call->sandbox());
  // Taken literally, this would make a folder named "~", which is dangerous to remove.
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, sandbox->origin().user.home);
  co_return SandboxFile{std::move(sandbox), resolve_against(call->tool_session->directory(), path),
                        &call->state->cancellation};
}

Result<ToolResult> picture_result(const std::string& path, const std::string& content) {
  if (content.size() > kLargestPicture) {
    return fail(
        Code::too_large,
        concat("the picture ", quote(path), " is over the limit of ", format_size(kLargestPicture)),
        "make a smaller copy with bash, and read that");
  }
  return ToolResult{.image =
                        ToolResult::Image{std::string(picture_type(content)), to_base64(content)}};
}

Result<ToolResult> text_result(const std::string& path, const LineWindow& window, uint64_t first) {
  if (window.text().contains('\0')) {
    return fail(Code::invalid_request, concat(quote(path), " is neither UTF-8 text nor a picture"),
                "look at it with bash: file, od -c, iconv");
  }
  ToolResult result{.text = window.text()};
  if (window.text().empty()) {
    result.remarks.push_back(window.lines_seen() == 0
                                 ? "the file is empty"
                                 : concat("the file has only ", window.lines_seen(), " lines"));
  }
  if (!is_utf8(window.text()))
    result.remarks.emplace_back("bytes that are not UTF-8 are shown as U+FFFD");
  if (window.cut_within_line()) {
    result.remarks.push_back(concat("line ", first, " is over ", format_size(kModelOutput),
                                    " and was cut; use bash for its end, and offset ",
                                    window.next_line(), " for any later lines"));
  } else if (window.has_more()) {
    result.remarks.push_back(concat("these are lines ", first, " to ", window.next_line() - 1,
                                    "; the file goes on at offset ", window.next_line()));
  }
  return result;
}

Task<Result<ToolResult>> read(ToolCall* call) {
  CARREL_CO_TRY(const SandboxFile file, co_await locate(call));
  const uint64_t first = std::max<uint64_t>(call->arguments.number("offset", 1), 1);
  LineWindow window(first, call->arguments.number("limit", kDefaultLines), kModelOutput);
  // Holds the first bytes of the file, or the whole file if it is a picture.
  std::string start;
  const auto take = [&](std::string_view bytes) {
    if (start.size() < kSignatureLength || !picture_type(start).empty()) start += bytes;
    if (!picture_type(start).empty()) return start.size() <= kLargestPicture;
    window.feed(bytes);
    return !window.has_more();
  };
  CARREL_CO_CHECK(co_await read_sandbox_file(file, take));
  if (!picture_type(start).empty()) co_return picture_result(file.path, start);
  co_return text_result(file.path, window, first);
}

Task<Result<ToolResult>> write(ToolCall* call) {
  CARREL_CO_TRY(const SandboxFile file, co_await locate(call));
  std::string content = call->arguments.text("content");
  const size_t size = content.size();
  CARREL_CO_CHECK(co_await write_sandbox_file(file, std::move(content)));
  co_return ToolResult{.text = concat("Wrote ", size, " bytes to ", file.path)};
}

Task<Result<ToolResult>> edit(ToolCall* call) {
  CARREL_CO_CHECK(check_old_text(call->arguments.text("old_text")));
  CARREL_CO_TRY(const SandboxFile file, co_await locate(call));
  Edit change{call->arguments.text("old_text"), call->arguments.text("new_text"),
              call->arguments.flag("replace_all")};
  CARREL_CO_TRY(const size_t count, co_await edit_sandbox_file(file, std::move(change)));
  co_return ToolResult{.text =
                           concat("Replaced ", count,
                                  count == 1 ? " occurrence in " : " occurrences in ", file.path)};
}

}  // namespace

Builtin read_file_tool() {
  return {
      .name = "read_file",
      .parameters = kReadParameters,
      .read_only = true,
      .describe =
          [](const SandboxFacts& facts) {
            return "Reads a file in the sandbox, not on the user's machine. Text comes back as it "
                   "is, up to 64 KiB a call; PNG, JPEG, GIF and WebP come back as images. " +
                   describe_lifetime(facts);
          },
      .run = read};
}

Builtin write_file_tool() {
  return {.name = "write_file",
          .parameters = kWriteParameters,
          .describe =
              [](const SandboxFacts& facts) {
                return "Writes a file in the sandbox, not on the user's machine. It makes missing "
                       "parent folders, and replaces a file that exists. " +
                       describe_lifetime(facts);
              },
          .run = write};
}

Builtin edit_file_tool() {
  return {
      .name = "edit_file",
      .parameters = kEditParameters,
      .describe =
          [](const SandboxFacts& facts) {
            return "Replaces exact text in a file in the sandbox, not on the user's machine. "
                   "Nothing changes unless old_text matches exactly once, or replace_all is set. " +
                   describe_lifetime(facts);
          },
      .run = edit};
}

}  // namespace carrel::tools

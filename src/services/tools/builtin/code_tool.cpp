#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/text/clipped_output.h"
#include "services/cells/cells.h"
#include "services/tools/result.h"

namespace carrel::tools {
namespace {

constexpr uint64_t kDefaultCellTimeoutMs = 120'000;
constexpr size_t kMostCellPictures = 8;

constexpr auto kCodeParameters = std::to_array<Parameter>({
    {"code", Parameter::Type::string, true, "The cell's code."},
    {"language", Parameter::Type::string, false,
     "Default: python. Each language has a kernel of its own."},
    {"timeout_ms", Parameter::Type::integer, false,
     "Milliseconds after which the cell is interrupted. Default 120000.", 1},
    {"restart", Parameter::Type::boolean, false,
     "Run it in a new kernel, without the earlier variables and imports."},
});

std::string describe_code(const SandboxFacts& facts) {
  return concat(
      "Runs a notebook cell in a Jupyter kernel in the sandbox, and returns what it printed, the "
      "value of its last "
      "expression, and its plots as pictures. Variables and imports carry over between calls, "
      "until the sandbox sleeps. "
      "It has the sandbox's files, and starts in ",
      printable(facts.directory),
      ". There is no standard input. In Python, install a package for it with `%pip install NAME`, "
      "which needs the registry to be allowed.");
}

// Gathers a cell's outputs for a model: its text in order, and its pictures.
class CellContent {
 public:
  Task<> take(json::object output) {
    const std::string type = text_at(&output, "type");
    if (type == "result") {
      take_result(object_at(&output, "data"));
    } else if (type == "exception") {
      const std::string summary = concat(text_at(&output, "name"), ": ", text_at(&output, "value"));
      const std::string traceback = text_at(&output, "traceback");
      add_line(traceback.contains(summary)
                   ? traceback
                   : concat(traceback, traceback.empty() ? "" : "\n", summary));
    } else {
      add(text_at(&output, "text"));
    }
    co_return;
  }

  ToolResult finish(cells::CellResult cell) {
    ToolResult result{.remarks = std::move(cell.remarks),
                      .is_error = cell.has_error,
                      .denials = std::move(cell.denials)};
    if (text_.truncated())
      result.remarks.push_back(
          concat("the output had ", text_.total(), " bytes, so only its head and tail are shown"));
    if (unshown_ > 0)
      result.remarks.push_back(concat(unshown_,
                                      " pictures are left out, since a result has at most ",
                                      kMostCellPictures, ", of up to 5 MiB in all"));
    if (text_.total() > 0 || pictures_.empty())
      pictures_.insert(pictures_.begin(),
                       json::object{{"type", "text"},
                                    {"text", text_.total() > 0 ? text_.text() : "(no output)"}});
    result.blocks = std::move(pictures_);
    return result;
  }

 private:
  void add(std::string_view text) {
    text_.append(text);
    if (!text.empty()) is_at_line_start_ = text.ends_with('\n');
  }
  void add_line(std::string_view text) { add(concat(is_at_line_start_ ? "" : "\n", text, "\n")); }

  void take_result(const json::object* data) {
    for (const char* type : {"image/png", "image/jpeg"}) {
      std::string encoded = text_at(data, type);
      std::erase(encoded, '\n');
      // A model's API refuses the whole request for one picture that is not what it claims to be.
      if (picture_type(from_base64(encoded).value_or("")) != type) continue;
      if (pictures_.size() == kMostCellPictures ||
          picture_bytes_ + encoded.size() > kLargestPicture) {
        ++unshown_;
        return;
      }
      picture_bytes_ += encoded.size();
      pictures_.push_back(json::object{{"type", "image"}, {"data", encoded}, {"mimeType", type}});
      return;
    }
    for (const char* type : {"text/markdown", "text/latex", "text/plain", "text/html"}) {
      const std::string text = text_at(data, type);
      // IPython's text for an object that has only a richer form says nothing.
      if (!text.empty() && !text.starts_with("<IPython.")) return add_line(text);
    }
    if (data->contains("application/json"))
      return add_line(json_text(data->at("application/json")));
    add_line("(a result that has no text)");
  }

  ClippedOutput text_{kModelOutput};
  json::array pictures_;
  size_t picture_bytes_ = 0;
  size_t unshown_ = 0;
  bool is_at_line_start_ = true;
};

Task<Result<ToolResult>> run_code(ToolCall* call) {
  cells::Cells& cells = call->tool_session->parts().cells;
  CARREL_CO_TRY(const auto sandbox, co_await call->sandbox());
  const Target& target = call->tool_session->target();
  const cells::Cell cell{
      .code = call->arguments.text("code"),
      .settings = {call->arguments.text("language"), target.directory, target.variables},
      .timeout_ms = call->arguments.number("timeout_ms", kDefaultCellTimeoutMs)};
  Cancellation* cancellation = &call->state->cancellation;
  if (call->arguments.flag("restart")) {
    const Result<> restarted =
        co_await cells.restart_context(sandbox, cell.settings.language, cancellation);
    if (!restarted && restarted.error().code != Code::not_found)
      co_return std::unexpected(restarted.error());
  }
  CellContent content;
  const cells::OutputSink sink = [&content](json::object output) {
    return content.take(std::move(output));
  };
  CARREL_CO_TRY(cells::CellResult ran, co_await cells.run(sandbox, cell, cancellation, sink));
  co_return content.finish(std::move(ran));
}

}  // namespace

Builtin run_code_tool() {
  return {.name = kCodeTool,
          .parameters = kCodeParameters,
          .serves_inside = true,
          .describe = describe_code,
          .run = run_code};
}

}  // namespace carrel::tools

// What E2B's code interpreter has as a server inside the sandbox, at port 49999.
#include "frontends/e2b/request.h"
#include "lib/base/text.h"
#include "lib/base/unicode_escapes.h"
#include "services/cells/cells.h"

namespace carrel::frontends::e2b {
namespace {

constexpr std::string_view kLinesType = "application/x-ndjson";
constexpr std::array kExecuteFields{Parameter{"code", Parameter::Type::string, true},
                                    Parameter{"context_id"}, Parameter{"language"},
                                    Parameter{"env_vars", Parameter::Type::string_map}};
constexpr std::array kCodeContextFields{Parameter{"language"}, Parameter{"cwd"}};

constexpr auto kResultKeys = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"text/plain", "text"},
    {"text/html", "html"},
    {"text/markdown", "markdown"},
    {"image/svg+xml", "svg"},
    {"image/png", "png"},
    {"image/jpeg", "jpeg"},
    {"application/pdf", "pdf"},
    {"text/latex", "latex"},
    {"application/json", "json"},
    {"application/javascript", "javascript"},
    {cells::kTableType, "data"},
    {cells::kChartType, "chart"},
});

json::object result_line(json::object output) {
  json::object line{{"type", "result"}, {"is_main_result", flag_at(&output, "main")}};
  json::object extra;
  for (auto& [type, value] : output.at("data").get_object()) {
    const auto* known = std::ranges::find(kResultKeys, std::string_view(type),
                                          [](const auto& each) { return each.first; });
    (known != kResultKeys.end() ? line[known->second] : extra[type]) = std::move(value);
  }
  // E2B gives a string without the quotes of its representation.
  const std::string text = text_at(&line, "text");
  if (text.size() > 1 && text.front() == text.back() &&
      (text.front() == '\'' || text.front() == '"'))
    line["text"] = text.substr(1, text.size() - 2);
  if (!extra.empty()) line["extra"] = std::move(extra);
  return line;
}

// The JavaScript SDK decodes each chunk by itself, and would garble a character that two of them
// share.
std::string ascii_line(const json::object& message) {
  return escaped_beyond_ascii(json_text(message)) + "\n";
}

Task<> send_line(Request* r, std::string line) {
  std::ignore = co_await r->exchange.response.send_piece(kLinesType, line, false);
}

std::string line_for(json::object output) {
  const std::string type = text_at(&output, "type");
  if (type == "result") return ascii_line(result_line(std::move(output)));
  if (type == "exception") output["type"] = "error";
  if (type != "exception") output["timestamp"] = unix_milliseconds() * 1'000'000;
  return ascii_line(output);
}

Task<Result<Arguments>> read_fields(Request* r, Parameters fields) {
  CARREL_CO_TRY(json::value body, co_await r->exchange.request.read_json());
  co_return Arguments::check("the body", fields, std::move(body));
}

Result<cells::ContextSettings> settings_for(const Request& r, const Arguments& body) {
  CARREL_TRY(Command command, sandbox_command(r, body.text("cwd")));
  return cells::ContextSettings{body.text("language"), std::move(command.directory),
                                std::move(command.variables), command.user};
}

Handled execute(Request* r) {
  CARREL_CO_TRY(const Arguments body, co_await read_fields(r, kExecuteFields));
  CARREL_CO_CHECK(co_await r->enter());
  cells::Cell cell{.code = body.text("code"),
                   .context = body.text("context_id"),
                   .variables = body.pairs("env_vars")};
  CARREL_CO_TRY(cell.settings, settings_for(*r, body));
  const cells::OutputSink sink = [r](json::object output) {
    return send_line(r, line_for(std::move(output)));
  };
  // The SDK's timeout for the request ends with the head, and its timeout for the cell begins.
  const std::function<Task<>()> send_head = [r] { return send_line(r, ""); };
  const auto ran = co_await r->services().cells.run(r->sandbox, cell, &r->exchange.cancellation,
                                                    sink, send_head);
  if (!ran && !r->exchange.response.is_answered()) co_return std::unexpected(ran.error());
  std::string last;
  if (!ran) {
    // A cut stream is how the SDK learns that its sandbox was killed.
    const Error error = r->exchange.interruption().value_or(ran.error());
    if (!r->sandboxes.find(r->id) || !r->sandbox->alive()) co_return std::unexpected(error);
    last = line_for({{"type", "exception"},
                     {"name", code_name(error.code)},
                     {"value", to_utf8(error.message + "; " + error.hint)},
                     {"traceback", ""}});
  } else {
    for (const std::string& remark : ran->remarks)
      last += line_for({{"type", "stderr"}, {"text", to_utf8(concat("carrel: ", remark, "\n"))}});
    if (ran->count > 0)
      last += ascii_line({{"type", "number_of_executions"}, {"execution_count", ran->count}});
  }
  last += ascii_line({{"type", "end_of_execution"}});
  co_return co_await r->exchange.response.send_piece(kLinesType, last, true);
}

Handled create_code_context(Request* r) {
  CARREL_CO_TRY(const Arguments body, co_await read_fields(r, kCodeContextFields));
  CARREL_CO_CHECK(co_await r->enter());
  CARREL_CO_TRY(const cells::ContextSettings settings, settings_for(*r, body));
  CARREL_CO_TRY(const auto made, co_await r->services().cells.create_context(
                                     r->sandbox, settings, &r->exchange.cancellation));
  co_return co_await r->exchange.response.reply(cells::context_json(made));
}

Handled list_code_contexts(Request* r) {
  CARREL_CO_CHECK(co_await r->enter());
  CARREL_CO_TRY(const cells::ContextSettings usual, settings_for(*r, {}));
  CARREL_CO_CHECK(cells::add_context(*r->sandbox, usual, true));
  json::array all;
  for (const auto& each : cells::list_contexts(*r->sandbox))
    all.push_back(cells::context_json(each));
  co_return co_await r->exchange.response.reply(all);
}

Handled restart_code_context(Request* r) {
  CARREL_CO_CHECK(co_await r->enter());
  CARREL_CO_CHECK(co_await r->services().cells.restart_context(
      r->sandbox, r->exchange.path.at("context"), &r->exchange.cancellation));
  co_return co_await r->exchange.response.reply_empty();
}

Handled remove_code_context(Request* r) {
  CARREL_CO_CHECK(co_await r->enter());
  CARREL_CO_CHECK(cells::remove_context(*r->sandbox, r->exchange.path.at("context")));
  co_return co_await r->exchange.response.reply_empty();
}

// The JavaScript SDK shows a failure's message only if its status is 404 or 502.
template <Handled (*handle)(Request*)>
Handled with_visible_errors(Request* r) {
  Result<> outcome = co_await handle(r);
  constexpr std::array kShown{Code::invalid_request, Code::conflict, Code::too_large,
                              Code::tool_unavailable};
  if (!outcome && std::ranges::count(kShown, outcome.error().code) > 0)
    outcome.error().code = Code::not_found;
  co_return outcome;
}

}  // namespace

std::vector<Route> code_routes() {
  const auto route = [](std::string_view method, std::string_view path, std::string_view operation,
                        Style style, Handled (*handle)(Request*)) {
    return Route{method, path, operation, style, {}, {}, handle};
  };
  // The SDKs send their access token only with a cell.
  return {route("POST", "/execute", "e2bRunCode", Style::plain, with_visible_errors<execute>),
          route("GET", "/contexts", "e2bListContexts", Style::open,
                with_visible_errors<list_code_contexts>),
          route("POST", "/contexts", "e2bCreateContext", Style::open,
                with_visible_errors<create_code_context>),
          route("DELETE", "/contexts/{context}", "e2bRemoveContext", Style::open,
                with_visible_errors<remove_code_context>),
          route("POST", "/contexts/{context}/restart", "e2bRestartContext", Style::open,
                with_visible_errors<restart_code_context>)};
}

}  // namespace carrel::frontends::e2b

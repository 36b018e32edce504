#include "services/tools/runners.h"

#include "lib/async/time_limit.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "services/tools/asking.h"
#include "services/tools/result.h"
#include "services/views/views.h"

namespace carrel::tools {
namespace {

constexpr std::string_view kMayHaveRun =
    "the call may have run, and was not repeated: check before you call it again";

// Collects the output of a program or a web server, and turns it into a picture, a structured
// result or plain text.
class Product {
 public:
  explicit Product(Frontend frontend)
      : limit_(serves_model(frontend) ? kModelOutput : kBufferedOutput), text_(limit_) {}

  void append(std::string_view bytes) {
    text_.append(bytes);
    if (start_.size() < kSignatureLength ||
        (!picture_type(start_).empty() && start_.size() <= kLargestPicture))
      start_ += bytes;
  }

  ToolResult result() const {
    ToolResult result{.is_foreign = true};
    if (const std::string_view type = picture_type(start_); !type.empty()) {
      result.is_error = start_.size() > kLargestPicture;
      if (result.is_error)
        result.remarks.push_back(
            concat("too_large: the tool ran, and its picture is over the limit of ",
                   format_size(kLargestPicture)));
      if (!result.is_error) result.image = {std::string(type), to_base64(start_)};
      return result;
    }
    result.text = text_.text();
    if (text_.truncated()) {
      // Truncation is an error for a script, which would mistake the part for the whole.
      result.is_error = limit_ != kModelOutput;
      result.remarks.push_back(
          concat("the result had ", text_.total(), " bytes, so only its head and tail are shown"));
    } else if (auto value = parse_json(result.text, "", {kWholeJson});
               value && value->is_object()) {
      result.structured = std::move(value->get_object());
    }
    return result;
  }

 private:
  size_t limit_;
  ClippedOutput text_;
  std::string start_;
};

Task<> send_arguments(std::shared_ptr<Channel> running, std::string text) {
  co_await running->write(wire::Stream::in, text);
  running->send(wire::Kind::eof, wire::Stream::in);
}

Task<> nothing_to_wait_for() { co_return; }

// JSON can hide a secret behind escapes, so a JSON body is also masked after parsing.
std::string masked_body(const std::string& body, std::span<const Mask> masks) {
  const Result<json::value> given = parse_json(body, "", {kWholeJson});
  if (!given) return masked_data(body, masks);
  json::value safe = *given;
  mask_strings(safe, masks);
  return masked_data(safe == *given ? body : json_text(safe), masks);
}

// An MCP client would reject the whole result because of one malformed block.
bool is_sound_block(const json::value& block) {
  const json::object* members = block.if_object();
  const std::string type = text_at(members, "type");
  const auto has = [&](std::string_view key) { return string_at(members, key) != nullptr; };
  if (type == "text") return has("text");
  if (type == "image" || type == "audio") return has("data") && has("mimeType");
  return type == "resource" ? object_at(members, "resource") != nullptr
                            : type == "resource_link" && has("uri");
}

Result<ToolResult> result_of_server(json::object given, std::span<const Mask> masks) {
  if (const std::string type = text_at(&given, "resultType"); !type.empty() && type != "complete")
    return fail(Code::tool_failed, concat("answered with a result of the type ", quote(type),
                                          ", which Carrel does not pass on"));
  ToolResult result{.is_foreign = true, .is_error = given["isError"] == true};
  json::value& content = given["content"];
  constexpr auto kLabels = std::to_array<std::string_view>({"type", "mimeType", "audience"});
  mask_strings(content, masks, kLabels);
  const bool is_sound = content.is_array()
                            ? std::ranges::all_of(content.get_array(), is_sound_block)
                            : content.is_null() && given.contains("structuredContent");
  if (!is_sound) return fail(Code::tool_failed, "answered with something that is no tool result");
  result.blocks = content.is_array() ? std::move(content.get_array()) : json::array();
  json::value& structured = given["structuredContent"];
  mask_strings(structured, masks);
  if (result.blocks->empty() && !structured.is_null())
    result.blocks->push_back(json::object{{"type", "text"}, {"text", json_text(structured)}});
  if (structured.is_object()) result.structured = std::move(structured.get_object());
  return result;
}

}  // namespace

Task<Result<ToolResult>> run_bundle_tool(ToolCall* call, Tool::Declared declared,
                                         json::value arguments) {
  const std::shared_ptr<SandboxHandle> sandbox = call->held;
  const Command command{.argv = command_in(*declared.bundle, declared.tool->command),
                        .variables = {concat(kBundleVariable, "=", declared.bundle->folder())},
                        .timeout_ms = static_cast<uint64_t>(declared.tool->timeout.count()),
                        .has_input = true};
  const auto running = call->state->cancellation.track(sandbox->execute(command, false));
  sandbox->loop().spawn(send_arguments(running, json_text(arguments) + "\n"));
  Product product(call->tool_session->frontend());
  ClippedOutput errors(kModelOutput);
  const auto on_output = [&](wire::Frame& frame) {
    call->state->output_bytes += frame.payload.size();
    frame.stream == wire::Stream::err ? errors.append(frame.payload)
                                      : product.append(frame.payload);
    return nothing_to_wait_for();
  };
  const Result<Exit> exit = co_await follow(running, on_output);
  running->close();
  CARREL_CO_CHECK(exit);

  ToolResult result = product.result();
  result.denials = exit->denials;
  if (exit_code(*exit) != 0) {
    result.is_error = true;
    result.structured.reset();
    result.remarks.push_back(concat("exit status ", exit_code(*exit)));
    if (errors.total() > 0)
      result.text += concat(result.text.empty() || result.text.ends_with('\n') ? "" : "\n",
                            "[stderr]\n", errors.text());
  }
  std::ranges::move(exit_remarks(*exit, command, sandbox->limits()),
                    std::back_inserter(result.remarks));
  co_return result;
}

Task<Result<ToolResult>> run_server_tool(ToolCall* call, Tool::Served served,
                                         json::value arguments) {
  const ToolServer& server = served.upstream->server();
  const Peer::OnProgress on_progress = [state = call->state](const json::object& report) {
    state->relay_progress(report);
  };
  call->state->is_with_server = true;
  bool is_unasked = false;
  const Peer::Extras extras{.on_progress = on_progress,
                            .elicit = questions_of(call, served.upstream, &is_unasked)};
  Result<json::object> answer = co_await served.upstream->call(served.tool, std::move(arguments),
                                                               extras, &call->state->cancellation);
  CARREL_CO_CHECK(call->state->cancellation.check());
  Result<ToolResult> result = answer
                                  ? result_of_server(std::move(*answer), served.upstream->masks())
                                  : std::unexpected(answer.error());
  const Denials denials =
      server.in_sandbox() ? call->held->enforcer().denial_tracker().take(served.upstream->channel())
                          : Denials();
  if (!result) {
    const Error& error = result.error();
    const std::vector<std::string> blocked = denials.remarks();
    co_return fail(
        error.code,
        concat(about_server(server, *call->who, error), blocked.empty() ? "" : "; ",
               join(blocked, "; ")),
        std::string(is_retryable(error.code) ? "nothing was run; try again" : kMayHaveRun));
  }
  result->denials = denials;
  result->remarks = denials.remarks();
  if (is_unasked)
    result->remarks.push_back(concat("the server ", quote(server.key),
                                     " had a question for the user, which could not be shown to "
                                     "this caller, and was told that it was cancelled"));
  if (served.upstream->take_state_loss())
    result->remarks.push_back(concat("the server ", quote(server.key),
                                     " was started anew before this call, so what it held in "
                                     "memory from earlier calls is gone"));
  co_return result;
}

Task<Result<ToolResult>> run_http_tool(ToolCall* call, const DeclaredTool* tool,
                                       json::value arguments) {
  const Gateway::Parts& parts = call->tool_session->parts();
  WebRequest request{"POST", tool->endpoint.url, {}, json_text(arguments)};
  const Result<net::Headers> headers =
      expand_headers(tool->endpoint, parts.secrets, "tools.http." + tool->name);
  if (!headers)
    co_return fail(Code::tool_unavailable, headers.error().message, headers.error().hint);
  request.headers = *headers;
  std::vector<Mask> masks;
  parts.secrets.add_masks(tool->endpoint.headers, masks);
  if (!tool->endpoint.headers.contains("content-type"))
    request.headers.emplace_back("content-type", "application/json");
  const TimeLimit limit(parts.loop, tool->timeout, &call->state->cancellation);
  const auto response = co_await parts.http_client.send(request, limit.get());
  if (!response && is_retryable(response.error().code))
    co_return fail(
        Code::tool_unavailable,
        concat("the tool's server is down or out of reach: ",
               limit.expired() ? "no connection was made in time" : response.error().message),
        "nothing was run; try again");
  Result<std::string> body = std::unexpected(response ? Error() : response.error());
  if (response) body = co_await (*response)->read_all(kLargestJson);
  CARREL_CO_CHECK(call->state->cancellation.check());
  if (!body && limit.expired())
    co_return fail(
        Code::timed_out,
        concat("the tool's server did not answer within ", format_duration(tool->timeout)),
        std::string(kMayHaveRun));
  if (!body)
    co_return fail(body.error().code == Code::too_large ? Code::too_large : Code::tool_failed,
                   "the tool's server gave no whole answer: " + body.error().message,
                   std::string(kMayHaveRun));

  Product product(call->tool_session->frontend());
  product.append(picture_type(*body).empty() ? masked_body(*body, masks) : *body);
  ToolResult result = product.result();
  if (const int status = (*response)->status(); status / 100 != 2) {
    result.is_error = true;
    result.structured.reset();
    result.remarks.push_back(concat("the tool's server answered with HTTP status ", status));
  }
  co_return result;
}

}  // namespace carrel::tools

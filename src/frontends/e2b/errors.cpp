#include "frontends/e2b/errors.h"
#include "frontends/e2b/connect.h"
#include "lib/base/masking.h"
#include "lib/base/text.h"

namespace carrel::frontends::e2b {
namespace {

std::string message_of(const Error& error) {
  // The SDKs recognise these two errors by the first words of the message.
  const std::string_view lead =
      error.code == Code::sandbox_lost  ? "The sandbox was not found running: "
      : error.code == Code::port_closed ? "The sandbox is running but port is not open: "
                                        : "";
  const std::string_view gap = error.hint.empty() ? "" : error.message.ends_with('.') ? " " : "; ";
  // Drop the part of the hint about conversations that outlast their sandboxes.
  const size_t kept =
      error.code == Code::sandbox_lost ? error.hint.find("; a conversation") : std::string::npos;
  return to_utf8(masked(concat(lead, error.message, gap, error.hint.substr(0, kept))));
}

int status_of(const Error& error) {
  if (is_out_of_space(error)) return 507;
  if (error.code == Code::at_capacity) return 429;
  // On a sandbox's routes, a 502 means that the sandbox is not running.
  if (error.code == Code::protocol_error) return 500;
  return http::http_status(error.code);
}

struct ConnectCode {
  std::string_view name;
  int status = 500;
};

ConnectCode connect_code(const Error& error) {
  switch (status_of(error)) {
    case 400:
    case 413:
      return {"invalid_argument", 400};
    case 401:
      return {"unauthenticated", 401};
    case 403:
      return {"permission_denied", 403};
    case 404:
      return {"not_found", 404};
    case 408:
    case 504:
      return {"deadline_exceeded", 504};
    case 409:
      return {"failed_precondition", 400};
    case 429:
      return {"resource_exhausted", 429};
    case 502:
    case 503:
      return {"unavailable", 503};
    default:
      return {"internal", 500};
  }
}

}  // namespace

json::object error_body(const Error& error) {
  return {{"code", status_of(error)},
          {"message", message_of(error)},
          {"error_code", code_name(error.code)}};
}

Task<Result<>> reply_with_status(http::Exchange* exchange, int status, const Error& error) {
  // Without this header the SDKs repeat any request that gets a 502, even if it has partly run.
  if (!is_retryable(error.code)) exchange->response.add_header("Should-Retry", "false");
  json::object body = error_body(error);
  body["code"] = status;
  return exchange->response.reply(body, status);
}

Task<Result<>> reply_with_error(http::Exchange* exchange, Style style, Error error) {
  const int status = status_of(error);
  const bool is_connect =
      style == Style::unary || style == Style::stream_out || style == Style::stream_in;
  if (!exchange->response.is_answered() && (!is_connect || status == 502))
    return reply_with_status(exchange, status, error);
  const ConnectCode code = connect_code(error);
  const json::object body{{"code", code.name}, {"message", message_of(error)}};
  if (style == Style::unary) return exchange->response.reply(body, code.status);
  return exchange->response.send_piece(
      kStreamType, envelope(concat(R"({"error":)", json_text(body), "}"), true), true);
}

}  // namespace carrel::frontends::e2b

#include "lib/base/result.h"

#include <array>
#include <cstring>

#include "lib/base/files.h"
#include "lib/base/masking.h"
#include "lib/base/text.h"

namespace carrel {

std::string_view code_name(Code code) {
  static constexpr auto kNames = std::to_array<std::string_view>({"invalid_request",
                                                                  "invalid_environment",
                                                                  "unknown_provider",
                                                                  "unenforceable",
                                                                  "forbidden",
                                                                  "not_found",
                                                                  "unknown_tool",
                                                                  "too_large",
                                                                  "environment_mismatch",
                                                                  "image_unavailable",
                                                                  "at_capacity",
                                                                  "provider_unavailable",
                                                                  "daemon_unavailable",
                                                                  "version_mismatch",
                                                                  "sandbox_lost",
                                                                  "io_error",
                                                                  "protocol_error",
                                                                  "unauthenticated",
                                                                  "not_granted",
                                                                  "conflict",
                                                                  "port_closed",
                                                                  "too_slow",
                                                                  "tool_unavailable",
                                                                  "tool_failed",
                                                                  "timed_out",
                                                                  "tool_undeliverable",
                                                                  "unknown_harness",
                                                                  "turn_in_progress",
                                                                  "tools_not_delivered",
                                                                  "harness_failed",
                                                                  "budget_exceeded",
                                                                  "model_refused",
                                                                  "model_error",
                                                                  "node_unavailable",
                                                                  "node_unavailable",
                                                                  "check_failed",
                                                                  "unapplied_changes",
                                                                  "build_failed",
                                                                  "setup_failed"});
  static_assert(kNames.size() == static_cast<size_t>(Code::last) + 1);
  return kNames.at(static_cast<size_t>(code));
}

std::optional<Code> parse_code(std::string_view name) {
  for (uint8_t number = 0; number <= std::to_underlying(Code::last); ++number) {
    if (code_name(static_cast<Code>(number)) == name) return static_cast<Code>(number);
  }
  return std::nullopt;
}

bool is_retryable(Code code) {
  return code == Code::turn_in_progress || code == Code::tools_not_delivered ||
         code == Code::harness_failed || code == Code::at_capacity ||
         code == Code::provider_unavailable || code == Code::daemon_unavailable ||
         code == Code::too_slow || code == Code::tool_unavailable ||
         code == Code::node_unavailable || code == Code::owned_elsewhere;
}

std::unexpected<Error> fail(Code code, std::string message, std::string hint) {
  return std::unexpected(Error{code, std::move(message), std::move(hint)});
}

constexpr const char* kFreeSomeSpace = "free some space and try again";

std::unexpected<Error> daemon_stopping() {
  return fail(Code::daemon_unavailable, "the daemon is stopping", "nothing was run; try again");
}

bool is_out_of_space(const Error& error) { return error.hint == kFreeSomeSpace; }

std::unexpected<Error> fail_errno(std::string_view action, std::string_view subject, int number) {
  std::string message = concat("cannot ", action);
  if (!subject.empty()) message += concat(" ", quote(subject));
  const char* reason = strerrordesc_np(number);
  message += concat(": ", reason != nullptr ? reason : "unknown error");
  switch (number) {
    case ENOENT:
    case ENOTDIR:
      return fail(Code::not_found, message, "check the path");
    case ENAMETOOLONG:
      return fail(Code::invalid_request, message,
                  "a name can have up to 255 bytes, and a path up to 4095");
    case ELOOP:
      return fail(Code::invalid_request, message, "check the symbolic links on the path");
    case EACCES:
    case EPERM:
    case EROFS:
      return fail(Code::forbidden, message, "check its owner and mode");
    case ENOSPC:
    case EDQUOT:
      return fail(Code::io_error, message, kFreeSomeSpace);
    case EOVERFLOW:
      return fail(Code::io_error, message,
                  "in a mount, only `user` can make files, and not the sandbox's root");
    case EMFILE:
      return fail(Code::at_capacity, message,
                  "try again, or raise the limit on open files (ulimit -n)");
    case ENFILE:
    case EAGAIN:
      return fail(Code::at_capacity, message, "try again when fewer processes are running");
    default:
      return fail(Code::io_error, message, "check what the message names, and try again");
  }
}

std::string error_lines(const Error& error) {
  std::string lines =
      concat("carrel: ", code_name(error.code), ": ", printable(error.message), "\n");
  if (!error.hint.empty()) lines += concat("carrel: hint: ", printable(error.hint), "\n");
  return lines;
}

std::string error_json(const Error& error) {
  return concat(R"({"error":{"code":")", code_name(error.code), R"(","message":)",
                json_string(masked(error.message)), R"(,"hint":)", json_string(masked(error.hint)),
                R"(,"retryable":)", is_retryable(error.code) ? "true" : "false", "}}");
}

int report_error(const Error& error, bool as_json, int status) {
  if (as_json) write_fully(STDOUT_FILENO, error_json(error) + "\n");
  write_fully(STDERR_FILENO, error_lines(error));
  return status;
}

}  // namespace carrel

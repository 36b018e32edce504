#pragma once

#include <cerrno>
#include <cstdint>
#include <expected>
#include <string>
#include <string_view>
#include <utility>

#include <optional>
#include "lib/base/fields.h"

namespace carrel {

// The numbers are on the wire: add new codes at the end.
enum class Code : uint8_t {
  invalid_request,
  invalid_environment,
  unknown_provider,
  unenforceable,
  forbidden,
  not_found,
  unknown_tool,
  too_large,
  environment_mismatch,
  image_unavailable,
  at_capacity,
  provider_unavailable,
  daemon_unavailable,
  version_mismatch,
  sandbox_lost,
  io_error,
  protocol_error,
  unauthenticated,
  not_granted,
  conflict,
  port_closed,
  too_slow,
  tool_unavailable,
  tool_failed,
  timed_out,
  tool_undeliverable,
  unknown_harness,
  turn_in_progress,
  tools_not_delivered,
  harness_failed,
  budget_exceeded,
  model_refused,
  model_error,
  node_unavailable,
  // Another node owns the conversation, and the frontend sends the request there. See owned_by().
  owned_elsewhere,
  check_failed,
  unapplied_changes,
  build_failed,
  setup_failed,
  last = setup_failed,
};

std::string_view code_name(Code code);
std::optional<Code> parse_code(std::string_view name);

// Whether the same request may succeed later. These codes also mean that nothing ran, except when a
// turn failed.
bool is_retryable(Code code);

// A failure: a code for programs, a message that says what went wrong, and a hint on what to do.
struct Error {
  Code code = Code::io_error;
  std::string message;
  std::string hint;
  CARREL_FIELDS(code, message, hint)
};

template <class T = void>
using Result = std::expected<T, Error>;

std::unexpected<Error> fail(Code code, std::string message, std::string hint = {});

// Returns "cannot ACTION 'SUBJECT': reason", with the code and hint that fit the errno value. The
// default argument reads errno before the message is built. Pass views as arguments, because
// building a string at the call could change errno.
std::unexpected<Error> fail_errno(std::string_view action, std::string_view subject = {},
                                  int number = errno);

// The error for a call that arrives after the daemon has begun to stop.
std::unexpected<Error> daemon_stopping();

// Whether fail_errno() made `error` for a full disk or quota, which has no Code of its own.
bool is_out_of_space(const Error& error);

// "carrel: CODE: message" and the hint, as lines for standard error.
std::string error_lines(const Error& error);

// The error as a JSON object. Written by hand because the CLI links no JSON library.
std::string error_json(const Error& error);

// A program's exit status for a bad command line.
inline constexpr int kBadUsage = 2;
// Writes the error to standard error, and with `as_json` to standard output too. Returns `status`.
int report_error(const Error& error, bool as_json, int status);

}  // namespace carrel

#define CARREL_JOIN_TOKENS(a, b) a##b
#define CARREL_JOIN(a, b) CARREL_JOIN_TOKENS(a, b)
#define CARREL_CHECK_WITH(leave, ...)                                \
  do {                                                               \
    auto checked = (__VA_ARGS__);                                    \
    if (!checked) leave std::unexpected(std::move(checked.error())); \
  } while (false)
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a keyword and a declaration.
#define CARREL_TRY_WITH(leave, held, declaration, ...)       \
  auto held = (__VA_ARGS__);                                 \
  if (!held) leave std::unexpected(std::move(held.error())); \
  declaration = std::move(*held)
// NOLINTEND(bugprone-macro-parentheses)

// CARREL_CHECK returns a Result's error from the enclosing function. CARREL_TRY does the same, and
// on success assigns the value to `declaration`. The CO_ forms are for coroutines.
#define CARREL_CHECK(...) CARREL_CHECK_WITH(return, __VA_ARGS__)
#define CARREL_CO_CHECK(...) CARREL_CHECK_WITH(co_return, __VA_ARGS__)
#define CARREL_TRY(declaration, ...) \
  CARREL_TRY_WITH(return, CARREL_JOIN(tried_, __LINE__), declaration, __VA_ARGS__)
#define CARREL_CO_TRY(declaration, ...) \
  CARREL_TRY_WITH(co_return, CARREL_JOIN(tried_, __LINE__), declaration, __VA_ARGS__)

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
  // See owned_by().
  owned_elsewhere,
  check_failed,
  last = check_failed,
};

std::string_view code_name(Code code);
std::optional<Code> parse_code(std::string_view name);

// True when the same request may succeed later. Unless it is a turn that failed, nothing ran.
bool is_retryable(Code code);

struct Error {
  Code code = Code::io_error;
  std::string message;
  std::string hint;
  CARREL_FIELDS(code, message, hint)
};

template <class T = void>
using Result = std::expected<T, Error>;

std::unexpected<Error> fail(Code code, std::string message, std::string hint = {});

// "cannot ACTION 'SUBJECT': reason", with the code and hint that fit the errno value. The default
// argument reads errno before the message is built; pass views, whose making cannot change it.
std::unexpected<Error> fail_errno(std::string_view action, std::string_view subject = {},
                                  int number = errno);

// For a call that came too late to be begun.
std::unexpected<Error> daemon_stopping();

// Whether fail_errno() made it for a full disk, which has no code of its own.
bool is_out_of_space(const Error& error);

// "carrel: CODE: message" and the hint, as lines for standard error.
std::string error_lines(const Error& error);

// The same for programs. Written by hand because the CLI links no JSON library.
std::string error_json(const Error& error);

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

// CHECK passes an error up; TRY also binds the value. The CO_ forms are for coroutines.
#define CARREL_CHECK(...) CARREL_CHECK_WITH(return, __VA_ARGS__)
#define CARREL_CO_CHECK(...) CARREL_CHECK_WITH(co_return, __VA_ARGS__)
#define CARREL_TRY(declaration, ...) \
  CARREL_TRY_WITH(return, CARREL_JOIN(tried_, __LINE__), declaration, __VA_ARGS__)
#define CARREL_CO_TRY(declaration, ...) \
  CARREL_TRY_WITH(co_return, CARREL_JOIN(tried_, __LINE__), declaration, __VA_ARGS__)

#pragma once

#include <variant>

#include "lib/base/result.h"
#include "protocol/codec.h"

namespace carrel::cli {

// Runs carrel-content and returns its standard output. The CLI links no JSON or cryptography
// library, so that program does such work for it.
Result<std::string> run_content_program(std::vector<std::string> arguments);

template <class Answer>
Result<Answer> ask_content_program(std::vector<std::string> arguments) {
  CARREL_TRY(const std::string said, run_content_program(std::move(arguments)));
  CARREL_TRY(auto answer, wire::decode<std::variant<Answer, Error>>(said));
  if (auto* error = std::get_if<Error>(&answer)) return std::unexpected(std::move(*error));
  return std::get<0>(std::move(answer));
}

}  // namespace carrel::cli

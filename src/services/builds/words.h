#pragma once

#include "model/environment/environment.h"

// The quotes, escapes and variables in a Dockerfile's instructions.
namespace carrel::builds {

// Splits at spaces that are neither quoted nor escaped. The words keep their quotes.
std::vector<std::string> split_words(std::string_view text, char escape);

enum class Quotes : uint8_t { removed, kept };
// Replaces $NAME and ${NAME}, with the modifiers - + ? # % and /.
Result<std::string> expand(std::string_view word, const Variables& variables, char escape,
                           Quotes quotes = Quotes::removed);
// The same with the quotes kept, for a caller who may not hold up the daemon: it refuses # % and /.
Result<std::string> expand_cheaply(std::string_view word, const Variables& variables);

std::unexpected<Error> malformed(std::string message, std::string hint);

}  // namespace carrel::builds

#pragma once

#include "model/environment/environment.h"

// A Dockerfile's structure. No variable in it is expanded yet. The parser is Carrel's own, because
// the maintained ones are Go programs that need namespaces or a daemon.
namespace carrel::builds {

struct HereDocument {
  std::string name;
  std::string content;
  // False if its name was quoted.
  bool expands = true;
};

struct Instruction {
  size_t line = 0;
  // In lower case.
  std::string name;
  std::vector<NamedText> flags;
  // What follows the flags, with continued lines joined.
  std::string text;
  // Set if that text is a JSON array of strings.
  std::optional<std::vector<std::string>> list;
  std::vector<HereDocument> documents;
  // As it was written, and then the lines of its here-documents.
  std::string source;
  std::string document_lines;

  // The value of the last flag of that name.
  std::optional<std::string> flag(std::string_view flag_name) const;
};

struct Stage {
  Instruction from;
  std::string base;
  // In lower case. Empty if it has none.
  std::string name;
  std::vector<Instruction> steps;
};

struct Dockerfile {
  char escape = '\\';
  // The ARG instructions before the first FROM.
  std::vector<Instruction> arguments;
  std::vector<Stage> stages;
};

// `file` names it in errors.
Result<Dockerfile> parse_dockerfile(std::string_view file, std::string_view text);
// Parses what an image has stored for ONBUILD.
Result<Instruction> parse_trigger(std::string_view text);

// Puts the file and the line before an error's message.
std::unexpected<Error> at_instruction(std::string_view file, const Instruction& instruction,
                                      Error error);

}  // namespace carrel::builds

#pragma once

#include <vector>

#include "lib/base/parameter.h"
#include "model/environment/environment.h"

// The operations that take a few texts and give one JSON value. Each row makes a route, its entry
// in the OpenAPI document, and a command with its help and manual page. Its handler is in
// frontends/operations. Whatever streams, uploads or reads the caller's files is written for each
// frontend instead.
namespace carrel::operations {

// What an HTTP caller must have. A path's {id} must also name a conversation that the caller can
// see. The services check authority again, for every frontend.
enum class Needs : uint8_t { nothing, token, shell, admin };

// The part of `carrel help` that lists a command.
enum class Section : uint8_t { turn, review, conversation, boundary, content, tool, daemon };

// A name in braces, such as "{id}", is a part of the path. Any other is a field or a query
// parameter. A list is one text for each item, and a flag is a text only if it is set.
using Texts = std::vector<NamedText>;
std::optional<std::string> text_named(const Texts& texts, std::string_view name);

inline constexpr Parameter kGiveUpChanges{
    "force", Parameter::Type::boolean, false,
    "Go ahead even if a review mount has changes that are not applied."};

struct Command {
  // One word, or two for a member of a group. Empty if the operation has no command of this form.
  std::string_view name;
  std::string_view summary;
  // As help shows the operands. One in square brackets may be left out, and "..." repeats the last.
  std::string_view usage;
  // The name of the text that each operand gives, with spaces between.
  std::string_view operands;
  // The texts that are given as --NAME, with spaces between. Each must be a row of the CLI's
  // flags.cpp.
  std::string_view options;
  // Finds bad usage before the daemon is called.
  Result<> (*check)(const Texts&) = nullptr;
  std::string_view details;
};

struct Operation {
  std::string_view id;
  std::string_view method;
  // {name} is one segment, and {name...} all the rest.
  std::string_view path;
  std::string_view summary;
  Needs needs = Needs::token;
  // The operation deletes the conversation's files, so it need not wait for a node that has them.
  bool gives_up_files = false;
  // Every parameter in `query` and `fields` must be a string, a list of them or a flag.
  Parameters query;
  Parameters fields;
  int status = 200;
  // A schema of frontends/http/schemas.cpp, or the media type of the answer's text.
  std::string_view gives;
  // If the value is a list, HTTP gives it under this name.
  std::string_view list;
  // The members by which HTTP sorts and pages that list. Empty for a list that has no pages.
  std::string_view order;
  Command command;
};

Result<std::chrono::milliseconds> parse_idle_time(std::string_view text);

std::span<const Operation> operations_in(Section section);
std::vector<const Operation*> all_operations();

}  // namespace carrel::operations

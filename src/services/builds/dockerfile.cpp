#include "services/builds/dockerfile.h"

#include <ranges>

#include "lib/base/text.h"
#include "lib/json/json.h"
#include "model/environment/build_request.h"
#include "model/text/excerpt.h"
#include "services/builds/words.h"

namespace carrel::builds {
namespace {

struct Grammar {
  std::string_view name;
  // Separated by spaces.
  std::string_view flags;
};

constexpr auto kGrammars = std::to_array<Grammar>({
    {"add", "chown chmod link checksum unpack"},
    {"arg"},
    {"cmd"},
    {"copy", "from chown chmod link"},
    {"entrypoint"},
    {"env"},
    {"expose"},
    {"from", "platform"},
    {"healthcheck", "interval timeout start-period start-interval retries"},
    {"label"},
    {"maintainer"},
    {"onbuild"},
    {"run", "mount network"},
    {"shell"},
    {"stopsignal"},
    {"user"},
    {"volume"},
    {"workdir"},
});

std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find_first_of(" \t"));
  text = trim(text.substr(word.size()));
  return word;
}

Result<const Grammar*> grammar_of(const std::string& name) {
  const auto* found = std::ranges::find(kGrammars, name, &Grammar::name);
  if (found != kGrammars.end()) return found;
  std::vector<std::string_view> names;
  std::ranges::transform(kGrammars, std::back_inserter(names), &Grammar::name);
  return malformed(concat("there is no instruction ", quote(name)),
                   concat(suggestion(name, names),
                          "if it continues the line before, end that with a backslash"));
}

std::optional<std::vector<std::string>> as_list(std::string_view text) {
  const json::value value =
      text.starts_with('[') ? parse_json(text, "").value_or(json::value()) : json::value();
  if (!value.is_array() || !std::ranges::all_of(value.get_array(), &json::value::is_string))
    return std::nullopt;
  std::vector<std::string> list;
  for (const json::value& each : value.get_array()) list.emplace_back(each.get_string());
  return list;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  char escape() const { return escape_; }

  // They count only before any other line.
  Result<> read_directives() {
    for (std::string_view ahead = rest_; ahead.starts_with('#') && ahead.contains('\n');) {
      const std::string_view line = ahead.substr(1, ahead.find('\n') - 1);
      ahead.remove_prefix(line.size() + 2);
      if (!line.contains('=')) break;
      if (lower_case(trim(line.substr(0, line.find('=')))) != "escape") continue;
      const std::string_view value = trim(line.substr(line.find('=') + 1));
      if (value != "\\" && value != "`")
        return malformed("the escape character must be \\ or `", "correct the directive");
      escape_ = value.front();
    }
    return {};
  }

  // Returns false at the end. After an error, `instruction` still has its line.
  Result<bool> read(Instruction& instruction) {
    for (bool continues = true; continues && !rest_.empty();) {
      std::string_view line = take_line();
      if (trim(line).empty() || trim(line).starts_with('#')) continue;
      if (instruction.line == 0) instruction.line = line_;
      line = line.substr(0, line.find_last_not_of(" \t") + 1);
      continues = line.ends_with(escape_);
      instruction.source += line.substr(0, line.size() - (continues ? 1 : 0));
    }
    instruction.source = trim(instruction.source);
    if (instruction.source.empty()) return false;
    CARREL_CHECK(read_parts(instruction));
    std::string_view text = instruction.text;
    const std::string name =
        instruction.name == "onbuild" ? lower_case(take_word(text)) : instruction.name;
    if (!instruction.list && (name == "run" || name == "copy" || name == "add")) {
      for (const std::string& word : split_words(text, '\\'))
        CARREL_CHECK(read_document(word, instruction));
    }
    return true;
  }

 private:
  std::string_view take_line() {
    std::string_view line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    ++line_;
    if (line.ends_with('\r')) line.remove_suffix(1);
    return line;
  }

  Result<> read_parts(Instruction& instruction) const {
    std::string_view text = instruction.source;
    instruction.name = lower_case(take_word(text));
    CARREL_TRY(const Grammar* grammar, grammar_of(instruction.name));
    for (const std::string& word : split_words(text, escape_)) {
      if (!word.starts_with("--") || grammar->flags.empty()) break;
      text = trim(text.substr(word.size()));
      const size_t equals = std::min(word.find('='), word.size());
      instruction.flags.push_back(
          {word.substr(2, equals - 2), word.substr(std::min(equals + 1, word.size()))});
      if (std::ranges::count(split(grammar->flags, ' '), instruction.flags.back().name) == 0)
        return malformed(
            concat("Carrel does not have the flag ", quote(word.substr(0, equals)), " here"),
            concat("it takes --", join(split(grammar->flags, ' '), ", --")));
    }
    instruction.text = text;
    instruction.list = as_list(text);
    if (text.empty() && instruction.name != "cmd" && instruction.name != "entrypoint")
      return malformed("the instruction has no argument", "give it one, or remove the line");
    return {};
  }

  Result<> read_document(std::string_view word, Instruction& instruction) {
    word.remove_prefix(std::min(word.find_first_not_of("0123456789"), word.size()));
    if (!word.starts_with("<<") || word.find('<', 2) != std::string_view::npos) return {};
    const bool strips_tabs = word.starts_with("<<-");
    HereDocument document{.name = std::string(word.substr(strips_tabs ? 3 : 2))};
    document.expands = std::erase_if(document.name, [](char letter) {
                         return letter == '"' || letter == '\'';
                       }) == 0;
    if (document.name.empty()) return {};
    while (!rest_.empty()) {
      std::string_view line = take_line();
      instruction.document_lines += concat("\n", line);
      if (strips_tabs) line.remove_prefix(std::min(line.find_first_not_of('\t'), line.size()));
      if (line == document.name) {
        instruction.documents.push_back(std::move(document));
        return {};
      }
      document.content += concat(line, "\n");
    }
    return malformed(concat("the here-document ", quote(document.name), " has no end"),
                     "end it with a line that has only that word");
  }

  std::string_view rest_;
  size_t line_ = 0;
  char escape_ = '\\';
};

Result<> begin_stage(const Instruction& from, Dockerfile& dockerfile) {
  const std::vector<std::string> words = split_words(from.text, dockerfile.escape);
  if (words.size() != 1 && (words.size() != 3 || lower_case(words[1]) != "as"))
    return malformed("it must name one image", "write FROM IMAGE, or FROM IMAGE AS NAME");
  const std::string name = words.size() == 3 ? lower_case(words[2]) : "";
  if (!name.empty() && std::ranges::count(dockerfile.stages, name, &Stage::name) > 0)
    return malformed(concat("there is a stage ", quote(name), " already"),
                     "give this one another name");
  constexpr size_t kMostStages = 500;
  if (dockerfile.stages.size() == kMostStages)
    return malformed("there are over 500 stages", "split the Dockerfile");
  dockerfile.stages.push_back({from, words[0], name});
  return {};
}

Result<> place_instruction(const Instruction& instruction, Dockerfile& dockerfile) {
  if (instruction.name == "from") return begin_stage(instruction, dockerfile);
  if (dockerfile.stages.empty() && instruction.name != "arg")
    return malformed("only ARG may come before the first FROM",
                     "begin with a line such as FROM debian:12");
  if (instruction.name == "onbuild")
    CARREL_CHECK(parse_trigger(instruction.text + instruction.document_lines));
  (dockerfile.stages.empty() ? dockerfile.arguments : dockerfile.stages.back().steps)
      .push_back(instruction);
  return {};
}

}  // namespace

std::optional<std::string> Instruction::flag(std::string_view flag_name) const {
  for (const NamedText& each : flags | std::views::reverse) {
    if (each.name == flag_name) return each.value;
  }
  return std::nullopt;
}

std::unexpected<Error> at_instruction(std::string_view file, const Instruction& instruction,
                                      Error error) {
  error.message = concat(printable(file), ":", instruction.line, ": ",
                         printable(excerpt(instruction.source, 100)), ": ", error.message);
  return std::unexpected(std::move(error));
}

Result<Dockerfile> parse_dockerfile(std::string_view file, std::string_view text) {
  if (text.size() > kLargestDockerfile)
    return fail(Code::too_large, concat(quote(file), " is over the limit of 1 MiB"),
                "move its data to files");
  if (text.contains('\0'))
    return malformed(concat(quote(file), " is not UTF-8 text; it may be UTF-16"),
                     "save it as UTF-8");
  if (trim(text).contains('\r') && !text.contains('\n'))
    return malformed(concat(quote(file), " ends its lines with a carriage return alone"),
                     "save it with LF or CRLF line endings");
  text = without_byte_order_mark(text);
  Parser parser(text);
  if (const Result<> read = parser.read_directives(); !read)
    return at_instruction(file, {.line = 1, .source = "# escape"}, read.error());
  Dockerfile dockerfile{.escape = parser.escape()};
  for (;;) {
    Instruction instruction;
    const Result<bool> has_more = parser.read(instruction);
    if (has_more && !*has_more) break;
    const Result<> placed =
        has_more ? place_instruction(instruction, dockerfile) : std::unexpected(has_more.error());
    if (!placed) return at_instruction(file, instruction, placed.error());
  }
  if (dockerfile.stages.empty())
    return malformed(concat(quote(file), " has no FROM"),
                     "begin with a line such as FROM debian:12");
  return dockerfile;
}

Result<Instruction> parse_trigger(std::string_view text) {
  Instruction trigger;
  CARREL_TRY(const bool is_there, Parser(text).read(trigger));
  if (!is_there || trigger.name == "from" || trigger.name == "onbuild")
    return malformed("ONBUILD needs an instruction other than FROM and ONBUILD", "correct it");
  return trigger;
}

}  // namespace carrel::builds

#pragma once

#include "lib/json/json.h"
#include "services/builds/dockerfile.h"

namespace carrel::builds {

// What a stage's instructions have made of its image so far.
class StageState {
 public:
  // `given` are the caller's arguments, and `global` those that were declared before the first
  // FROM.
  StageState(char escape, Variables given, Variables global)
      : escape_(escape), given_(std::move(given)), global_(std::move(global)) {}

  // Starts from an image's layers and settings, and the arguments of the stage that made it.
  // Returns its ONBUILD instructions.
  std::vector<std::string> inherit(const Image& base, Variables arguments);
  // Follows any instruction but FROM, RUN, COPY and ADD.
  Result<> apply(const Instruction& instruction);

  Result<std::string> expand(std::string_view word) const;
  Result<std::string> expand(const HereDocument& document) const;
  // The words of an instruction that has a JSON form too.
  Result<std::vector<std::string>> words_of(const Instruction& instruction) const;
  // Makes a path absolute. A final slash stays.
  std::string place_of(std::string_view path) const;

  const Variables& arguments() const { return arguments_; }
  // What ENV and ARG have set.
  Variables variables() const;
  std::vector<std::string> shell() const;
  const std::string& user() const { return user_; }

  // The layers so far, with the settings that were made for them.
  Result<Image> image() const;

  // Its digest stands for the layers alone, and its settings have only their accounts.
  Image files{.digest = "scratch", .on_host = false, .settings = ImageSettings()};

 private:
  Result<std::vector<NamedText>> pairs_of(const Instruction& instruction) const;
  json::object& table(std::string_view key);
  json::array command_of(const Instruction& instruction) const;
  Result<> declare_arguments(const Instruction& instruction);
  Result<> set_variables(const Instruction& instruction);
  Result<> set_health_check(const Instruction& instruction);
  Result<> add_to_table(const Instruction& instruction);

  char escape_;
  Variables given_;
  Variables global_;
  Variables arguments_;
  std::vector<NamedText> environment_;
  std::string user_;
  std::string directory_;
  json::object configuration_;
  bool has_own_command_ = false;
};

}  // namespace carrel::builds

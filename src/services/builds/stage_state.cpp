#include "services/builds/stage_state.h"

#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/environment/command.h"
#include "protocol/codec.h"
#include "services/builds/words.h"

namespace carrel::builds {
namespace {

constexpr auto kProxyVariables = std::to_array<std::string_view>(
    {"http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"});

}  // namespace

std::vector<std::string> StageState::inherit(const Image& base, Variables arguments) {
  arguments_ = std::move(arguments);
  // Docker takes these without an ARG, so Dockerfiles do not declare them.
  for (const auto& [name, value] : given_) {
    if (std::ranges::count(kProxyVariables, lower_case(name)) > 0) arguments_.emplace(name, value);
  }
  const ImageSettings settings = base.settings.value_or(ImageSettings());
  files.layers = base.layers;
  // The base's own accounts are read again by the first step, without Carrel's `user`.
  if (settings.has_top_layer) files.layers.pop_back();
  files.digest = digest_of("layers " + join(files.layers, " "));
  files.size = base.size;
  for (const std::string& each : base.variables)
    environment_.push_back({each.substr(0, each.find('=')), each.substr(each.find('=') + 1)});
  if (std::ranges::count(environment_, "PATH", &NamedText::name) == 0)
    environment_.push_back({"PATH", std::string(kSystemPath)});
  user_ = settings.user;
  directory_ = settings.directory;
  const json::value stored = parse_json(settings.configuration, "").value_or(json::value());
  if (stored.is_object()) configuration_ = stored.get_object();
  std::vector<std::string> triggers = texts_at(&configuration_, "OnBuild");
  configuration_.erase("OnBuild");
  return triggers;
}

Variables StageState::variables() const {
  Variables all = arguments_;
  for (const NamedText& each : environment_) all[each.name] = each.value;
  return all;
}

Result<std::string> StageState::expand(std::string_view word) const {
  return builds::expand(word, word.contains('$') ? variables() : Variables(), escape_);
}

Result<std::string> StageState::expand(const HereDocument& document) const {
  return document.expands ? builds::expand(document.content, variables(), '\\', Quotes::kept)
                          : document.content;
}

Result<std::vector<std::string>> StageState::words_of(const Instruction& instruction) const {
  std::vector<std::string> words =
      instruction.list.value_or(split_words(instruction.text, escape_));
  for (std::string& word : words) {
    CARREL_TRY(word, expand(word));
  }
  return words;
}

std::string StageState::place_of(std::string_view path) const {
  const std::string place =
      plain_path(resolve_against(directory_.empty() ? "/" : directory_, path));
  return concat(place, place != "/" && (path.ends_with('/') || name_of(path) == ".") ? "/" : "");
}

std::vector<std::string> StageState::shell() const {
  std::vector<std::string> words = texts_at(&configuration_, "Shell");
  return words.empty() ? std::vector<std::string>{"/bin/sh", "-c"} : words;
}

Result<std::vector<NamedText>> StageState::pairs_of(const Instruction& instruction) const {
  std::vector<std::string> words = split_words(instruction.text, escape_);
  // In the older form, the value is all that follows the name.
  if (words.size() > 1 && !words[0].contains('='))
    words = {concat(words[0], "=", trim(instruction.text.substr(words[0].size())))};
  std::vector<NamedText> pairs;
  for (const std::string_view word : words) {
    const size_t equals = word.find('=');
    if (equals == 0 || equals == std::string_view::npos)
      return malformed(concat(quote(word), " is not NAME=VALUE"),
                       "put quotes around a value that has spaces");
    CARREL_TRY(std::string name, expand(word.substr(0, equals)));
    CARREL_TRY(std::string value, expand(word.substr(equals + 1)));
    pairs.push_back({std::move(name), std::move(value)});
  }
  return pairs;
}

Result<> StageState::declare_arguments(const Instruction& instruction) {
  for (const std::string& word : split_words(instruction.text, escape_)) {
    const std::string name = word.substr(0, word.find('='));
    if (given_.contains(name)) {
      arguments_[name] = given_.at(name);
    } else if (name.size() < word.size()) {
      CARREL_TRY(std::string value, expand(word.substr(name.size() + 1)));
      arguments_[name] = std::move(value);
    } else if (global_.contains(name)) {
      arguments_[name] = global_.at(name);
    }
    if (arguments_.contains(name)) CARREL_CHECK(check_variable(name, arguments_.at(name)));
  }
  return {};
}

Result<> StageState::set_variables(const Instruction& instruction) {
  CARREL_TRY(const std::vector<NamedText> pairs, pairs_of(instruction));
  for (const NamedText& each : pairs) {
    CARREL_CHECK(check_variable(each.name, each.value));
    const auto old = std::ranges::find(environment_, each.name, &NamedText::name);
    (old != environment_.end() ? *old : environment_.emplace_back()) = each;
  }
  if (wire::encode(environment_).size() <= kLargestImageVariables) return {};
  return fail(Code::too_large, "the image's variables are over the limit of 128 KiB",
              "shorten them");
}

json::object& StageState::table(std::string_view key) {
  json::value& value = configuration_[key];
  return value.is_object() ? value.get_object() : value.emplace_object();
}

json::array StageState::command_of(const Instruction& instruction) const {
  if (instruction.list || instruction.text.empty())
    return array_of(instruction.list.value_or(std::vector<std::string>()));
  json::array words = array_of(shell());
  words.emplace_back(to_utf8(instruction.text));
  return words;
}

Result<> StageState::set_health_check(const Instruction& instruction) {
  json::object check;
  if (lower_case(instruction.text) == "none") {
    check["Test"] = array_of({"NONE"});
  } else {
    CARREL_TRY(const Instruction test, parse_trigger(instruction.text));
    if (test.name != "cmd")
      return malformed("it has no CMD", "write HEALTHCHECK CMD COMMAND, or HEALTHCHECK NONE");
    std::vector<std::string> words = test.list.value_or(std::vector{test.text});
    words.insert(words.begin(), test.list ? "CMD" : "CMD-SHELL");
    check["Test"] = array_of(words);
  }
  for (const auto& [flag, key] : {std::pair("interval", "Interval"),
                                  {"timeout", "Timeout"},
                                  {"start-period", "StartPeriod"},
                                  {"start-interval", "StartInterval"}}) {
    const std::string given = instruction.flag(flag).value_or("0s");
    if (given == "0s") continue;
    CARREL_TRY(const std::chrono::milliseconds time, parse_duration(given));
    check[key] =
        std::chrono::nanoseconds(std::min<std::chrono::milliseconds>(time, std::chrono::years(1)))
            .count();
  }
  if (const auto retries = parse_unsigned(instruction.flag("retries").value_or("")))
    check["Retries"] = *retries;
  configuration_["Healthcheck"] = std::move(check);
  return {};
}

Result<> StageState::add_to_table(const Instruction& instruction) {
  if (instruction.name == "label") {
    CARREL_TRY(const std::vector<NamedText> pairs, pairs_of(instruction));
    for (const NamedText& each : pairs) table("Labels")[to_utf8(each.name)] = to_utf8(each.value);
    return {};
  }
  CARREL_TRY(const std::vector<std::string> words, words_of(instruction));
  for (const std::string& word : words) {
    if (instruction.name == "volume") {
      table("Volumes")[to_utf8(word)].emplace_object();
      continue;
    }
    for (const std::string_view port : split(word, ' '))
      table("ExposedPorts")[to_utf8(concat(lower_case(port), port.contains('/') ? "" : "/tcp"))]
          .emplace_object();
  }
  return {};
}

Result<> StageState::apply(const Instruction& instruction) {
  const std::string& name = instruction.name;
  if (name == "arg") return declare_arguments(instruction);
  if (name == "env") return set_variables(instruction);
  if (name == "healthcheck") return set_health_check(instruction);
  if (name == "label" || name == "volume" || name == "expose") return add_to_table(instruction);
  if (name == "user") {
    CARREL_TRY(user_, expand(instruction.text));
  } else if (name == "workdir") {
    CARREL_TRY(const std::string path, expand(instruction.text));
    CARREL_CHECK(check_path(path));
    directory_ = plain_path(place_of(path));
  } else if (name == "stopsignal") {
    CARREL_TRY(const std::string signal, expand(instruction.text));
    configuration_["StopSignal"] = to_utf8(signal);
  } else if (name == "cmd") {
    configuration_["Cmd"] = command_of(instruction);
    has_own_command_ = true;
  } else if (name == "entrypoint") {
    configuration_["Entrypoint"] = command_of(instruction);
    if (!has_own_command_) configuration_.erase("Cmd");
  } else if (name == "shell") {
    if (!instruction.list || instruction.list->empty())
      return malformed("it must be a JSON array", R"(for example: SHELL ["/bin/bash", "-c"])");
    configuration_["Shell"] = array_of(*instruction.list);
  } else if (name == "onbuild") {
    std::vector<std::string> triggers = texts_at(&configuration_, "OnBuild");
    triggers.push_back(instruction.text + instruction.document_lines);
    configuration_["OnBuild"] = array_of(triggers);
  }
  return {};
}

Result<Image> StageState::image() const {
  Image image = files;
  image.settings = {user_, directory_, json_text(configuration_)};
  if (image.settings->configuration.size() + user_.size() > kLargestImageConfiguration)
    return fail(Code::too_large,
                "the image's labels and other settings are over the limit of 32 KiB",
                "shorten them");
  for (const NamedText& each : environment_)
    image.variables.push_back(concat(each.name, "=", each.value));
  image.size = 0;
  image.digest = digest_of(wire::encode(image));
  image.size = files.size;
  return image;
}

}  // namespace carrel::builds

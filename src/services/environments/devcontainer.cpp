#include "services/environments/devcontainer.h"

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/json/json.h"
#include "model/environment/sandbox_paths.h"
#include "model/plan/machine.h"

namespace carrel {
namespace {

// Each list is separated by spaces.
constexpr std::string_view kOpensHost =
    "mounts workspaceMount runArgs privileged capAdd securityOpt initializeCommand";
constexpr std::string_view kUnsupported = "features dockerComposeFile service runServices secrets";
// These concern an editor, or ask for what holds here anyway.
constexpr std::string_view kWithoutEffect =
    "$schema name customizations extensions settings portsAttributes otherPortsAttributes "
    "hostRequirements init overrideCommand "
    "overrideFeatureInstallOrder shutdownAction updateRemoteUserUID userEnvProbe waitFor";
constexpr std::string_view kTaken =
    "image build dockerFile context remoteUser containerUser containerEnv remoteEnv "
    "workspaceFolder forwardPorts appPort "
    "onCreateCommand updateContentCommand postCreateCommand postStartCommand postAttachCommand";

bool is_listed(std::string_view list, std::string_view key) {
  return std::ranges::count(split(list, ' '), key) > 0;
}

std::unexpected<Error> refused(std::string_view key, std::string_view problem, std::string hint) {
  return fail(Code::invalid_environment, concat(quote(key), " ", problem), std::move(hint));
}

bool asks_for_nothing(const json::value& value) {
  return value.is_null() || value == false || (value.is_array() && value.get_array().empty()) ||
         (value.is_object() && value.get_object().empty());
}

Result<> check_keys(const json::object& file) {
  for (const auto& [key, value] : file) {
    if (is_listed(kTaken, key) || is_listed(kWithoutEffect, key)) continue;
    const bool opens_host = is_listed(kOpensHost, key);
    if (!opens_host && !is_listed(kUnsupported, key))
      return refused(key, "is not a key that Carrel knows",
                     concat(suggestion(key, split(kTaken, ' ')), "correct or remove it"));
    if (asks_for_nothing(value)) continue;
    return opens_host ? refused(key, "would open the host, which a repository's file may not",
                                "remove it; give what you trust with --mount and --allow")
                      : refused(key, "is not supported",
                                "remove it, and install what it brings in a Dockerfile or in "
                                "postCreateCommand");
  }
  return {};
}

std::string project_of(const std::string& path) {
  std::string folder = parent_of(path);
  for (const std::string& each : {folder, parent_of(folder)}) {
    if (name_of(each) == ".devcontainer") return parent_of(each);
  }
  return folder;
}

// Writes the same settings as TOML, so that they pass the one set of checks.
class Translator {
 public:
  Translator(const json::object& file, std::string project)
      : file_(file), project_(std::move(project)), workspace_("/workspaces/" + name_of(project_)) {}

  Result<std::string> translate() {
    CARREL_CHECK(check_keys(file_));
    const std::string usual_target = workspace_;
    if (const json::value* folder = file_.if_contains("workspaceFolder")) {
      CARREL_TRY(workspace_, text_of("workspaceFolder", *folder));
    }
    add("workdir", workspace_);
    CARREL_CHECK(
        copy(file_, file_.contains("remoteUser") ? "remoteUser" : "containerUser", "user"));
    CARREL_CHECK(add_ports());
    std::vector<std::string> setup;
    for (const char* key : {"onCreateCommand", "updateContentCommand", "postCreateCommand"})
      CARREL_CHECK(read_commands(key, setup));
    toml_ += concat("setup = ", json_text(array_of(setup)), "\n");
    CARREL_CHECK(add_image());
    CARREL_CHECK(add_table("env", {&file_, &file_}, {"containerEnv", "remoteEnv"}));
    CARREL_CHECK(add_start_commands());
    toml_ += "[[mounts]]\nmode = 'review'\n";
    add("source", project_);
    // A monorepo's file names one of its folders.
    add("target", is_within(workspace_, usual_target) ? usual_target : workspace_);
    return toml_;
  }

 private:
  void add(std::string_view key, std::string_view value) {
    toml_ += concat(json_string(key), " = ", json_string(value), "\n");
  }

  Result<> copy(const json::object& from, std::string_view key, std::string_view toml_key) {
    if (const json::value* value = from.if_contains(key)) {
      CARREL_TRY(const std::string text, text_of(key, *value));
      add(toml_key, text);
    }
    return {};
  }

  // Returns nullopt for what is not the file's to replace, such as a shell's variable.
  Result<std::optional<std::string>> variable(std::string_view key, std::string_view name) const {
    if (name == "containerWorkspaceFolder") return workspace_;
    if (name == "containerWorkspaceFolderBasename") return name_of(workspace_);
    if (name == "localWorkspaceFolder") return project_;
    if (name == "localWorkspaceFolderBasename") return name_of(project_);
    if (name == "devcontainerId") return stable_hash(project_);
    if (!name.starts_with("localEnv:") && !name.starts_with("env:")) return std::nullopt;
    if (const size_t colon = name.find(':', name.find(':') + 1); colon != std::string_view::npos)
      return std::string(name.substr(colon + 1));
    return refused(key,
                   concat("reads your own variable with ${", printable(name),
                          "}, which a repository's file may not"),
                   "give it a default, or remove the entry and pass the variable with --env");
  }

  Result<std::string> text_of(std::string_view key, const json::value& value) const {
    if (!value.is_string()) return refused(key, "must be a string", "put it in quotes");
    std::string result;
    std::string_view rest = value.get_string();
    for (size_t start = 0, end = 0; (start = rest.find("${")) != std::string_view::npos &&
                                    (end = rest.find('}', start)) != std::string_view::npos;) {
      CARREL_TRY(const auto known, variable(key, rest.substr(start + 2, end - start - 2)));
      result += known ? concat(rest.substr(0, start), *known) : rest.substr(0, end + 1);
      rest.remove_prefix(end + 1);
      if (result.size() > kLargestEnvironmentFile) return refused(key, "is too long", "shorten it");
    }
    return result += rest;
  }

  // A command is a script, a list of words, or an object of several.
  Result<> read_command(std::string_view key, const json::value& value,
                        std::vector<std::string>& scripts) const {
    if (const json::object* several = value.if_object()) {
      for (const auto& each : *several) CARREL_CHECK(read_command(key, each.value(), scripts));
      return {};
    }
    std::vector<std::string> words;
    for (const json::value& each :
         value.is_array() ? value.get_array() : json::array(value.is_null() ? 0 : 1, value)) {
      CARREL_TRY(const std::string word, text_of(key, each));
      words.push_back(value.is_array() ? shell_word(word) : word);
    }
    if (const std::string script = join(words, " "); !trim(script).empty())
      scripts.push_back(script);
    return {};
  }

  Result<> read_commands(std::string_view key, std::vector<std::string>& scripts) const {
    const json::value* value = file_.if_contains(key);
    return value != nullptr ? read_command(key, *value, scripts) : Result<>();
  }

  // postStartCommand is waited for. postAttachCommand is often a server, and is not.
  Result<> add_start_commands() {
    for (const std::string name : {"postStartCommand", "postAttachCommand"}) {
      std::vector<std::string> scripts;
      CARREL_CHECK(read_commands(name, scripts));
      for (size_t i = 0; i < scripts.size(); ++i) {
        const std::string service = scripts.size() > 1 ? concat(name, "-", i + 1) : name;
        const std::string mark = concat(kRunFolder, "/", service, ".done");
        const bool is_awaited = name == "postStartCommand";
        toml_ += concat("[services.", service, "]\n");
        add("command", is_awaited ? concat("(", scripts[i], "\n) && : >", mark) : scripts[i]);
        if (!is_awaited) continue;
        add("ready", "test -e " + mark);
        add("timeout", "20s");
      }
    }
    return {};
  }

  Result<> add_ports() {
    std::vector<std::string> ports;
    for (const char* key : {"forwardPorts", "appPort"}) {
      const json::value* given = file_.if_contains(key);
      if (given == nullptr) continue;
      for (const json::value& each :
           given->is_array() ? given->get_array() : json::array(1, *given)) {
        const std::string text =
            each.is_string() ? std::string(each.get_string()) : json_text(each);
        const auto port = parse_unsigned(text.substr(text.rfind(':') + 1));
        if (!port)
          return refused(key, concat("has ", quote(text), ", which is no port"), "give a number");
        ports.push_back(concat(*port));
      }
    }
    toml_ += concat("ports = [", join(ports, ","), "]\n");
    return {};
  }

  // A later object's entries replace an earlier one's.
  Result<> add_table(std::string_view table, std::vector<const json::object*> holders,
                     std::vector<std::string_view> keys) {
    Variables entries;
    for (size_t i = 0; i < keys.size(); ++i) {
      const json::object* given = object_at(holders[i], keys[i]);
      if (given == nullptr && holders[i]->contains(keys[i]))
        return refused(keys[i], "must be an object", R"(write it as { "NAME": "value" })");
      for (const auto& [name, value] : given != nullptr ? *given : json::object()) {
        if (value.is_null()) continue;
        CARREL_TRY(entries[name], text_of(concat(keys[i], ".", std::string_view(name)), value));
      }
    }
    toml_ += concat("[", table, "]\n");
    for (const auto& [name, value] : entries) add(name, value);
    return {};
  }

  Result<> add_image() {
    json::object build =
        object_at(&file_, "build") != nullptr ? *object_at(&file_, "build") : json::object();
    for (const auto& [older, key] :
         {std::pair("dockerFile", "dockerfile"), {"context", "context"}}) {
      if (const json::value* value = file_.if_contains(older)) build.emplace(key, *value);
    }
    if (!build.contains("dockerfile")) {
      if (!file_.contains("image"))
        return refused("image", "is missing, and so is build.dockerfile", "give one of them");
      return copy(file_, "image", "image");
    }
    toml_ += "[build]\n";
    for (const auto& [key, value] : build) {
      if (is_listed("dockerfile context target", key)) {
        CARREL_CHECK(copy(build, key, key));
      } else if (!is_listed("args cacheFrom", key) && !asks_for_nothing(value)) {
        return refused(concat("build.", std::string_view(key)), "is not supported", "remove it");
      }
    }
    if (!build.contains("context")) add("context", ".");
    return add_table("build.args", {&build}, {"args"});
  }

  const json::object& file_;
  std::string project_;
  std::string workspace_;
  std::string toml_;
};

Result<json::object> parse_with_comments(std::string_view text) {
  text = without_byte_order_mark(text);
  if (!is_utf8(text) || text.contains('\0'))
    return fail(Code::invalid_environment, "it is not UTF-8 text", "save it as UTF-8");
  json::parse_options options;
  options.allow_comments = options.allow_trailing_commas = true;
  json::stream_parser parser({}, options);
  json::error_code error;
  // A comment on the last line needs its end.
  const size_t read = parser.write(concat(text, "\n"), error);
  if (!error) parser.finish(error);
  if (error)
    return fail(Code::invalid_environment,
                concat("line ", 1 + std::ranges::count(text.substr(0, read), '\n'),
                       " is not JSON: ", error.message(), " at column ",
                       read - text.substr(0, read).rfind('\n')),
                "look for a missing comma, quote or bracket just before that");
  json::value value = parser.release();
  if (!value.is_object())
    return fail(Code::invalid_environment, "it is not a JSON object",
                R"(begin with { "image": "NAME" })");
  return std::move(value.get_object());
}

Result<Environment> translate_and_parse(const EnvironmentFile& file, std::string_view stored_as) {
  CARREL_TRY(const json::object object, parse_with_comments(file.text));
  const std::string project = project_of(file.path);
  CARREL_TRY(const std::string toml, Translator(object, project).translate());
  Result<Environment> environment = parse_environment({file.path, toml}, stored_as);
  if (!environment) {
    // The line that it names is one of the translation.
    std::string& message = environment.error().message;
    const size_t end = message.find(": ", printable(file.path).size());
    if (end != std::string::npos) message.erase(0, end + 2);
    return environment;
  }
  environment->is_devcontainer = true;
  // People put servers in postStartCommand too.
  for (Service& each : environment->services) each.may_outlast_timeout = true;
  if (environment->build) environment->build->project = project;
  return environment;
}

}  // namespace

ImageMetadata read_image_metadata(const Image& image) {
  const json::value configuration =
      parse_json(image.settings ? image.settings->configuration : "", "the image")
          .value_or(nullptr);
  const json::value label =
      parse_json(text_at(object_at(configuration.if_object(), "Labels"), "devcontainer.metadata"),
                 "the label")
          .value_or(nullptr);
  ImageMetadata metadata;
  std::string container_user;
  for (const json::value& part : label.is_array() ? label.get_array() : json::array(1, label)) {
    for (const auto& [key, value] : part.is_object() ? part.get_object() : json::object()) {
      if (key == "remoteUser" || key == "containerUser") {
        (key == "remoteUser" ? metadata.user : container_user) = text_at(part.if_object(), key);
      } else if (key != "id" && !is_listed(kWithoutEffect, key) && !asks_for_nothing(value)) {
        metadata.left_out.insert(key);
      }
    }
  }
  if (metadata.user.empty()) metadata.user = container_user;
  return metadata;
}

Result<Environment> parse_devcontainer(const EnvironmentFile& file, std::string_view stored_as) {
  if (file.text.size() > kLargestEnvironmentFile) return environment_file_too_large(file.path);
  Result<Environment> environment = translate_and_parse(file, stored_as);
  if (!environment) environment.error().message.insert(0, printable(file.path) + ": ");
  return environment;
}

}  // namespace carrel

#include "cli/target.h"

#include "base/files.h"
#include "base/system.h"
#include "base/text.h"
#include "core/conversation.h"

namespace carrel::cli {
namespace {

Result<EnvironmentChoice> choose_environment(const std::string& given) {
  // By spelling alone: a file in a cloned repository must not be able to stand in for a stored
  // name.
  if (is_environment_name(given)) return given;
  return read_environment_file(given);
}

}  // namespace

Result<EnvironmentFile> read_environment_file(const std::string& given) {
  auto text = read_file(given, kLargestEnvironmentFile);
  if (!text) {
    if (text.error().code == Code::too_large) return environment_file_too_large(given);
    return fail(Code::invalid_environment, text.error().message,
                given.contains('=')
                    ? "to set a variable, use --env"
                    : "give the path of a TOML file; -e also takes a stored environment's name");
  }
  CARREL_TRY(std::string path, absolute_path(given));
  return EnvironmentFile{std::move(path), std::move(*text)};
}

std::unexpected<Error> not_supported(std::string_view what, std::string hint) {
  return fail(Code::invalid_request, concat(what, " is not supported in this version"),
              std::move(hint));
}

Result<Target> choose_target(const Options& options, std::optional<std::string> conversation) {
  if (!options.mounts.empty()) return not_supported("--mount", "copy files in with `carrel cp`");
  if (!options.allowed_hosts.empty())
    return not_supported("--allow", "sandboxes have no network; leave it out");
  if (conversation) CARREL_CHECK(ConversationId::parse(*conversation));
  Target target{.conversation = std::move(conversation)};
  const auto given = options.environment ? options.environment : environment_variable("CARREL_ENV");
  if (given) {
    CARREL_TRY(target.environment, choose_environment(*given));
  }
  return target;
}

}  // namespace carrel::cli

#include "programs/content/docker_login.h"

#include <sys/wait.h>

#include <array>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "lib/json/json.h"

namespace carrel::content {
namespace {

constexpr std::string_view kDockerHubKey = "https://index.docker.io/v1/";

std::string credential_file() {
  if (const auto file = environment_variable("REGISTRY_AUTH_FILE")) return *file;
  const std::string home = environment_variable("HOME").value_or("/nonexistent");
  return environment_variable("DOCKER_CONFIG").value_or(home + "/.docker") + "/config.json";
}

// A key in config.json is a host, or in older files a URL.
std::string registry_of(std::string_view key) {
  if (const size_t scheme = key.find("://"); scheme != std::string_view::npos)
    key.remove_prefix(scheme + 3);
  const std::string host = lower_case(key.substr(0, key.find('/')));
  return host == "index.docker.io" || host == "registry-1.docker.io" ? std::string(kDockerHub)
                                                                     : host;
}

const json::value* entry_for(const json::object* table, const std::string& registry) {
  if (table == nullptr) return nullptr;
  if (const json::value* exact = table->if_contains(registry)) return exact;
  for (const auto& [key, value] : *table) {
    if (registry_of(key) == registry) return &value;
  }
  return nullptr;
}

// Returns nullopt if the helper is missing or has no login. That is not reported here: the helper,
// or env, says so on its own standard error or output.
Result<std::optional<wire::Login>> ask_helper(const std::string& helper,
                                              const std::string& registry) {
  CARREL_TRY(Pipe question, make_pipe());
  CARREL_TRY(Pipe answer, make_pipe());
  write_fully(question.write.get(), registry == kDockerHub ? kDockerHubKey : registry);
  question.write.reset();
  CARREL_TRY(
      const pid_t pid,
      spawn_program({"/usr/bin/env", "--", "docker-credential-" + helper, "get"}, own_variables(),
                    std::array{question.read.get(), answer.write.get(), STDERR_FILENO}));
  answer.write.reset();
  const auto said = parse_json(read_to_end(answer.read.get(), size_t{1} << 20U).value_or(""), "");
  answer.read.reset();
  ::waitpid(pid, nullptr, 0);
  const json::object* found = said ? said->if_object() : nullptr;
  if (text_at(found, "Secret").empty()) return std::nullopt;
  return wire::Login{text_at(found, "Username"), text_at(found, "Secret")};
}

Result<std::optional<wire::Login>> read_entry(const json::object* entry, const std::string& file) {
  if (const std::string token = text_at(entry, "identitytoken"); !token.empty()) {
    return wire::Login{std::string(kIdentityTokenUser), token};
  }
  if (const std::string encoded = text_at(entry, "auth"); !encoded.empty()) {
    const std::string pair = from_base64(trim(encoded)).value_or("");
    const size_t colon = pair.find(':');
    if (colon == std::string::npos) {
      return fail(Code::invalid_request,
                  concat("the login in ", quote(file), " is not USER:PASSWORD in base64"),
                  "run `docker login` again");
    }
    return wire::Login{pair.substr(0, colon), pair.substr(colon + 1)};
  }
  if (text_at(entry, "username").empty()) return std::nullopt;
  return wire::Login{text_at(entry, "username"), text_at(entry, "password")};
}

}  // namespace

Result<std::optional<wire::Login>> find_login(const std::string& registry) {
  const std::string file = credential_file();
  if (!exists(file)) return std::nullopt;
  CARREL_TRY(const std::string text, read_file(file));
  if (trim(text).empty()) return std::nullopt;
  CARREL_TRY(const json::value parsed, parse_json(text, quote(file)));
  const json::object* settings = parsed.if_object();
  const json::value* own_helper = entry_for(object_at(settings, "credHelpers"), registry);
  const std::string helper = own_helper != nullptr && own_helper->is_string()
                                 ? std::string(own_helper->get_string())
                                 : text_at(settings, "credsStore");
  if (!helper.empty() && helper.find_first_of("/=") == std::string::npos) {
    CARREL_TRY(std::optional<wire::Login> login, ask_helper(helper, registry));
    if (login) return login;
  }
  const json::value* entry = entry_for(object_at(settings, "auths"), registry);
  return read_entry(entry != nullptr ? entry->if_object() : nullptr, file);
}

}  // namespace carrel::content

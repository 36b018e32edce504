// The keys of [providers].
#include <algorithm>
#include "lib/address/address.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/config/toml_keys.h"

namespace carrel::keys {
namespace {

constexpr std::string_view kHostExample = R"(host = "build@builder")";

Result<> start_provider(std::string_view name, const toml::node& /*node*/,
                        Environment& environment) {
  if (!is_plain_name(name) || name == kLocalProvider)
    return invalid(concat(quote(name), " cannot be a provider's name"),
                   concat(kPlainNameRule, ", other than 'local'"));
  environment.providers.push_back({std::string(name)});
  return {};
}

Result<> read_provider_kind(const toml::node& node, Environment& environment) {
  CARREL_TRY(std::string kind, text_of(node, R"(kind = "ssh")"));
  if (kind == kLocalProvider || !abilities_of(kind))
    return fail(Code::unknown_provider,
                concat("this version has no provider of the kind ", quote(kind)),
                R"(use "ssh", "command", "e2b" or "daytona")");
  environment.providers.back().kind = std::move(kind);
  return {};
}

Result<> read_provider_host(const toml::node& node, Environment& environment) {
  CARREL_TRY(std::string host, text_of(node, kHostExample));
  if (host.empty() || host.starts_with('-') || host.contains(' ') || has_control_character(host))
    return invalid(concat(quote(host), " is not a destination for ssh"),
                   concat("put flags in `options`; for example: ", kHostExample));
  environment.providers.back().host = std::move(host);
  return {};
}

// Accepts only known flags. ssh would take any other word for the destination, or the word would
// keep the remote command from running.
Result<> read_provider_options(const toml::node& node, Environment& environment) {
  constexpr std::string_view kExample =
      R"(options = ["-p", "2222", "-i", "/home/me/.ssh/builder"])";
  constexpr std::string_view kWithValue = "BbcFiJlmop";
  constexpr std::string_view kAlone = "46C";
  CARREL_TRY(std::vector<std::string> options, texts_of(node, kExample));
  for (size_t i = 0; i < options.size(); ++i) {
    const std::string& flag = options[i];
    const char letter = flag.size() >= 2 && flag[0] == '-' ? flag[1] : ' ';
    if (flag.size() == 2 && kAlone.contains(letter)) continue;
    if (!kWithValue.contains(letter) || (flag.size() == 2 && i + 1 == options.size()))
      return invalid(
          concat(quote(flag), " is not a flag that ssh can be given here, or lacks its value"),
          concat("use -4, -6, -B, -b, -C, -c, -F, -i, -J, -l, -m, -o or -p; for example: ",
                 kExample));
    const std::string value = flag.size() > 2 ? flag.substr(2) : options[++i];
    if (value.empty() || has_control_character(value))
      return invalid(concat("the value of ", quote(flag), " is not one line of text"),
                     "correct it");
    if ((letter == 'i' || letter == 'F') && !value.starts_with('/') && !value.starts_with('~') &&
        value != "none")
      return invalid(concat("the path ", quote(value), " is not absolute"),
                     "write all of it, since the daemon runs ssh from /");
    const std::string setting = lower_case(trim(value));
    for (const std::string_view fixed : kFixedSshSettings) {
      const std::string name = lower_case(fixed.substr(0, fixed.find('=')));
      if (letter == 'o' && setting.substr(0, setting.find_first_of("= ")) == name &&
          setting != lower_case(fixed))
        return invalid(concat("Carrel always runs ssh with ", fixed),
                       "leave it out; to trust a new host, log in to it once by hand, or name a "
                       "UserKnownHostsFile");
    }
  }
  environment.providers.back().options = std::move(options);
  return {};
}

// The value is either a script for a shell, or a list of a program and its arguments.
template <std::string ProviderSettings::* kField>
Result<> read_provider_command(const toml::node& node, Environment& environment) {
  constexpr std::string_view kExample = R"(destroy = 'docker rm -f "$CARREL_MACHINE"')";
  std::string line;
  if (node.is_array()) {
    CARREL_TRY(const std::vector<std::string> words, texts_of(node, kExample));
    const auto has_variable = [](const std::string& word) {
      return word.contains("$CARREL_") || word.contains("${CARREL_");
    };
    // The words after -c are a script for a shell, which does expand variables.
    if (std::any_of(words.begin(), std::ranges::find(words, "-c"), has_variable))
      return invalid("no variable is expanded in a list",
                     concat("write one string, which a shell runs; for example: ", kExample));
    for (const std::string& word : words)
      line += concat(line.empty() ? "exec " : " ", shell_word(word));
  } else {
    CARREL_TRY(line, text_of(node, kExample));
  }
  if (trim(line).empty() || line.contains('\0'))
    return invalid("it holds no command", concat("for example: ", kExample));
  environment.providers.back().*kField = std::move(line);
  return {};
}

template <std::string ProviderSettings::* kField>
Result<> read_provider_url(const toml::node& node, Environment& environment) {
  constexpr std::string_view kExample = R"(url = "https://api.e2b.app")";
  CARREL_TRY(std::string url, text_of(node, kExample));
  if (!parse_server_url(url))
    return invalid(concat(quote(url), " is not an http or https URL without a login or a query"),
                   concat("for example: ", kExample));
  while (url.ends_with('/')) url.pop_back();
  environment.providers.back().*kField = std::move(url);
  return {};
}

Result<> read_provider_key(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.providers.back().api_key, key_of(node, R"(key = "${secret:e2b}")"));
  if (!environment.providers.back().api_key.empty()) return {};
  return invalid("it is empty",
                 R"(store the key with `carrel secret set NAME`, and write "${secret:NAME}")");
}

Result<> read_provider_image(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.providers.back().image, text_of(node, R"(template = "base")"));
  if (!environment.providers.back().image.empty()) return {};
  return invalid("it is empty", "leave it out, for the service's default");
}

struct KindKeys {
  std::string_view kind;
  std::string_view required;
  std::string_view optional;
  std::string_view example;
  std::string_view usual_url;
};

constexpr auto kKindKeys = std::to_array<KindKeys>({
    {kSshProvider, "host", "options", kHostExample},
    {kCommandProvider, "create connect destroy", "stop",
     R"(connect = 'docker exec -i "$CARREL_MACHINE" sh')"},
    {kE2bProvider, "key", "url sandbox_url template", R"(key = "${secret:e2b}")",
     "https://api.e2b.app"},
    {kDaytonaProvider, "key", "url snapshot", R"(key = "${secret:daytona}")",
     "https://app.daytona.io/api"},
});

Result<> finish_provider(const toml::node& node, Environment& environment) {
  CARREL_CHECK(require_keys(node, "kind", R"(kind = "ssh", host = "build@builder")"));
  ProviderSettings& settings = environment.providers.back();
  const KindKeys& keys = *std::ranges::find(kKindKeys, settings.kind, &KindKeys::kind);
  const std::string known = concat("kind ", keys.required, " ", keys.optional);
  const std::vector<std::string_view> names = split(known, ' ');
  for (const auto& [name, value] : *node.as_table()) {
    if (std::ranges::count(names, name.str()) == 0)
      return invalid(concat(quote(name.str()), " is not for the kind ", quote(settings.kind)),
                     "its keys are " + join(names, ", "));
  }
  if (settings.url.empty()) settings.url = keys.usual_url;
  if (settings.kind == kCommandProvider)
    settings.folder =
        environment.boundary.file.empty() ? "/" : parent_of(environment.boundary.file);
  return require_keys(node, keys.required, keys.example);
}

constexpr auto kProviderKeys = std::to_array<Key>({
    {"", "providers", nullptr, finish_provider, start_provider},
    {"providers", "kind", read_provider_kind},
    {"providers", "host", read_provider_host},
    {"providers", "options", read_provider_options},
    {"providers", "create", read_provider_command<&ProviderSettings::create>},
    {"providers", "connect", read_provider_command<&ProviderSettings::connect>},
    {"providers", "stop", read_provider_command<&ProviderSettings::stop>},
    {"providers", "destroy", read_provider_command<&ProviderSettings::destroy>},
    {"providers", "url", read_provider_url<&ProviderSettings::url>},
    {"providers", "sandbox_url", read_provider_url<&ProviderSettings::sandbox_url>},
    {"providers", "key", read_provider_key},
    {"providers", "template", read_provider_image},
    {"providers", "snapshot", read_provider_image},
});

}  // namespace

std::span<const Key> provider_keys() { return kProviderKeys; }

Result<> settle_provider(std::string_view path, const toml::table& file, Environment& environment) {
  if (environment.provider == kLocalProvider) return {};
  const auto chosen =
      std::ranges::find(environment.providers, environment.provider, &ProviderSettings::key);
  if (chosen != environment.providers.end()) {
    if (abilities_of(chosen->kind).value_or(Abilities()).network_rules) return {};
    Network& network = environment.boundary.network;
    network.keeping = network.enforce ? Network::Enforcement::shut : Network::Enforcement::open;
    chosen->is_open = !network.enforce;
    return {};
  }
  std::vector<std::string_view> names{kLocalProvider};
  for (const ProviderSettings& each : environment.providers) names.emplace_back(each.key);
  return at_line(path, file["provider"].node()->source().begin.line,
                 {Code::unknown_provider,
                  concat("provider: there is no provider ", quote(environment.provider)),
                  concat(suggestion(environment.provider, names),
                         "name \"local\", or a table of [providers]")});
}

}  // namespace carrel::keys

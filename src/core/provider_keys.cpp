// The keys of [providers].
#include <algorithm>
#include "base/text.h"
#include "core/toml_keys.h"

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
                R"(use kind = "ssh")");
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

// Any other word would be taken for the destination, or would keep the command from running.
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

Result<> finish_provider(const toml::node& node, Environment& /*environment*/) {
  return require_keys(node, "kind host", R"(kind = "ssh", host = "build@builder")");
}

constexpr auto kProviderKeys = std::to_array<Key>({
    {"", "providers", nullptr, finish_provider, start_provider},
    {"providers", "kind", read_provider_kind},
    {"providers", "host", read_provider_host},
    {"providers", "options", read_provider_options},
});

}  // namespace

std::span<const Key> provider_keys() { return kProviderKeys; }

Result<> check_provider_choice(std::string_view path, const toml::table& file,
                               const Environment& environment) {
  if (environment.provider == kLocalProvider || environment.remote()) return {};
  std::vector<std::string_view> names{kLocalProvider};
  for (const ProviderSettings& each : environment.providers) names.emplace_back(each.key);
  return at_line(path, file["provider"].node()->source().begin.line,
                 {Code::unknown_provider,
                  concat("provider: there is no provider ", quote(environment.provider)),
                  concat(suggestion(environment.provider, names),
                         "name \"local\", or a table of [providers]")});
}

}  // namespace carrel::keys

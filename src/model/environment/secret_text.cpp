#include "model/environment/secret_text.h"

#include "lib/base/text.h"
#include "model/environment/environment.h"

namespace carrel {

Result<> check_secret_name(std::string_view name) {
  if (is_plain_name(name)) return {};
  // The error does not quote the name, in case the user gave the secret itself.
  return fail(Code::invalid_request, "that is not a secret's name",
              concat(kPlainNameRule, "; the value goes on standard input"));
}

Result<> check_secret_value(std::string_view value) {
  if (value.empty())
    return fail(Code::invalid_request, "the secret is empty",
                R"(pipe it in: printf %s "$TOKEN" | carrel secret set NAME)");
  if (value.size() > kLargestSecret)
    return fail(Code::too_large, "the secret is over the limit of 64 KiB",
                "check what was piped in");
  return {};
}

Result<std::string> expand_secrets(
    std::string_view text,
    const std::function<Result<std::string>(const std::string& name)>& lookup) {
  constexpr std::string_view kOpening = "${secret:";
  std::string expanded;
  for (size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
    expanded += text.substr(0, start);
    text.remove_prefix(start);
    const size_t end = text.find('}');
    const std::string name(text.starts_with(kOpening) && end != std::string_view::npos
                               ? text.substr(kOpening.size(), end - kOpening.size())
                               : "");
    if (!is_plain_name(name))
      return fail(Code::invalid_request, "a \"${\" starts no reference to a secret",
                  "write ${secret:NAME}, and store it with `carrel secret set NAME`");
    CARREL_TRY(const std::string value, lookup(name));
    expanded += value;
    text.remove_prefix(end + 1);
  }
  return concat(expanded, text);
}

Result<> check_secret_references(std::string_view text) {
  CARREL_CHECK(expand_secrets(text, [](const std::string& name) { return name; }));
  return {};
}

}  // namespace carrel

#include "storage/pinned_packages.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/config/daemon_settings.h"

namespace carrel {

std::string_view embedded_text(std::span<const EmbeddedFile> files, std::string_view name) {
  return std::ranges::find(files, name, &EmbeddedFile::name)->text;
}

std::string at_mirror(std::string url, std::string_view origin, std::span<const char* const> names,
                      std::span<const std::string> variables) {
  for (const std::string_view name : names) {
    for (std::string_view each : variables) {
      if (!url.starts_with(origin) || !each.starts_with(concat(name, "="))) continue;
      if (each.ends_with('/')) each.remove_suffix(1);
      return concat(each.substr(name.size() + 1), url.substr(origin.size()));
    }
  }
  return url;
}

std::vector<wire::Package> conda_packages(const json::object* pins,
                                          std::span<const std::string> variables) {
  constexpr std::string_view kCondaForge = "https://conda.anaconda.org/conda-forge";
  std::vector<wire::Package> packages;
  const json::array* listed = array_at(pins, kCondaPlatform);
  for (const json::value& each : listed != nullptr ? *listed : json::array())
    packages.push_back(
        {at_mirror(text_at(each.if_object(), "url"), kCondaForge, {&kCondaMirrorVariable, 1},
                   variables),
         "sha256-" + to_base64(from_hex(text_at(each.if_object(), "sha256")).value_or(""))});
  return packages;
}

}  // namespace carrel

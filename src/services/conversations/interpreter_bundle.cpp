#include "services/conversations/interpreter_bundle.h"

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "model/plan/layout.h"
#include "model/plan/machine.h"

namespace carrel {

BundleReference interpreter_reference() { return {std::string(kInterpreterBundle), "latest"}; }

bool is_interpreter_installed(const Bundles& bundles) {
  return bundles.find(owner_authority(), interpreter_reference()).has_value();
}

bool has_own_kernel(const Images& images, const Image& image) {
  std::string_view path = kSystemPath;
  for (const std::string_view each : image.variables) {
    if (each.starts_with("PATH=")) path = each.substr(sizeof "PATH");
  }
  return std::ranges::any_of(split(path, ':'), [&](std::string_view folder) {
    const std::string spec =
        plain_path(concat(folder, "/../share/jupyter/kernels/python3/kernel.json"));
    const auto has_it = [&](std::span<const std::string> layers, std::string_view file) {
      return std::ranges::any_of(layers, [&](const std::string& layer) {
        return exists(concat(images.folder(), "/", layout::kLayers, "/", layer, file));
      });
    };
    return has_it(image.layers, spec) ||
           (image.on_host && is_within(spec, "/usr") &&
            (exists(spec) || has_it(image.usr_layers, spec.substr(sizeof "usr"))));
  });
}

std::shared_ptr<const ToolSettings> tools_for(const ConversationDependencies& deps,
                                              const Environment& environment, const Image& image,
                                              const Booking* booking) {
  if (booking == nullptr ||
      std::ranges::count(booking->variables, kInterpreterVariable, &NamedText::name) == 0 ||
      !environment.tools->store.url.empty() || !is_interpreter_installed(deps.bundles) ||
      has_own_kernel(deps.images, image))
    return environment.tools;
  const auto tools = std::make_shared<ToolSettings>(*environment.tools);
  tools->bundles.emplace(kInterpreterBundle, interpreter_reference());
  return tools;
}

}  // namespace carrel

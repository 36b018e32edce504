#pragma once

#include "services/conversations/dependencies.h"

namespace carrel {

// The bundle's name, and its key in a sandbox. Its programs work only at that place.
inline constexpr std::string_view kInterpreterBundle = "code-interpreter";
// A booking that has this variable gets the bundle, as if its environment named it.
inline constexpr std::string_view kInterpreterVariable = "CARREL_INTERPRETER";

BundleReference interpreter_reference();
bool is_interpreter_installed(const Bundles& bundles);
// Whether a folder of the image's PATH belongs to a Python that has ipykernel.
bool has_own_kernel(const Images& images, const Image& image);
// The environment's tools, with the interpreter's bundle if the booking asks for it.
std::shared_ptr<const ToolSettings> tools_for(const ConversationDependencies& deps,
                                              const Environment& environment, const Image& image,
                                              const Booking* booking);

}  // namespace carrel

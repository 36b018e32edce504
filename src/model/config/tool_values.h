#pragma once

#include "model/config/toml_keys.h"
#include "model/environment/tool_settings.h"

namespace carrel::keys {

// The values that describe a tool, in an environment file and in bundle.toml alike.
Result<std::vector<std::string>> command_of(const toml::node& node);
// As JSON. Whether it is a sound schema is for the json layer to say.
Result<std::string> schema_of(const toml::node& node);
Result<std::chrono::milliseconds> timeout_of(const toml::node& node);
Result<Templates> variables_of(const toml::node& node);
Result<std::string> header_value_of(const toml::node& node, std::string_view example);
// With their names in lower case.
Result<Templates> headers_of(const toml::node& node);
bool holds_secret(const Templates& templates);

}  // namespace carrel::keys

#pragma once

#include "model/config/toml_keys.h"
#include "model/environment/tool_settings.h"

namespace carrel::keys {

// Readers for the values that describe a tool. Environment files and bundle.toml share them.
Result<std::vector<std::string>> command_of(const toml::node& node);
// Returns the schema as JSON text. The json layer checks later whether it is a valid schema.
Result<std::string> schema_of(const toml::node& node);
Result<std::chrono::milliseconds> timeout_of(const toml::node& node);
Result<Templates> variables_of(const toml::node& node);
Result<std::string> header_value_of(const toml::node& node, std::string_view example);
// Returns the headers with their names in lower case.
Result<Templates> headers_of(const toml::node& node);
bool holds_secret(const Templates& templates);

}  // namespace carrel::keys

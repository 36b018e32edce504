#pragma once

#include <toml++/toml.h>

#include "core/environment.h"

// What the readers of an environment file share. Only they include the TOML parser.
namespace carrel::keys {

using Reader = Result<> (*)(const toml::node&, Environment&);

struct Key {
  std::string_view table;
  std::string_view name;
  // Null for a table of further keys.
  Reader read = nullptr;
  // For a list of tables, `read` starts each entry, and this checks it when its keys have been
  // read.
  Reader finish = nullptr;
};

std::unexpected<Error> invalid(std::string message, std::string hint);
Result<std::string> text_of(const toml::node& node, std::string_view example);
Result<std::chrono::milliseconds> duration_of(const toml::node& node, std::string_view example);

// Those of [[mounts]], [network] and [boundary].
std::span<const Key> boundary_keys();

}  // namespace carrel::keys

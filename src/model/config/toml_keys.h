#pragma once

#include <algorithm>

#include "lib/base/text.h"
#include "model/config/toml_parser.h"
#include "model/environment/environment.h"

namespace carrel::keys {

// Helpers shared by the readers of TOML files. Only those readers include the parser.

// KeyOf describes one key that a file may have. `Target` is the object that the file is read into.
template <class Target>
struct KeyOf {
  using Reader = Result<> (*)(const toml::node&, Target&);

  std::string_view table;
  std::string_view name;
  // Reads the key's value. Null if the key is a table of further keys.
  Reader read = nullptr;
  // Checks a table after its keys have been read. If `read` is set too, the key is a list of
  // tables: `read` starts each entry and `finish` checks it.
  Reader finish = nullptr;
  // Reads each entry of a table whose keys the user names. If `finish` is set too, each entry is
  // itself a table, and `read_named` starts it.
  Result<> (*read_named)(std::string_view name, const toml::node&, Target&) = nullptr;
};

using Key = KeyOf<Environment>;

std::unexpected<Error> invalid(std::string message, std::string hint);
Result<std::string> text_of(const toml::node& node, std::string_view example);
Result<std::vector<std::string>> texts_of(const toml::node& node, std::string_view example);
Result<std::chrono::milliseconds> duration_of(const toml::node& node, std::string_view example);
Result<bool> flag_of(const toml::node& node, std::string_view example);
// Reads a credential, which may contain ${secret:NAME} references.
Result<std::string> key_of(const toml::node& node, std::string_view example);
// Fails unless the table has every key in `names`, a list separated by spaces.
Result<> require_keys(const toml::node& table, std::string_view names, std::string_view example);

// The keys of [[mounts]], [network] and [boundary].
std::span<const Key> boundary_keys();
// The keys of [bundles], [bundle_store] and [tools].
std::span<const Key> tool_keys();
// The keys of [harness], [model], [turn] and [budget].
std::span<const Key> agent_keys();
// The keys of [build] and [services], and those at the top for the user and the set-up.
std::span<const Key> machine_keys();
// The keys of [providers].
std::span<const Key> provider_keys();
// settle_provider() and check_tools_together() run after the whole file has been read, because each
// depends on several tables.
Result<> settle_provider(std::string_view path, const toml::table& file, Environment& environment);
Result<> check_tools_together(std::string_view path, const toml::table& file,
                              const Environment& environment);

// Returns the member of `keys` for which `unknown` is a synonym, such as "key" for "api_key", or
// nullopt if there is none.
std::optional<std::string_view> meant_key(std::string_view table, std::string_view unknown,
                                          std::span<const std::string_view> keys);
std::string dotted(std::string_view table, std::string_view name);
std::unexpected<Error> at_line(std::string_view path, size_t line, Error error);
Result<toml::table> parse_toml(std::string_view path, std::string_view text);

// Reads a parsed TOML file into a `Target`, following a list of keys. Errors name the file and the
// line. The path, the keys and the target must outlive the reader.
template <class Target>
class FileReader {
 public:
  FileReader(std::string_view path, std::span<const KeyOf<Target>> keys, Target& target)
      : path_(path), keys_(keys), target_(target) {}

  // `kind` selects the allowed keys, by matching KeyOf::table. `label` is the table's name in the
  // file, for error messages.
  Result<> read_table(const toml::table& table, std::string_view kind = {},
                      std::string_view label = {}) const {
    for (const auto& [key, node] : in_order(table))
      CARREL_CHECK(read_entry(kind, dotted(label, key->str()), *key, *node));
    return {};
  }

 private:
  // The parser sorts keys by name, but people expect to hear about the first fault in the file.
  static auto in_order(const toml::table& table) {
    std::vector<std::pair<const toml::key*, const toml::node*>> entries;
    for (const auto& [key, node] : table) entries.emplace_back(&key, &node);
    std::ranges::sort(entries, {}, [](const auto& entry) { return entry.first->source().begin; });
    return entries;
  }

  Result<> placed(Result<> read, std::string_view label, const toml::source_region& place) const {
    if (read) return {};
    read.error().message = concat(printable(label), ": ", read.error().message);
    return at_line(path_, place.begin.line, std::move(read.error()));
  }

  std::string hint_for_unknown(std::string_view kind, std::string_view label,
                               std::string_view name) const {
    std::vector<std::string_view> siblings;
    for (const auto& key : keys_) {
      if (key.table == kind) siblings.push_back(key.name);
    }
    label.remove_suffix(name.size());
    if (const auto meant = meant_key(kind, name, siblings))
      return concat("did you mean ", quote(concat(label, *meant)), "?");
    const auto elsewhere = std::ranges::find(keys_, name, &KeyOf<Target>::name);
    if (elsewhere != keys_.end() && elsewhere->table.empty())
      return concat(quote(name), " belongs at the top of the file, before any [table]");
    if (elsewhere != keys_.end() && std::ranges::count(siblings, concat(name, "s")) == 0 &&
        !kind.contains('.') && !elsewhere->table.contains('.')) {
      return concat("did you mean ", quote(dotted(elsewhere->table, name)), "? It belongs under [",
                    elsewhere->table, "]");
    }
    return concat("did you mean ", quote(concat(label, nearest(name, siblings))), "?");
  }

  Result<> read_inner(const KeyOf<Target>& key, const std::string& label,
                      const toml::node& node) const {
    if (!node.is_table()) {
      return placed(
          invalid("expected a table", concat("write [", label, "] and put its keys below it")),
          label, node.source());
    }
    CARREL_CHECK(read_table(*node.as_table(), dotted(key.table, key.name), label));
    return key.finish != nullptr ? placed(key.finish(node, target_), label, node.source())
                                 : Result<>();
  }

  Result<> read_list(const KeyOf<Target>& key, const std::string& label,
                     const toml::node& node) const {
    const auto* list = node.as_array();
    if (list == nullptr || (!list->empty() && !list->is_array_of_tables())) {
      return placed(invalid("expected a list of tables",
                            concat("write [[", label, "]], with two brackets, above each entry")),
                    label, node.source());
    }
    for (const toml::node& entry : *list) {
      CARREL_CHECK(placed(key.read(entry, target_), label, entry.source()));
      CARREL_CHECK(read_inner(key, label, entry));
    }
    return {};
  }

  Result<> read_entry(std::string_view kind, const std::string& label, const toml::key& key,
                      const toml::node& node) const {
    const auto known = std::ranges::find_if(
        keys_, [&](const auto& each) { return each.table == kind && each.name == key.str(); });
    if (known == keys_.end()) {
      return at_line(path_, key.source().begin.line,
                     {Code::invalid_environment, concat("unknown key ", quote(label)),
                      hint_for_unknown(kind, label, key.str())});
    }
    if (known->read != nullptr && known->finish != nullptr) return read_list(*known, label, node);
    if (known->read != nullptr) return placed(known->read(node, target_), label, key.source());
    if (known->read_named == nullptr || !node.is_table()) return read_inner(*known, label, node);
    for (const auto& [name, value] : in_order(*node.as_table())) {
      const std::string inner = dotted(label, name->str());
      CARREL_CHECK(placed(known->read_named(name->str(), *value, target_), inner, name->source()));
      if (known->finish != nullptr) CARREL_CHECK(read_inner(*known, inner, *value));
    }
    return {};
  }

  std::string_view path_;
  std::span<const KeyOf<Target>> keys_;
  Target& target_;
};

}  // namespace carrel::keys

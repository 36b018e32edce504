#include <algorithm>
#include <array>
#include <cmath>

#include "base/files.h"
#include "base/text.h"
#include "core/environment.h"
#include "core/environment_keys.h"
#include "core/quantity.h"

namespace carrel {
namespace keys {

std::unexpected<Error> invalid(std::string message, std::string hint) {
  return fail(Code::invalid_environment, std::move(message), std::move(hint));
}

Result<std::string> text_of(const toml::node& node, std::string_view example) {
  if (const auto* text = node.as_string()) return text->get();
  return invalid("expected text in quotes", concat("for example: ", example));
}

Result<std::chrono::milliseconds> duration_of(const toml::node& node, std::string_view example) {
  CARREL_TRY(const std::string text, text_of(node, example));
  // Someone who writes "7" may mean days, and would lose their files in seconds.
  if (trim(text).find_first_not_of("0123456789.") == std::string_view::npos) {
    return invalid(concat(quote(text), " has no unit"),
                   "add one of ms, s, m, h or d, as in 15m or 7d");
  }
  if (text.contains('M') && !lower_case(text).contains("ms") && !lower_case(text).contains("min")) {
    return invalid(concat(quote(text), " could mean minutes or months"),
                   "write m for minutes, or use days, as in 210d");
  }
  return parse_duration(text);
}

}  // namespace keys

namespace {

using namespace keys;

// Below this the kernel kills even a shell as it starts.
constexpr uint64_t kLeastMemory = 4ULL << 20U;
// A file system needs room for its own records.
constexpr uint64_t kLeastDisk = 8ULL << 20U;
constexpr int64_t kMostProcesses = 4'194'304;  // PID_MAX_LIMIT
constexpr size_t kMostKeyDots = 4096;

// A number, bare or in quotes.
std::optional<double> number_of(const toml::node& node) {
  if (const auto* text = node.as_string()) {
    const std::string digits(trim(text->get()));
    if (digits.empty() || digits.find_first_not_of("0123456789.") != std::string::npos ||
        digits == "." || std::ranges::count(digits, '.') > 1) {
      return std::nullopt;
    }
    return std::strtod(digits.c_str(), nullptr);
  }
  return node.is_number() ? node.value<double>() : std::nullopt;
}

Result<> read_name(const toml::node& node, Environment& environment) {
  CARREL_TRY(std::string name, text_of(node, R"(name = "support")"));
  CARREL_CHECK(check_environment_name(name));
  if (!environment.name.empty() && name != environment.name) {
    return invalid(concat(quote(name), " is not ", quote(environment.name),
                          ", the name that it is being stored under"),
                   "make the two agree, or leave the key out");
  }
  if (environment.name.empty() && name == kDefaultEnvironment) {
    return invalid("'default' is the built-in environment, which a file cannot replace by itself",
                   "choose another name, or use: carrel env apply FILE --name default");
  }
  environment.name = std::move(name);
  return {};
}

Result<> read_image(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.image, text_of(node, R"(image = "host")"));
  if (is_digest(environment.image)) return {};
  CARREL_TRY(const ImageReference reference, parse_image_reference(environment.image));
  environment.image = reference.name();
  return {};
}

Result<> read_provider(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.provider, text_of(node, R"(provider = "local")"));
  if (environment.provider == kLocalProvider) return {};
  return fail(Code::unknown_provider, concat("there is no provider ", quote(environment.provider)),
              R"(this version has one provider: provider = "local")");
}

Result<> read_variable(std::string_view name, const toml::node& node, Environment& environment) {
  CARREL_TRY(std::string value, text_of(node, concat(printable(name), R"( = "1")")));
  CARREL_CHECK(check_variable(name, value));
  if (value.find("${secret:") != std::string::npos) {
    return invalid("a secret cannot be put into a sandbox's variables",
                   "remove the reference; everything in env is readable inside the sandbox");
  }
  environment.variables.emplace(name, std::move(value));
  return {};
}

Result<uint64_t> size_of(const toml::node& node, uint64_t least, std::string_view example) {
  CARREL_TRY(const std::string text,
             node.is_integer() ? concat(node.as_integer()->get()) : text_of(node, example));
  CARREL_TRY(const uint64_t bytes, parse_size(text));
  if (bytes >= least) return bytes;
  return invalid(
      concat(format_size(bytes), " is too little to start a program"),
      concat("give at least ", format_size(least), ", with its unit; for example: ", example));
}

Result<> read_memory(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.limits.memory_bytes, size_of(node, kLeastMemory, R"(memory = "2GiB")"));
  return {};
}

Result<> read_disk(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.limits.disk_bytes, size_of(node, kLeastDisk, R"(disk = "10GiB")"));
  return {};
}

Result<> read_processes(const toml::node& node, Environment& environment) {
  const double count = number_of(node).value_or(0);
  if (count < 1 || count > kMostProcesses || count != std::floor(count)) {
    return invalid(concat("expected a whole number from 1 to ", kMostProcesses),
                   "for example: processes = 1024");
  }
  environment.limits.processes = static_cast<uint64_t>(count);
  return {};
}

Result<> read_cpus(const toml::node& node, Environment& environment) {
  const double cpus = number_of(node).value_or(0);
  if (std::isnan(cpus) || cpus < 0.01 || cpus > 8192) {
    return invalid("expected a number from 0.01 to 8192", "for example: cpus = 2, or cpus = 0.5");
  }
  environment.limits.cpu_millis = static_cast<uint64_t>(std::llround(cpus * 1000));
  return {};
}

template <std::chrono::milliseconds Lifetime::* member>
Result<> read_lifetime(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.lifetime.*member, duration_of(node, R"(sleep_after = "15m")"));
  return {};
}

Result<> read_shell(const toml::node& node, Environment& environment) {
  if (!node.is_boolean()) {
    return invalid("expected true or false, without quotes", "for example: shell = false");
  }
  environment.shell_tools = node.as_boolean()->get();
  return {};
}

Result<> not_built(const toml::node& /*node*/, Environment& /*environment*/) {
  return invalid("this version of Carrel does not support the key",
                 "remove it; Carrel refuses a setting that it would not act on");
}

constexpr auto kKeys = std::to_array<Key>({
    {"", "name", read_name},
    {"", "image", read_image},
    {"", "provider", read_provider},
    {"", "env", nullptr},
    {"", "limits", nullptr},
    {"", "tools", nullptr},
    {"limits", "memory", read_memory},
    {"limits", "processes", read_processes},
    {"limits", "cpus", read_cpus},
    {"limits", "disk", read_disk},
    {"tools", "shell", read_shell},
    {"", "lifetime", nullptr},
    {"lifetime", "sleep_after", read_lifetime<&Lifetime::sleep_after>},
    {"lifetime", "reset_after", read_lifetime<&Lifetime::reset_after>},
    {"", "bundles", not_built},
    {"", "bundle_store", not_built},
    {"", "harness", not_built},
    {"", "model", not_built},
    {"", "providers", not_built},
    {"tools", "grants", not_built},
    {"tools", "optional", not_built},
    {"tools", "ask", not_built},
    {"tools", "expose", not_built},
    {"tools", "mcp", not_built},
    {"tools", "http", not_built},
    {"tools", "client", not_built},
});

const std::vector<Key>& all_keys() {
  static const std::vector<Key> all = [] {
    std::vector<Key> joined(kKeys.begin(), kKeys.end());
    std::ranges::copy(boundary_keys(), std::back_inserter(joined));
    return joined;
  }();
  return all;
}

std::string dotted(std::string_view table, std::string_view name) {
  return table.empty() ? std::string(name) : concat(table, ".", name);
}

std::string hint_for_unknown(std::string_view table, std::string_view name) {
  std::vector<std::string_view> siblings;
  for (const Key& key : all_keys()) {
    if (key.table == table) siblings.push_back(key.name);
    if (key.table == table || key.name != name) continue;
    return key.table.empty()
               ? concat(quote(name), " belongs at the top of the file, before any [table]")
               : concat("did you mean ", quote(dotted(key.table, name)), "? It belongs under [",
                        key.table, "]");
  }
  return concat("did you mean ", quote(dotted(table, nearest(name, siblings))), "?");
}

class FileReader {
 public:
  explicit FileReader(std::string_view path) : path_(path) {}

  Result<> read_table(const toml::table& table, std::string_view table_name,
                      Environment& environment) const {
    // The parser sorts keys by name, but people expect to hear about the first fault in the file.
    std::vector<std::pair<const toml::key*, const toml::node*>> entries;
    for (const auto& [key, node] : table) entries.emplace_back(&key, &node);
    std::ranges::sort(entries, {}, [](const auto& entry) { return entry.first->source().begin; });
    for (const auto& [key, node] : entries) {
      CARREL_CHECK(read_entry(table_name, *key, *node, environment));
    }
    return {};
  }

  std::unexpected<Error> at_line(size_t line, Error error) const {
    if (error.code == Code::invalid_request) error.code = Code::invalid_environment;
    if (!path_.empty()) error.message = concat(printable(path_), ":", line, ": ", error.message);
    return std::unexpected(std::move(error));
  }

 private:
  Result<> read_tables(const toml::array& list, const Key& key, Environment& environment) const {
    const std::string name = dotted(key.table, key.name);
    for (const toml::node& entry : list) {
      CARREL_CHECK(key.read(entry, environment));
      CARREL_CHECK(read_table(*entry.as_table(), name, environment));
      Result<> whole = key.finish(entry, environment);
      if (whole) continue;
      whole.error().message = concat(name, ": ", whole.error().message);
      return at_line(entry.source().begin.line, std::move(whole.error()));
    }
    return {};
  }

  Result<> read_entry(std::string_view table, const toml::key& key, const toml::node& node,
                      Environment& environment) const {
    const size_t line = key.source().begin.line;
    const std::string name = dotted(table, key.str());
    const auto known = std::ranges::find_if(
        all_keys(), [&](const Key& each) { return each.table == table && each.name == key.str(); });
    Result<> read;
    if (table == "env") {
      read = read_variable(key.str(), node, environment);
    } else if (known == all_keys().end()) {
      return at_line(line, {Code::invalid_environment, concat("unknown key ", quote(name)),
                            hint_for_unknown(table, key.str())});
    } else if (known->finish != nullptr) {
      const auto* list = node.as_array();
      if (list != nullptr && (list->empty() || list->is_array_of_tables()))
        return read_tables(*list, *known, environment);
      read = invalid("expected a list of tables",
                     concat("write [[", name, "]], with two brackets, above each entry"));
    } else if (known->read != nullptr) {
      read = known->read(node, environment);
    } else if (const auto* inner = node.as_table()) {
      return read_table(*inner, known->name, environment);
    } else {
      read = invalid("expected a table", concat("write [", name, "] and put its keys below it"));
    }
    if (read) return {};
    read.error().message = concat(printable(name), ": ", read.error().message);
    return at_line(line, std::move(read.error()));
  }

  std::string_view path_;
};

// The parser recurses once for each part of a dotted key and sets no limit of its own, so a file
// could overflow the daemon's stack. This counts the dots that are in no string or comment.
std::optional<size_t> line_of_excess_dot(std::string_view text) {
  std::string_view closer;
  size_t dots = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (closer.starts_with('"') && rest[0] == '\\') {
      ++at;
    } else if (!closer.empty()) {
      if (!rest.starts_with(closer)) continue;
      // A long string may end with more quotes than the three that close it.
      if (closer.size() == 3) at += std::min(rest.find_first_not_of(closer[0]), rest.size()) - 1;
      closer = {};
    } else if (rest[0] == '#') {
      closer = "\n";
    } else if (rest[0] == '"' || rest[0] == '\'') {
      closer = rest.substr(0, rest.starts_with(std::string(3, rest[0])) ? 3 : 1);
      at += closer.size() - 1;
    } else if (rest[0] == '.' && ++dots > kMostKeyDots) {
      return 1 + std::ranges::count(text.substr(0, at), '\n');
    }
  }
  return std::nullopt;
}

// The file's stem for people, and a hash of its path so that two files never collide.
std::string name_from_path(const std::string& path) {
  const std::string file = name_of(path);
  const std::string stem = file.substr(0, std::min<size_t>(file.rfind('.'), 40));
  return concat(is_environment_name(stem) ? stem : "file", "-", stable_hash(path).substr(0, 12));
}

}  // namespace

Result<Environment> parse_environment(const EnvironmentFile& file, std::string_view stored_as) {
  if (file.text.size() > kLargestEnvironmentFile) return environment_file_too_large(file.path);
  const FileReader reader(file.path);
  if (file.text.starts_with("\xFF\xFE") || file.text.starts_with("\xFE\xFF")) {
    return reader.at_line(
        1, {Code::invalid_environment, "the file is UTF-16", "save it as UTF-8, which TOML needs"});
  }
  if (const auto line = line_of_excess_dot(file.text)) {
    return reader.at_line(
        *line, {Code::too_large, concat("the keys have over ", kMostKeyDots, " dots in all"),
                "check that -e names the right file"});
  }
  const toml::parse_result parsed = toml::parse(file.text);
  if (!parsed) {
    return reader.at_line(
        parsed.error().source().begin.line,
        {Code::invalid_environment, printable(parsed.error().description()),
         is_utf8(file.text) ? R"(the file must be TOML: key = "value", with straight quotes)"
                            : "save the file as UTF-8, which TOML needs"});
  }
  Environment environment;
  environment.name = stored_as;
  if (file.path.starts_with('/')) environment.boundary.file = file.path;
  CARREL_CHECK(reader.read_table(parsed.table(), "", environment));
  if (environment.name.empty()) environment.name = name_from_path(file.path);
  // Someone who asks only for a late sleep does not expect a reset before it.
  if (Lifetime& lifetime = environment.lifetime;
      !parsed.table()["lifetime"]["reset_after"] && lifetime.sleep_after >= lifetime.reset_after) {
    lifetime.reset_after += lifetime.sleep_after;
  }
  return environment;
}

}  // namespace carrel

// Performs a wire::CopyNpmIndex. Each file of the index is named by the SHA-256 of a key, and has a
// line for each response: the SHA-1 of a JSON text, a tab, and that text.
#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "lib/json/json.h"
#include "model/environment/accounts.h"
#include "model/policy/credentials.h"
#include "overlays/entry.h"
#include "programs/content/calls.h"

namespace carrel::content {
namespace {

constexpr std::string_view kIndexFolder = "index-v5";
constexpr std::string_view kRequestKeyPrefix = "make-fetch-happen:request-cache:";
constexpr std::string_view kPublicNpmRegistry = "https://registry.npmjs.org/";
constexpr size_t kLargestIndexFile = size_t{1} << 20U;

// The texts of an index's files, by their paths in the cache.
using IndexFiles = std::map<std::string, std::string>;

std::vector<std::string> index_paths(const std::string& cache) {
  std::vector<std::string> paths{std::string(kIndexFolder)};
  for (int depth = 0; depth < 3; ++depth) {
    for (const std::string& folder : std::exchange(paths, {})) {
      for (const std::string& name : names_in(concat(cache, "/", folder)))
        paths.push_back(concat(folder, "/", name));
    }
  }
  return paths;
}

json::object only_members(const json::object* all, std::initializer_list<std::string_view> keys) {
  json::object kept;
  for (const std::string_view key : keys) {
    if (const json::string* value = string_at(all, key)) kept[key] = *value;
  }
  return kept;
}

// Builds the entry anew from known members, since npm also stores any header that a response varies
// by, Authorization too. With `is_alias` it is always stale, so only an npm that is offline uses
// it.
void add_entry(IndexFiles& files, const json::object& entry, const std::string& url,
               bool is_alias) {
  const json::object* metadata = object_at(&entry, "metadata");
  const json::object* response = object_at(metadata, "resHeaders");
  json::object headers = only_members(response, {"content-type", "content-encoding"});
  if (is_alias) {
    headers["cache-control"] = "no-cache";
  } else {
    for (const auto& [name, value] :
         only_members(response, {"cache-control", "date", "etag", "expires", "last-modified"}))
      headers[name] = value;
  }
  const json::object* options = object_at(metadata, "options");
  const std::string key = concat(kRequestKeyPrefix, url);
  const std::string text = json_text(json::object{
      {"key", key},
      {"integrity", text_at(&entry, "integrity")},
      {"time", count_at(&entry, "time")},
      {"size", count_at(&entry, "size")},
      {"metadata",
       json::object{{"time", count_at(metadata, "time")},
                    {"url", url},
                    {"reqHeaders", only_members(object_at(metadata, "reqHeaders"), {"accept"})},
                    {"resHeaders", std::move(headers)},
                    {"options", json::object{{"compress", flag_at(options, "compress")}}}}}});
  Sha256 hash;
  hash.add(key);
  const std::string name = to_hex(hash.bytes());
  files[concat(kIndexFolder, "/", name.substr(0, 2), "/", name.substr(2, 2), "/",
               name.substr(4))] += concat("\n", to_hex(sha1_of(text)), "\t", text);
}

// A registry has a package's metadata at NAME, and its archives at NAME/-/FILE.tgz. Returns where
// NAME starts, or nullopt for any other URL, which may be a secret in itself.
std::optional<size_t> start_of_package(const std::string& url, bool is_json) {
  const size_t dash = url.find("/-/");
  const bool is_archive = dash != std::string::npos && url.ends_with(".tgz");
  if (url.contains('?') || (!is_archive && (!is_json || dash != std::string::npos)))
    return std::nullopt;
  const std::string_view package = std::string_view(url).substr(0, dash);
  const size_t last = package.rfind('/');
  const size_t scope = package.substr(0, last).rfind('/') + 1;
  return package.substr(scope).starts_with('@') ? scope : last + 1;
}

class IndexVetter {
 public:
  explicit IndexVetter(const wire::CopyNpmIndex& call) : call_(call) {}

  IndexFiles run() {
    for (const std::string& path : index_paths(call_.cache)) {
      const std::string text =
          read_file(concat(call_.cache, "/", path), kLargestIndexFile).value_or("");
      for (const std::string_view line : split(text, '\n')) take(line);
    }
    // Where both exist, the user's own registry counts, as it does on the host.
    aliases_.merge(files_);
    return std::move(aliases_);
  }

 private:
  void take(std::string_view line) {
    const Result<json::value> parsed = parse_json(line.substr(line.find('\t') + 1), "an entry");
    if (!parsed || !parsed->is_object()) return;
    const json::object* entry = &parsed->get_object();
    const json::object* metadata = object_at(entry, "metadata");
    const std::string key = text_at(entry, "key");
    if (!key.starts_with(kRequestKeyPrefix) || text_at(entry, "integrity").empty() ||
        count_at(metadata, "status") != 0)
      return;
    const std::string url = key.substr(kRequestKeyPrefix.size());
    const bool is_json =
        text_at(object_at(metadata, "resHeaders"), "content-type").contains("json");
    const std::optional<size_t> start = start_of_package(url, is_json);
    if (!start) return;
    const std::string registry = url.substr(0, *start);
    const std::string name = url.substr(*start);
    const bool is_own = registry == registry_of(name);
    if (is_own || !has_token_in_url(registry)) add_entry(files_, *entry, url, false);
    // Without the preset @npm, npm in the sandbox knows only the public registry.
    if (is_own && registry != kPublicNpmRegistry)
      add_entry(aliases_, *entry, concat(kPublicNpmRegistry, name), true);
  }

  // The slash after a scope may be written as %2f.
  std::string registry_of(const std::string& name) const {
    auto found = call_.registries.find(name.substr(0, name.find_first_of("%/")));
    if (found == call_.registries.end()) found = call_.registries.find("");
    if (found == call_.registries.end()) return "";
    return found->second + (found->second.ends_with('/') ? "" : "/");
  }

  const wire::CopyNpmIndex& call_;
  IndexFiles files_;
  IndexFiles aliases_;
};

// The sandbox's user must own all of it, because npm rewrites a file of the index as it reads it.
Result<> write_index_file(const Work& work, const Fd& layer, const std::string& path,
                          const std::string& text) {
  const auto give_to_user = [&](const std::string& each) {
    return work.ids().whole_range ? work.set_owner(layer.get(), each, kUserId, kUserId)
                                  : Result<>();
  };
  for (size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;) {
    if (::mkdirat(layer.get(), path.substr(0, end).c_str(), 0755) == 0)
      CARREL_CHECK(give_to_user(path.substr(0, end)));
  }
  CARREL_CHECK(replace_file(path_of(layer.get(), path), text, 0644));
  return give_to_user(path);
}

}  // namespace

Result<Image> perform(Work& work, const wire::CopyNpmIndex& call) {
  const IndexFiles wanted = IndexVetter(call).run();
  CARREL_CHECK(make_directories(call.layer, 0755));
  CARREL_TRY(const Fd layer, open_path(call.layer, O_PATH | O_DIRECTORY));
  for (const std::string& path : index_paths(call.layer)) {
    if (!wanted.contains(path)) ::unlinkat(layer.get(), path.c_str(), 0);
  }
  for (const auto& [path, text] : wanted) {
    if (overlays::read_entry(layer.get(), path, SIZE_MAX).value_or("") != text)
      CARREL_CHECK(write_index_file(work, layer, path, text));
  }
  return Image();
}

}  // namespace carrel::content

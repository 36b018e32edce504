#include "services/turns/harness/profile.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "storage/pinned_packages.h"

namespace carrel::turns {
namespace {

// NOLINTBEGIN(modernize-use-designated-initializers)
constexpr auto kHarnessFiles = std::to_array<EmbeddedFile>({
#include "harness_files.inc"
});
// NOLINTEND(modernize-use-designated-initializers)

#ifdef __aarch64__
constexpr std::string_view kNpmProcessor = "arm64";
#else
constexpr std::string_view kNpmProcessor = "x64";
#endif

constexpr std::string_view kNpmRegistry = "https://registry.npmjs.org";

std::string_view embedded(std::string_view name) { return embedded_text(kHarnessFiles, name); }

json::object embedded_json(std::string_view name) {
  return parse_json(embedded(name), name)->as_object();
}

bool needs_node(std::string_view name) {
  return embedded(concat(name, "/profile.json")).contains("{bundle}/node/");
}

Profile read_profile(std::string_view name) {
  Profile profile{.name = std::string(name), .data = embedded_json(concat(name, "/profile.json"))};
  profile.title = text_at(&profile.data, "title");
  for (const std::string& api : texts_at(&profile.data, "apis"))
    profile.apis.push_back(parse_model_api(api).value());
  profile.pin = stable_hash(concat(embedded(concat(name, "/package-lock.json")),
                                   needs_node(name) ? embedded("node.json") : ""));
  return profile;
}

bool fits_machine(const json::object* entry) {
  const auto allows = [&](std::string_view key, std::string_view ours) {
    const std::vector<std::string> listed = texts_at(entry, key);
    const bool only_excludes =
        std::ranges::all_of(listed, [](const std::string& each) { return each.starts_with('!'); });
    return only_excludes ? std::ranges::count(listed, concat("!", ours)) == 0
                         : std::ranges::count(listed, ours) > 0;
  };
  return allows("os", "linux") && allows("cpu", kNpmProcessor) && allows("libc", "glibc");
}

// Repeats each list entry that contains {up}, once for each of the `depth` parent folders and once
// for the working directory.
void expand_up(json::value& value, size_t depth) {
  constexpr std::string_view kUp = "{up}";
  if (value.is_object()) {
    for (auto& member : value.get_object()) expand_up(member.value(), depth);
  }
  if (!value.is_array()) return;
  for (json::value& entry : std::exchange(value.get_array(), {})) {
    const std::string text = entry.is_string() ? std::string(entry.get_string()) : "";
    const size_t at = text.find(kUp);
    if (at == std::string::npos) value.get_array().push_back(std::move(entry));
    for (size_t up = depth + 1; at != std::string::npos && up-- > 0;)
      value.get_array().emplace_back(
          std::string(text).replace(at, kUp.size(), join(std::vector<std::string>(up, "../"), "")));
  }
}

json::object patched(const json::object& data, std::span<const std::string_view> conditions) {
  const auto holds = [&](std::string_view wanted) {
    const bool is_negated = wanted.starts_with('!');
    return (std::ranges::count(conditions, wanted.substr(is_negated ? 1 : 0)) > 0) != is_negated;
  };
  json::value result = data;
  const json::array* patches = array_at(&data, "when");
  for (const json::value& patch : patches != nullptr ? *patches : json::array()) {
    if (std::ranges::all_of(texts_at(patch.if_object(), "if"), holds)) merge_patch(result, patch);
  }
  return std::move(result.get_object());
}

}  // namespace

std::string filled(std::string_view text, const Places& places) {
  // As the inside of a string of JSON or TOML.
  const std::string project = json_string(places.project);
  const std::array<std::pair<std::string_view, std::string_view>, 7> values{
      {{"{project}", std::string_view(project).substr(1, project.size() - 2)},
       {"{url}", places.url},
       {"{key}", places.key},
       {"{model}", places.model},
       {"{bundle}", places.bundle},
       {"{state}", places.state},
       {"{shim}", kShimProgram}}};
  std::string result;
  while (!text.empty()) {
    const auto* found = std::ranges::find_if(
        values, [&](const auto& each) { return text.starts_with(each.first); });
    result += found != values.end() ? found->second : text.substr(0, 1);
    text.remove_prefix(found != values.end() ? found->first.size() : 1);
  }
  return result;
}

void merge_patch(json::value& target, const json::value& patch) {
  if (!patch.is_object()) return void(target = patch);
  json::object& members = target.is_object() ? target.get_object() : target.emplace_object();
  for (const auto& [key, value] : patch.get_object())
    value.is_null() ? void(members.erase(key)) : merge_patch(members[key], value);
}

std::string Profile::default_model(ModelApi api,
                                   std::span<const std::string_view> conditions) const {
  const json::object chosen = patched(data, conditions);
  return text_at(object_at(&chosen, "default_model"), api_info_of(api).name);
}

std::span<const Profile> profiles() {
  static const std::vector<Profile> all = [] {
    std::vector<Profile> read;
    std::ranges::transform(kHarnessNames, std::back_inserter(read), read_profile);
    return read;
  }();
  return all;
}

const Profile* find_profile(std::string_view name) {
  const auto found = std::ranges::find(profiles(), name, &Profile::name);
  return found != profiles().end() ? &*found : nullptr;
}

std::vector<std::string> pinned_versions(const Profile& profile) {
  const json::object lock = embedded_json(profile.name + "/package-lock.json");
  const json::object* packages = object_at(&lock, "packages");
  std::vector<std::string> versions;
  for (const std::string_view list : {"dependencies", "optionalDependencies"}) {
    const json::object* wanted = object_at(object_at(packages, ""), list);
    for (const auto& [name, version] : wanted != nullptr ? *wanted : json::object()) {
      if (fits_machine(object_at(packages, concat("node_modules/", std::string_view(name)))))
        versions.push_back(
            concat(std::string_view(name), "@", std::string_view(version.as_string())));
    }
  }
  return versions;
}

Result<std::vector<wire::Package>> packages_of(const Profile& profile,
                                               std::span<const std::string> variables) {
  std::vector<wire::Package> packages;
  if (needs_node(profile.name)) {
    const json::object node = embedded_json("node.json");
    packages = conda_packages(&node, variables);
    if (packages.empty())
      return fail(Code::unknown_harness,
                  concat(profile.title, " needs Node, and Carrel pins none for ", kCondaPlatform),
                  "put the harness in an image, and name it with [harness] command");
    for (wire::Package& each : packages) {
      each.folder = "node";
      each.keep = texts_at(&node, "keep");
    }
  }
  const json::object lock = embedded_json(profile.name + "/package-lock.json");
  for (const auto& [folder, entry] : lock.at("packages").as_object()) {
    if (folder.empty() || !fits_machine(entry.if_object())) continue;
    packages.push_back({at_mirror(text_at(entry.if_object(), "resolved"), kNpmRegistry,
                                  kNpmMirrorVariables, variables),
                        text_at(entry.if_object(), "integrity"), folder});
  }
  return packages;
}

Launch launch_of(const Profile& profile, std::span<const std::string_view> conditions,
                 const Places& places) {
  json::value chosen = patched(profile.data, conditions);
  expand_up(chosen, std::max<size_t>(split(places.directory, '/').size(), 1) - 1);
  const json::object* data = chosen.if_object();
  Launch launch{.mcp_in_session = data->at("mcp_in_session") == true,
                .opening_prompt = text_at(data, "opening_prompt")};
  for (const std::string& word : texts_at(data, "command"))
    launch.argv.push_back(filled(word, places));
  for (const auto& [name, value] : data->at("env").as_object())
    launch.variables.push_back(
        concat(std::string_view(name), "=", filled(value.as_string(), places)));
  const json::object& files = data->at("files").as_object();
  for (const auto& [path, content] : files) {
    const std::string text = content.is_object()  ? json_text(content)
                             : content.is_array() ? join(texts_at(&files, path), "\n")
                                                  : text_at(&files, path);
    // No placeholder's value needs escaping in any of these files' syntaxes: see
    // check_model_name().
    launch.files[filled(path, places)] = filled(text, places);
  }
  for (const std::string& path : texts_at(data, "merged_files"))
    launch.merged_files.push_back(filled(path, places));
  if (const json::object* meta = object_at(data, "session_meta")) launch.session_meta = *meta;
  return launch;
}

Launch launch_of(const std::vector<std::string>& command, std::optional<ModelApi> api,
                 const Places& places) {
  Launch launch{.argv = command};
  if (!api) return launch;
  const ModelApiInfo& api_info = api_info_of(*api);
  launch.variables = {
      concat(api_info.url_variable, "=", places.url, api == ModelApi::openai ? "/v1" : ""),
      concat(api_info.key_variable, "=", places.key)};
  if (!places.model.empty()) launch.variables.push_back("CARREL_MODEL=" + places.model);
  return launch;
}

}  // namespace carrel::turns

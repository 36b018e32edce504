#include "services/turns/model/server_tools.h"

#include <algorithm>

#include "lib/base/text.h"

namespace carrel::turns {
namespace {

constexpr std::string_view kFetchByUrl = "fetch_url";

// Whether the harness itself runs the tool's calls, or the tool only makes the vendor search the
// other tools.
bool stays_inside(const json::object& tool) {
  constexpr auto kTypes = std::to_array<std::string_view>(
      {"", "function", "custom", "namespace", "local_shell", "apply_patch"});
  constexpr auto kDatedTypes = std::to_array<std::string_view>(
      {"bash_", "text_editor_", "computer", "memory_", "tool_search"});
  const std::string type = text_at(&tool, "type");
  if (type == "shell") return text_at(object_at(&tool, "environment"), "type") == "local";
  return std::ranges::count(kTypes, type) > 0 ||
         std::ranges::any_of(kDatedTypes, [&](auto start) { return type.starts_with(start); });
}

// Some models search or run code without any tool in the request, and a router or a proxy can give
// them any name. So the only models that pass unchosen are those of the three vendors' own
// families, which harnesses use for titles, summaries and subagents.
bool needs_tool_to_search(std::string_view model) {
  constexpr auto kFamilies =
      std::to_array<std::string_view>({"claude-", "gemini-", "gpt-", "codex-", "o1", "o3", "o4"});
  return std::ranges::any_of(kFamilies, [&](auto start) { return model.starts_with(start); }) &&
         model.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") == std::string::npos &&
         !model.contains("search");
}

class Remover {
 public:
  explicit Remover(ModelApi api) : api_(api) {}

  ServerTools remove_from(json::object& body) {
    filter(body);
    if (json::value* items = body.if_contains("input"); items != nullptr && items->is_array()) {
      for (json::value& item : items->get_array()) {
        if (item.is_object()) filter(item.get_object());
      }
    }
    found_.are_needed = !found_.names.empty() && kept_ == 0;
    // A stored prompt or a cache can hold tools that the request does not show.
    for (const std::string_view key :
         {"mcp_servers", "web_search_options", "container", "prompt", "cachedContent",
          "cached_content", "plugins", "preset", "search_parameters", "enable_search"}) {
      const json::value* setting = body.if_contains(key);
      if (setting != nullptr && !setting->is_null() && *setting != json::array() &&
          *setting != false)
        need(key);
    }
    find_fetches(body);
    return std::move(found_);
  }

 private:
  void note(std::string_view name) {
    constexpr size_t kMostNames = 16;
    if (found_.names.size() < kMostNames && std::ranges::count(found_.names, name) == 0)
      found_.names.emplace_back(name);
  }

  void need(std::string_view name) {
    note(name);
    found_.are_needed = true;
  }

  // Removes the vendor's tools from `entry`. Returns false if nothing is left.
  bool keeps(json::value& entry) {
    if (!entry.is_object()) return true;
    json::object& tool = entry.get_object();
    if (api_ == ModelApi::gemini) {
      for (const auto& [key, value] : json::object(tool)) {
        if (key == "functionDeclarations" || key == "function_declarations") continue;
        note(key);
        tool.erase(key);
      }
    } else if (!stays_inside(tool)) {
      note(text_at(&tool, tool.contains("name") ? "name" : "type"));
      return false;
    }
    filter(tool);
    kept_ += tool.empty() ? 0 : 1;
    return !tool.empty();
  }

  void filter(json::object& holder) {
    json::value* tools = holder.if_contains("tools");
    if (tools == nullptr) return;
    // Google takes one entry in place of a list.
    if (!tools->is_array()) return void(keeps(*tools));
    json::array left;
    for (json::value& tool : tools->get_array()) {
      if (keeps(tool)) left.push_back(std::move(tool));
    }
    *tools = std::move(left);
  }

  // Finds pictures and documents that are given by URL, which the vendor would fetch.
  void find_fetches(const json::object& members) {
    for (const auto& [key, value] : members) {
      // These hold a tool's own data, in which any key may turn up.
      if (key == "tools" || key == "args" || key == "response" || key == "schema" ||
          (key == "input" && text_at(&members, "type").ends_with("tool_use")))
        continue;
      const bool names_file = (key == "source" && value.is_object()) || key == "image_url" ||
                              key == "file_url" || key == "video_url" || key == "audio_url" ||
                              key == "fileUri" || key == "file_uri";
      const std::string address = !names_file         ? ""
                                  : value.is_object() ? text_at(value.if_object(), "url")
                                                      : text_at(&members, key);
      if (!address.empty() && !address.starts_with("data:")) need(kFetchByUrl);
      find_fetches(value);
    }
  }

  void find_fetches(const json::value& value) {
    if (value.is_object()) find_fetches(value.get_object());
    if (!value.is_array()) return;
    for (const json::value& item : value.get_array()) find_fetches(item);
  }

  ModelApi api_;
  ServerTools found_;
  size_t kept_ = 0;
};

}  // namespace

ServerTools remove_server_tools(ModelApi api, json::value& body) {
  return body.is_object() ? Remover(api).remove_from(body.get_object()) : ServerTools();
}

std::optional<std::string> unchosen_model(std::string_view path, const json::value& body,
                                          std::string_view chosen) {
  // A router takes further models to fall back on.
  std::vector<std::string> models = texts_at(body.if_object(), "models");
  models.push_back(text_at(body.if_object(), "model"));
  constexpr std::string_view kInPath = "/models/";
  if (const size_t at = path.find(kInPath); at != std::string_view::npos)
    models.emplace_back(path.substr(0, path.rfind(':')).substr(at + kInPath.size()));
  const auto found = std::ranges::find_if(models, [&](const std::string& model) {
    return !model.empty() && model != chosen && !needs_tool_to_search(model);
  });
  return found != models.end() ? std::optional(*found) : std::nullopt;
}

}  // namespace carrel::turns

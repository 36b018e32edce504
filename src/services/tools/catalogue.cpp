#include "services/tools/catalogue.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/json/portable_schema.h"
#include "services/tools/tool.h"

namespace carrel::tools {
namespace {

std::string whole_source(std::string_view key) { return concat(key, "_*"); }

bool covers(const MissingTool& missing, std::string_view name) {
  return missing.name == name ||
         (missing.name.ends_with("_*") &&
          name.starts_with(std::string_view(missing.name).substr(0, missing.name.size() - 1)));
}

class Decision {
 public:
  Decision(Catalogue& catalogue, const ToolCaller& caller)
      : catalogue_(catalogue),
        facts_(catalogue.facts()),
        settings_(*facts_.environment.tools),
        caller_(caller) {}

  void make() {
    for (const Builtin& tool : builtin_tools()) take_builtin(tool);
    for (const DeclaredTool& tool : settings_.tools) take_declared(tool.name, {&tool});
    declared_ = settings_.tools.size();
    for (const BundleState& bundle :
         facts_.bundles ? facts_.bundles->all() : std::span<const BundleState>())
      take_bundle(bundle);
    take_servers();
    for (const auto& [key, reason] : catalogue_.sources.unusable_servers) {
      if (is_of_interest(settings_, caller_, key))
        lack(whole_source(key), concat("the server ", quote(key), " cannot be used: ", reason));
    }
    if (!caller_.only) note_unmet_names();
  }

 private:
  bool matters(const std::string& name) const {
    return (!caller_.only || *caller_.only == name) && is_granted(settings_, caller_.who, name);
  }

  void lack(std::string name, std::string reason, Code code = Code::tool_unavailable) {
    const bool is_optional = matches_any(settings_.optional, name);
    catalogue_.missing.push_back({std::move(name), std::move(reason), code, is_optional});
  }

  void offer(const std::string& name, decltype(Tool::source) source, std::string_view key) {
    catalogue_.offered.push_back(
        {name, std::move(source), matches_any(settings_.ask, name) || in_doubt_.contains(key)});
  }

  // The key of the bundle or server that a name or glob refers to. The longest matching key wins.
  // Empty if there is none, or if the glob matches a tool that the environment itself declares.
  std::string_view key_behind(const std::string& glob) const {
    if (std::ranges::any_of(settings_.tools, [&](const DeclaredTool& tool) {
          return matches_any({&glob, 1}, tool.name);
        }))
      return "";
    std::string_view longest;
    const auto consider = [&](const std::string& key) {
      if (glob.starts_with(key + "_") && key.size() > longest.size()) longest = key;
    };
    for (const auto& [key, reference] : settings_.bundles) consider(key);
    for (const ToolServer& server : settings_.servers) consider(server.key);
    return longest;
  }

  // An entry of tools.ask that matches no tool may be a typo for any tool of that bundle or server.
  // The intended tool must not run without approval, so all of them then need one.
  void guard_against_typos(const std::string& key,
                           const std::function<bool(const std::string& glob)>& is_met) {
    for (const std::string& glob : settings_.ask) {
      if (key_behind(glob) != key || is_met(glob)) continue;
      in_doubt_.insert(key);
      catalogue_.warnings.push_back(concat("tools.ask has ", quote(glob),
                                           ", which matches no tool, so every tool of ", quote(key),
                                           " needs an approval"));
    }
  }

  // Many environments have a tool of that name, which they keep.
  bool has_own_code_tool() const {
    const auto is_its_key = [](const ToolSources::Server& each) {
      return each.upstream->server().key == "run";
    };
    return std::ranges::count(settings_.tools, kCodeTool, &DeclaredTool::name) > 0 ||
           settings_.bundles.contains("run") ||
           std::ranges::any_of(catalogue_.sources.servers, is_its_key);
  }

  void take_builtin(const Builtin& tool) {
    const std::string name(tool.name);
    const bool inside = has_own_shell(caller_.frontend);
    if ((caller_.only && *caller_.only != name) || (inside && !tool.serves_inside)) return;
    const std::optional<Result<>>& kernel = catalogue_.sources.kernel;
    if (name == kCodeTool && (!kernel || has_own_code_tool())) return;
    if (name == kCodeTool && !*kernel) {
      if (caller_.only)
        catalogue_.missing.push_back({name,
                                      concat(kernel->error().message, "; ", kernel->error().hint),
                                      Code::unknown_tool, true});
      return;
    }
    if (tool.needs_review_mount &&
        !has_mount(facts_.environment.boundary.mounts, MountMode::review))
      return;
    if (tool.needs_shell && !inside && !facts_.environment.shell_tools) {
      catalogue_.missing.push_back(
          {name, "the environment sets tools.shell = false", Code::unknown_tool, true});
    } else if (tool.needs_shell && !facts_.shell_granted) {
      catalogue_.missing.push_back(
          {name, "this token lacks the grant 'shell'", Code::not_granted, true});
    } else {
      catalogue_.offered.push_back({name, &tool});
    }
  }

  void take_declared(const std::string& name, Tool::Declared declared) {
    if (!matters(name)) return;
    if (is_builtin_tool(name) || !taken_.insert(name).second) {
      // A revision of the environment may have added the other tool since the sandbox was created.
      return (void)catalogue_.warnings.emplace_back(
          concat("a bundle's tool is left out, because its name ", quote(name),
                 " collides with another's"));
    }
    if (declared.tool->kind == DeclaredTool::Kind::client && !caller_.answers_client_tools)
      return lack(name, "the caller's application answers it, and this caller cannot",
                  Code::tool_undeliverable);
    if (const auto found = catalogue_.sources.unusable.find(name);
        found != catalogue_.sources.unusable.end())
      return lack(name, found->second);
    offer(name, declared, declared.bundle != nullptr ? std::string_view(declared.bundle->key) : "");
  }

  bool declares(const std::string& key, const std::string& glob) const {
    const auto matches = [&](const DeclaredTool& tool) {
      return matches_any({&glob, 1}, offered_name(key, tool.name));
    };
    return facts_.bundles &&
           std::ranges::any_of(facts_.bundles->all(), [&](const BundleState& each) {
             return each.key == key && each.content &&
                    std::ranges::any_of(each.content->manifest.tools, matches);
           });
  }

  void take_bundle(const BundleState& bundle) {
    if (bundle.content) declared_ += bundle.content->manifest.tools.size();
    if (!is_of_interest(settings_, caller_, bundle.key)) return;
    if (!bundle.content)
      return lack(whole_source(bundle.key), concat("the bundle ", quote(bundle.key),
                                                   " is not mounted, because ", bundle.reason));
    if (!bundle.content->manifest.server)
      guard_against_typos(bundle.key,
                          [&](const std::string& glob) { return declares(bundle.key, glob); });
    for (const DeclaredTool& tool : bundle.content->manifest.tools)
      take_declared(offered_name(bundle.key, tool.name), {&tool, &bundle});
  }

  // Servers with fewer tools count against kMostTools first, so that a server with a huge list
  // crowds out no other.
  void take_servers() {
    std::vector<const ToolSources::Server*> by_size;
    by_size.reserve(catalogue_.sources.servers.size());
    for (const ToolSources::Server& server : catalogue_.sources.servers) by_size.push_back(&server);
    std::ranges::stable_sort(
        by_size, {}, [](const ToolSources::Server* each) { return each->upstream->known_tools(); });
    std::map<std::string, std::vector<Tool::Served>> claims;
    size_t total = declared_;
    for (const ToolSources::Server* server : by_size) {
      total += server->upstream->known_tools();
      if (server->listing) take_server(*server, total <= kMostTools, claims);
    }
    for (const auto& [name, served] : claims) {
      if (is_builtin_tool(name) || taken_.contains(name)) {
        catalogue_.warnings.push_back(
            concat("a tool of the server ", quote(served.front().upstream->server().key),
                   " is left out, because its name ", quote(name), " collides with another's"));
      } else if (served.size() > 1) {
        lack(name,
             "two servers have a tool of this name, so the names collide; give one another key");
      } else if (!served.front().tool->flaw.empty()) {
        lack(name, served.front().tool->flaw);
        // A server's flawed tool is optional unless tools.grants names it exactly. Otherwise one
        // such tool would fail every turn.
        if (std::ranges::count(settings_.grants, name) == 0)
          catalogue_.missing.back().is_optional = true;
      } else {
        offer(name, served.front(), served.front().upstream->server().key);
      }
    }
  }

  void take_server(const ToolSources::Server& server, bool has_room,
                   std::map<std::string, std::vector<Tool::Served>>& claims) {
    const ToolServer& settings = server.upstream->server();
    const auto& listing = *server.listing;
    if (!listing)
      return lack(whole_source(settings.key), about_server(settings, caller_.who, listing.error()));
    if (!has_room)
      return lack(whole_source(settings.key),
                  concat("with those of the server ", quote(settings.key),
                         ", there are more tools than the limit of ", kMostTools),
                  Code::too_large);
    const auto& tools = (*listing)->tools;
    for (const char* feature : {"resources", "prompts"}) {
      if (server.upstream->offers(feature))
        content_grants_.insert(concat(settings.key, "_", feature));
    }
    guard_against_typos(settings.key, [&](const std::string& glob) {
      return content_grants_.contains(glob) || declares(settings.key, glob) ||
             std::ranges::any_of(
                 tools, [&](const auto& each) { return matches_any({&glob, 1}, each.first); });
    });
    const auto [first, last] =
        caller_.only ? tools.equal_range(*caller_.only) : std::pair(tools.begin(), tools.end());
    for (const auto& [name, tool] : std::ranges::subrange(first, last)) {
      if (matters(name)) claims[name].push_back({&tool, server.upstream});
    }
    std::ranges::copy((*listing)->warnings, std::back_inserter(catalogue_.warnings));
  }

  // Reports as missing each exact name in tools.grants or tools.ask that no bundle or server
  // provides.
  void note_unmet_names() {
    std::set<std::string> accounted = content_grants_;
    for (const Tool& each : catalogue_.offered) accounted.insert(each.name);
    for (const auto& [list, names] :
         {std::pair{"grants", &settings_.grants}, std::pair{"ask", &settings_.ask}}) {
      for (const std::string& name : *names) {
        const auto explains = [&](const MissingTool& missing) { return covers(missing, name); };
        if (!is_glob(name) && matters(name) && !accounted.contains(name) &&
            std::ranges::none_of(catalogue_.missing, explains))
          lack(name,
               concat("tools.", list, " names it, and no bundle or server of this sandbox has it"));
      }
    }
  }

  Catalogue& catalogue_;
  const SandboxFacts& facts_;
  const ToolSettings& settings_;
  const ToolCaller& caller_;
  std::set<std::string> taken_;
  // KEY_resources and KEY_prompts, for the servers that have those. They name no tool.
  std::set<std::string> content_grants_;
  std::set<std::string, std::less<>> in_doubt_;
  size_t declared_ = 0;
};

// A tool in the format of MCP's tools/list.
json::object tool_json(const Tool& tool, const SandboxFacts& facts) {
  json::object shown;
  shown["name"] = tool.name;
  shown["description"] = "";
  std::visit(Cases{[&](const Builtin* builtin) {
                     shown["description"] = builtin->describe(facts);
                     shown["inputSchema"] = object_schema(builtin->parameters);
                     const bool reaches_out =
                         builtin->needs_shell ? !facts.environment.boundary.network.allow.empty()
                                              : !builtin->read_only;
                     shown["annotations"] = json::object{{"readOnlyHint", builtin->read_only},
                                                         {"openWorldHint", reaches_out}};
                   },
                   [&](const Tool::Declared& declared) {
                     shown["description"] = declared.tool->description;
                     shown["inputSchema"] =
                         Schema::parse(declared.tool->input_schema).value_or(Schema()).document();
                   },
                   [&](const Tool::Served& served) {
                     for (const auto& [key, value] : served.tool->details) shown[key] = value;
                     shown["inputSchema"] = served.tool->input.document();
                   }},
             tool.source);
  json::string& description = shown["description"].get_string();
  if (tool.asks)
    description.append(
        concat(description.empty() ? "" : " ", "Each call needs a person's approval."));
  return shown;
}

}  // namespace

std::string_view frontend_name(Frontend frontend) {
  constexpr std::array kNames{"mcp", "shim", "script", "command", "http", "turn"};
  return kNames.at(std::to_underlying(frontend));
}

std::string_view Tool::kind() const {
  constexpr std::array kDeclared{"bundle", "http", "client"};
  if (const auto* declared = std::get_if<Declared>(&source))
    return kDeclared.at(std::to_underlying(declared->tool->kind));
  return is_builtin() ? "builtin" : "mcp";
}

bool is_granted(const ToolSettings& settings, const Authority& who, const std::string& name) {
  return matches_any(settings.grants, name) && has_grant(who, name);
}

bool is_of_interest(const ToolSettings& settings, const ToolCaller& caller, std::string_view key) {
  if (caller.only)
    return caller.only->starts_with(concat(key, "_")) && !is_builtin_tool(*caller.only) &&
           is_granted(settings, caller.who, *caller.only);
  const auto reaches = [&](const std::string& glob) { return reaches_key(glob, key); };
  const std::vector<std::string>& of_token = caller.who.scope.grants;
  return std::ranges::any_of(settings.grants, reaches) &&
         (of_token.empty() || std::ranges::any_of(of_token, reaches));
}

Catalogue decide(ToolSources sources, const ToolCaller& caller) {
  Catalogue catalogue{std::move(sources)};
  Decision(catalogue, caller).make();
  return catalogue;
}

Result<const Tool*> find_tool(const Catalogue& catalogue, const Authority& who,
                              const std::string& name) {
  const auto offered = std::ranges::find(catalogue.offered, name, &Tool::name);
  if (offered != catalogue.offered.end()) return &*offered;
  // Check the grant first, so that an error does not reveal whether the tool exists.
  if (!is_builtin_tool(name) && !is_granted(*catalogue.facts().environment.tools, who, name))
    return fail(Code::not_granted, concat("no grant covers the tool ", quote(name)));
  const auto absent = std::ranges::find_if(
      catalogue.missing, [&](const MissingTool& each) { return covers(each, name); });
  if (absent != catalogue.missing.end())
    return fail(absent->code, concat(quote(name), " is not offered: ", absent->reason));
  return fail(Code::unknown_tool,
              concat("there is no tool ", quote(name),
                     is_builtin_tool(name) ? " inside the sandbox, which has its own shell" : ""));
}

json::array offered_json(const Catalogue& catalogue) {
  json::array all;
  for (const Tool& tool : catalogue.offered) {
    json::object shown = tool_json(tool, catalogue.facts());
    shown["kind"] = tool.kind();
    shown["ask"] = tool.asks;
    all.push_back(std::move(shown));
  }
  return all;
}

json::array listed_json(const Catalogue& catalogue, bool for_harness) {
  json::array listed;
  for (const Tool& tool : catalogue.offered) {
    if (!tool.is_builtin() && catalogue.facts().environment.tools->dispatch) continue;
    json::object shown = tool_json(tool, catalogue.facts());
    if (tool.is_builtin() || !for_harness || is_portable_schema(shown["inputSchema"]))
      listed.push_back(std::move(shown));
  }
  return listed;
}

json::array missing_json(const std::vector<MissingTool>& missing) {
  json::array all;
  for (const MissingTool& each : missing)
    all.push_back(json::object{{"name", each.name}, {"reason", to_utf8(each.reason)}});
  return all;
}

}  // namespace carrel::tools

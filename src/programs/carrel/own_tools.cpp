#include "programs/carrel/own_tools.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/config/own_user_settings.h"
#include "model/environment/command.h"
#include "model/plan/machine.h"
#include "model/plan/system_folders.h"
#include "model/policy/credentials.h"
#include "model/policy/toolchains.h"

namespace carrel::cli {
namespace {

using Inclusion = Toolchain::Inclusion;

// These choose a locale or a tool's version.
constexpr auto kChoiceVariables = std::to_array<const char*>(
    {"LANG", "LANGUAGE", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY",
     "LC_NUMERIC", "LC_TIME", "PYENV_VERSION", "RUSTUP_TOOLCHAIN", "CONDA_DEFAULT_ENV"});
// Each names the folder of one installation.
constexpr auto kPrefixVariables =
    std::to_array<const char*>({"VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "ASDF_DIR"});
// Their installers put each beside the user's own scripts, which stay out.
constexpr auto kLonePrograms = std::to_array<std::string_view>({"uv", "uvx", "mise", "asdf"});

std::string real_path(const std::string& path) { return absolute_path(path).value_or(path); }

bool is_in_image(const std::string& path) {
  return is_within(path, "/usr") || std::ranges::any_of(kSystemFolders, [&](std::string_view each) {
           return is_within(path, each);
         });
}

std::string read_settings(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  return read_file(path, kLargestToolSettings).value_or("");
}

std::optional<std::string> own_time_zone() {
  constexpr std::string_view kFolder = "zoneinfo/";
  if (auto given = environment_variable("TZ"); given && !given->ends_with("/etc/localtime"))
    return given;
  const std::string link = read_link(AT_FDCWD, "/etc/localtime").value_or("");
  const std::string name = link.contains(kFolder)
                               ? link.substr(link.find(kFolder) + kFolder.size())
                               : std::string(trim(read_settings("/etc/timezone")));
  return name.empty() ? std::nullopt : std::optional(name);
}

// Maven writes a repository's URL beside each package that it failed to find there.
bool has_maven_url_with_token(const std::string& folder) {
  const std::string settings = read_file(folder + "/settings.xml", kLargestSettings).value_or("");
  return std::ranges::any_of(split(settings, '<'), [](std::string_view element) {
    return element.starts_with("url>") && has_token_in_url(element);
  });
}

// Such a registry repeats the token in packages' metadata, which npm's cache keeps.
bool has_npm_url_with_token() {
  return std::ranges::any_of(find_unchecked_registries("@npm", own_user_settings()),
                             [](const OwnRegistry& each) { return !each.path_with_token.empty(); });
}

class ToolSearch {
 public:
  explicit ToolSearch(const std::string& top) : top_(top) {
    for (const Toolchain& kind : toolchains()) {
      if (kind.inclusion == Inclusion::when_recognised) continue;
      const std::string base = base_of(kind);
      const std::string path = plain_path(concat(base, "/", kind.part));
      if (base.starts_with('/') && exists(path))
        known_.push_back({&kind, base, path, real_path(path)});
    }
  }

  std::vector<Addition> run(const std::string& folder) {
    const std::string given = environment_variable("PATH").value_or("");
    for (const std::string_view entry : split(given, ':')) {
      if (entry.starts_with('/')) take_path_entry(plain_path(entry));
    }
    for (const char* name : kPrefixVariables) {
      const std::string prefix = environment_variable(name).value_or("");
      if (prefix.starts_with('/') &&
          (is_within(prefix, top_) || is_in_image(prefix) || bring(plain_path(prefix + "/bin"))))
        variables_[name] = prefix;
    }
    for (const std::string& place : std::set{top_, folder}) {
      for (const std::string& name : folders_in(place)) follow_virtualenv(concat(place, "/", name));
    }
    for (const Known& each : known_) {
      if (each.kind->inclusion != Inclusion::when_used) add(each, each.path);
    }
    add_default_versions();
    add_cargo_settings();
    for (const char* name : kChoiceVariables) {
      if (const auto value = environment_variable(name)) variables_[name] = *value;
    }
    if (const auto zone = own_time_zone()) variables_["TZ"] = *zone;
    if (variables_.contains("CARGO_HOME")) add_to_path(variables_["CARGO_HOME"] + "/bin");
    for (const std::string_view entry : split(kSystemPath, ':')) add_to_path(std::string(entry));
    variables_["PATH"] = join(path_, ":");
    return additions();
  }

 private:
  struct Known {
    const Toolchain* kind;
    // What its variable names, what comes of that, and the same without links.
    std::string base;
    std::string path;
    std::string real;
  };

  std::string base_of(const Toolchain& kind) const {
    if (const auto named =
            kind.variable != nullptr ? environment_variable(kind.variable) : std::nullopt)
      return *named;
    for (const auto& [start, variable] :
         {std::pair{".cache/", "XDG_CACHE_HOME"}, std::pair{".local/share/", "XDG_DATA_HOME"}}) {
      const auto moved = environment_variable(variable);
      if (moved && kind.usual_path.starts_with(start))
        return resolve_against(*moved, kind.usual_path.substr(std::string_view(start).size()));
    }
    return home_.empty() ? "" : resolve_against(home_, kind.usual_path);
  }

  void add_to_path(const std::string& folder) {
    if (std::ranges::count(path_, folder) == 0) path_.push_back(folder);
  }

  bool add(std::string_view name, const std::string& path) {
    const std::string real = real_path(path);
    if (is_within(path, top_) || is_within(top_, real) || is_within(real_path(home_), real) ||
        !parse_mount_target(path) || ::access(path.c_str(), R_OK) != 0)
      return false;
    found_.emplace(path, name);
    return true;
  }

  bool add(const Known& known, const std::string& path) {
    if (known.kind->name == kMavenRepository && has_maven_url_with_token(parent_of(path)))
      return false;
    if (known.kind->name == kNpmCache && has_npm_url_with_token()) return false;
    if (!add(known.kind->name, path)) return false;
    // NVM_DIR would promise a script that does not come.
    if (known.kind->inclusion != Inclusion::as_cache && known.kind->name != "nvm")
      variables_.emplace(known.kind->variable, known.base);
    return true;
  }

  bool bring_known(const std::string& path) {
    return std::ranges::any_of(known_, [&](const Known& each) {
      return each.kind->inclusion != Inclusion::as_cache &&
             ((is_within(path, each.path) && add(each, each.path)) ||
              (is_within(path, each.real) && add(each, each.real)));
    });
  }

  // Brings the toolchain that holds a folder of programs. Returns false if there is none.
  bool bring(const std::string& folder) {
    const std::string prefix = parent_of(folder);
    if (bring_known(folder)) {
      follow_virtualenv(prefix);
      return true;
    }
    if (exists(prefix + "/pyvenv.cfg")) {
      follow_virtualenv(prefix);
      return add(kVirtualenvToolchain, prefix);
    }
    if (exists(prefix + "/conda-meta")) return add(kCondaToolchain, prefix);
    const std::vector<std::string_view> names = split(folder, '/');
    return names.size() >= 2 && names[0] == "opt" && add(kOptToolchain, concat("/opt/", names[1]));
  }

  // A repository can write this file and these links, so they bring nothing but a Python.
  void follow_virtualenv(const std::string& virtualenv) {
    if (!exists(virtualenv + "/pyvenv.cfg")) return;
    constexpr int kMostLinks = 16;
    std::string program = virtualenv + "/bin/python";
    for (int links = 0; links < kMostLinks; ++links) {
      const Result<std::string> target = read_link(AT_FDCWD, program);
      if (!target) break;
      program = plain_path(resolve_against(parent_of(program), *target));
      bring_python(parent_of(parent_of(program)));
    }
    const std::string settings = read_settings(virtualenv + "/pyvenv.cfg");
    for (const std::string_view line : split(settings, '\n')) {
      if (trim(line.substr(0, line.find('='))) == "home")
        bring_python(parent_of(plain_path(trim(line.substr(line.find('=') + 1)))));
    }
  }

  void bring_python(const std::string& spelled) {
    for (const std::string& prefix : std::set{spelled, real_path(spelled)}) {
      const auto is_library = [&](const std::string& name) {
        return exists(concat(prefix, "/lib/", name, "/os.py"));
      };
      if (is_in_image(prefix) || is_within(real_path(prefix), top_) ||
          std::ranges::none_of(folders_in(prefix + "/lib"), is_library) || bring_known(prefix) ||
          prefix != real_path(prefix))
        continue;
      if (exists(prefix + "/conda-meta")) add(kCondaToolchain, prefix);
      if (is_within(parent_of(prefix), "/opt")) add(kOptToolchain, prefix);
    }
  }

  void take_path_entry(const std::string& folder) {
    // A link in the project is not followed, since the repository decides where it leads.
    if (is_within(folder, top_)) {
      follow_virtualenv(parent_of(folder));
      return add_to_path(folder);
    }
    if (!exists(folder)) return;
    const std::string real = real_path(folder);
    if (is_in_image(folder) && is_in_image(real)) return add_to_path(folder);
    if (!is_in_image(folder) && bring(folder)) return add_to_path(folder);
    // fnm's entry is a link that is made for each shell.
    if (real != folder && (is_in_image(real) || bring(real))) return add_to_path(real);
    add_to_path(folder);
    left_out_.insert(folder);
    take_lone_programs(folder);
  }

  void take_lone_programs(const std::string& folder) {
    for (const std::string_view name : kLonePrograms) {
      if (!add(kFileToolchain, resolve_against(folder, name)) || name != "uv") continue;
      for (const Known& each : known_) {
        if (each.kind->name == name) add(each, each.path);
      }
    }
    // uv links its Pythons there.
    for (const std::string& name :
         is_within(folder, home_) ? names_in(folder) : std::vector<std::string>()) {
      const std::string link = resolve_against(folder, name);
      if (read_link(AT_FDCWD, link) && bring_known(real_path(link)))
        add_to_path(parent_of(real_path(link)));
    }
  }

  // Without these files, the shims of asdf and mise would run the system's version.
  void add_default_versions() {
    if (variables_.contains("ASDF_DATA_DIR") || variables_.contains("MISE_DATA_DIR"))
      add(kFileToolchain, home_ + "/.tool-versions");
    if (!variables_.contains("MISE_DATA_DIR")) return;
    variables_["MISE_TRUSTED_CONFIG_PATHS"] = top_;
    const std::string file =
        environment_variable("XDG_CONFIG_HOME").value_or(home_ + "/.config") + "/mise/config.toml";
    if (add_settings(file)) variables_["MISE_GLOBAL_CONFIG_FILE"] = file;
  }

  // Cargo finds neither a mirror's cached crates nor an earlier build without its settings.
  void add_cargo_settings() {
    const auto home = variables_.find("CARGO_HOME");
    if (home == variables_.end()) return;
    for (const char* name : {"/config.toml", "/config"}) add_settings(home->second + name);
  }

  bool add_settings(const std::string& file) {
    const std::string text = read_settings(file);
    if (text.empty()) return false;
    if (has_only_plain_settings(text)) return add(kSettingsToolchain, file);
    left_out_.insert(file);
    return false;
  }

  std::vector<Addition> additions() const {
    std::vector<Addition> all;
    for (const auto& [path, name] : found_) {
      const auto holds_it = [&](const Addition& outer) { return is_within(path, outer.target); };
      if (std::ranges::none_of(all, holds_it))
        all.push_back({Addition::Kind::toolchain, path, std::string(name)});
    }
    for (const std::string& path : left_out_) all.push_back({Addition::Kind::left_out, path});
    for (const auto& [name, value] : variables_)
      all.push_back({Addition::Kind::variable, name, value});
    return all;
  }

  const std::string& top_;
  std::string home_ = environment_variable("HOME").value_or("");
  std::vector<Known> known_;
  // The names of toolchains, by their paths.
  std::map<std::string, std::string_view> found_;
  std::set<std::string> left_out_;
  std::vector<std::string> path_;
  Variables variables_;
};

}  // namespace

std::vector<Addition> find_own_tools(const std::string& top, const std::string& folder) {
  return ToolSearch(top).run(folder);
}

}  // namespace carrel::cli

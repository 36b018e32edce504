#include "model/config/registry_settings.h"

#include <ranges>
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/config/toml_keys.h"
#include "model/policy/credentials.h"
#include "model/policy/presets.h"
#include "model/text/settings_file.h"
#include "model/text/xml.h"

namespace carrel {
namespace {

// With a login, a long name in the path is more likely the id of a feed than a token.
std::string without_tokens(std::string_view path, bool has_login) {
  std::string shown(path);
  for (const std::string_view token : tokens_in_path(path) | std::views::reverse) {
    const auto at = static_cast<size_t>(token.data() - path.data());
    if (!has_login || path.substr(0, at).ends_with("/t/"))
      shown.replace(at, token.size(), kWithheldToken);
  }
  return shown;
}

class RegistrySearch {
 public:
  using IsHost = bool (*)(const std::string& name);

  RegistrySearch(std::string_view preset, const UserSettings& user, IsHost is_host)
      : preset_(preset), user_(user), is_host_(is_host) {}

  std::vector<OwnRegistry> run() {
    if (preset_ == "@npm") search_npm();
    if (preset_ == "@pypi") search_pip();
    if (preset_ == "@crates") search_cargo();
    if (preset_ == "@go") search_go();
    if (preset_ == "@apt") search_apt();
    if (preset_ == "@conda") search_conda();
    if (preset_ == "@maven") search_maven();
    return std::move(found_);
  }

 private:
  // Some editors add a byte order mark, and some end lines with CR alone.
  std::string file(const std::string& path) const {
    std::string text(without_byte_order_mark(user_.file(path)));
    if (!text.contains('\n')) std::ranges::replace(text, '\r', '\n');
    return text;
  }

  std::string variable_or(const std::string& name, const std::string& usual) const {
    const std::string value = user_.variable(name);
    return value.empty() ? usual : value;
  }

  // `opening` is such as "${", and a name and a brace follow it.
  std::string with_variables(std::string text, std::string_view opening = "${") const {
    for (size_t at = 0; (at = text.find(opening, at)) != std::string::npos &&
                        text.find('}', at) != std::string::npos;) {
      const size_t size = text.find('}', at) - at;
      const std::string value =
          user_.variable(text.substr(at + opening.size(), size - opening.size()));
      text.replace(at, size + 1, value);
      at += value.size();
    }
    return text;
  }

  // apt may add a scheme and a path. It and Go send no login without TLS, unless that scheme asks.
  bool is_machine_of(std::string_view machine, const ServerUrl& url) const {
    if (!url.tls && (preset_ == "@apt" || preset_ == "@go") && !machine.starts_with("http://"))
      return false;
    if (machine.contains("://")) machine.remove_prefix(machine.find("://") + 3);
    const std::string_view host = machine.substr(0, machine.find('/'));
    return (host == url.host || host == url.text()) &&
           (url.prefix + "/").starts_with(machine.substr(host.size()));
  }

  RegistryLogin login_in_netrc(const std::string& text, const ServerUrl& url) const {
    const NetrcLogin login = find_netrc_login(
        text, [&](std::string_view machine) { return is_machine_of(machine, url); });
    return {.user = login.user, .password = login.password};
  }

  // A login in the URL comes first, then `login`, then the one in `netrc`.
  void add(std::string_view given, std::string role, RegistryLogin login = {},
           const std::string& netrc = "") {
    std::string address(without_quotes(given));
    // Ignoring it would send private names to the public registry.
    if ((preset_ == "@npm" || preset_ == "@pypi") && !address.empty() && !address.contains("://") &&
        !address.starts_with('/'))
      address.insert(0, "https://");
    const size_t start = std::min(address.find("://"), address.size() - 3) + 3;
    if (const size_t at = address.substr(0, address.find('/', start)).rfind('@');
        at != std::string::npos && at >= start) {
      const std::string both = address.substr(start, at - start);
      const size_t colon = std::min(both.find(':'), both.size());
      login = {.user = percent_decoded(both.substr(0, colon)),
               .password = percent_decoded(both.substr(std::min(colon + 1, both.size())))};
      address.erase(start, at + 1 - start);
    }
    const Result<ServerUrl> url = parse_server_url(address);
    if (!url || !is_host_(url->host) || address.find_first_of("?\"<>&\\") != std::string::npos)
      return;
    if (login == RegistryLogin()) login = login_in_netrc(netrc, *url);
    // An index has its files beside it.
    const bool is_index = url->prefix.ends_with("simple") || url->prefix.ends_with("/index");
    const std::string path = is_index ? url->prefix.substr(0, url->prefix.rfind('/')) : url->prefix;
    const std::string shown = without_tokens(path, login != RegistryLogin());
    if (shown != path) address.replace(address.find('/', start), path.size(), shown);
    found_.push_back({{std::string(preset_), address, std::move(role)},
                      std::move(login),
                      shown,
                      shown != path ? path : ""});
  }

  // npm's own is beneath the prefix that it was installed to, which holds the first npm on the
  // PATH.
  std::string global_npmrc(const std::string& configured_prefix) const {
    std::string prefix = variable_or("NPM_CONFIG_PREFIX", configured_prefix);
    if (prefix.starts_with("~/")) prefix.replace(0, 1, home_);
    const std::string folders = user_.variable("PATH");
    for (const std::string_view folder : split(folders, ':')) {
      if (prefix.empty() && !file(concat(folder, "/npm")).empty())
        prefix = parent_of(std::string(folder));
    }
    return variable_or("NPM_CONFIG_GLOBALCONFIG",
                       (prefix.empty() ? "/usr/local" : prefix) + "/etc/npmrc");
  }

  // npm sets the variables in lower case for a project's scripts, so only the others count.
  void search_npm() {
    FlatSettings all{{"registry", "https://registry.npmjs.org/"}};
    const std::string own =
        with_variables(file(variable_or("NPM_CONFIG_USERCONFIG", home_ + "/.npmrc")));
    FlatSettings own_settings;
    read_settings_into(own_settings, own, "=");
    for (const std::string& text :
         {with_variables(file("/etc/npmrc")),
          with_variables(file(global_npmrc(own_settings["prefix"]))), own})
      read_settings_into(all, text, "=");
    all["registry"] = variable_or("NPM_CONFIG_REGISTRY", all["registry"]);
    for (const auto& [key, url] : FlatSettings(all)) {
      if (key != "registry" && !(key.starts_with('@') && key.ends_with(":registry"))) continue;
      RegistryLogin login;
      std::string login_place;
      // The login may be for a path above the registry's.
      for (std::string place =
               url.substr(std::min(url.find("//"), url.size())) + (url.ends_with('/') ? "" : "/");
           place.size() > 2 && login.authorization.empty() && login.user.empty();
           place.pop_back()) {
        if (!place.ends_with('/') && url.find(place + "/") == std::string::npos &&
            !url.ends_with(place))
          continue;
        const auto value = [&](const char* name) { return all[concat(place, ":", name)]; };
        login = {!value("_authToken").empty() ? "Bearer " + value("_authToken")
                 : !value("_auth").empty()    ? "Basic " + value("_auth")
                                              : "",
                 value("username"), value("_password"), !value("_password").empty()};
        login_place = place;
      }
      const size_t before = found_.size();
      add(url, key == "registry" ? "" : key.substr(0, key.find(':')), login);
      // GitHub's registry has a path, and its tarballs lie beside that.
      if (const auto place = parse_server_url("https:" + login_place);
          place && found_.size() > before && login != RegistryLogin() &&
          found_.back().login == login && found_.back().path_with_token.empty())
        found_.back().login_path = place->prefix;
    }
  }

  void search_pip() {
    FlatSettings all;
    for (const std::string& path :
         {std::string("/etc/xdg/pip/pip.conf"), std::string("/etc/pip.conf"),
          home_ + "/.pip/pip.conf", config_ + "/pip/pip.conf", user_.variable("PIP_CONFIG_FILE")}) {
      FlatSettings written;
      read_settings_into(written, file(path), "=:", true);
      // pip takes a key in any case, with underscores for its dashes, and before a no-break space.
      for (const auto& [spelling, text] : written) {
        std::string key = lower_case(trim(spelling.substr(0, spelling.find("\u00A0"))));
        std::ranges::replace(key, '_', '-');
        all[key] = text;
      }
    }
    const auto value = [&](const std::string& variable, const std::string& key) {
      const std::string& found =
          all["install." + key].empty() ? all["global." + key] : all["install." + key];
      return variable_or(variable, found);
    };
    add(value("PIP_INDEX_URL", "index-url"), "", {}, netrc_);
    for (const std::string& url : words_of(value("PIP_EXTRA_INDEX_URL", "extra-index-url")))
      add(url, "extra", {}, netrc_);
  }

  void search_cargo() {
    const std::string folder = variable_or("CARGO_HOME", home_ + "/.cargo");
    const auto table = [&](const std::string& name) {
      const std::string text = file(concat(folder, "/", name, ".toml"));
      return keys::parse_toml(name, text.empty() ? file(concat(folder, "/", name)) : text)
          .value_or(toml::table());
    };
    const toml::table config = table("config");
    const toml::table tokens = table("credentials");
    const auto add_sparse = [&](const std::string& name, const std::string& index,
                                std::string role) {
      const std::string token = tokens["registries"][name]["token"].value_or(
          config["registries"][name]["token"].value_or(std::string()));
      if (index.starts_with("sparse+"))
        add(index.substr(index.find('+') + 1), std::move(role), {token});
    };
    const std::string main = config["source"]["crates-io"]["replace-with"].value_or(std::string());
    add_sparse(main,
               config["source"][main]["registry"].value_or(
                   config["registries"][main]["index"].value_or(std::string())),
               "");
    if (const toml::table* registries = config["registries"].as_table()) {
      for (const auto& [name, entry] : *registries)
        add_sparse(std::string(name.str()), (*registries)[name]["index"].value_or(std::string()),
                   std::string(name.str()));
    }
  }

  void search_go() {
    FlatSettings all;
    read_settings_into(all, file(variable_or("GOENV", config_ + "/go/env")), "=");
    // Without these, the names of private modules would go to the public checksum database.
    std::string lines;
    for (const char* name : {"GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB"}) {
      const std::string value = variable_or(name, all[name]);
      if (!value.empty() && !value.contains("://")) lines += concat(name, "=", value, "\n");
    }
    const std::string list = variable_or("GOPROXY", all["GOPROXY"]);
    std::vector<std::string> shown;
    for (const std::string& item : words_of(list, ",|")) {
      const size_t before = found_.size();
      add(item, "", {}, netrc_);
      if (found_.size() > before) shown.push_back(found_.back().mirror.url);
      if (item == "direct" || item == "off") shown.push_back(item);
    }
    if (!found_.empty())
      lines += concat("GOPROXY=", join(shown, list.contains('|') ? "|" : ","), "\n");
    if (found_.empty() && !lines.empty()) add("https://proxy.golang.org", "");
    if (!found_.empty()) found_.front().mirror.role = lines;
  }

  void add_apt_source(const std::string& options, const std::string& url, const std::string& rest,
                      bool is_in_main_list, const std::string& logins) {
    const size_t before = found_.size();
    add(url, "", {}, logins);
    if (found_.size() == before) return;
    Mirror& mirror = found_.back().mirror;
    mirror.role = concat("deb ", options, mirror.url, " ", rest);
    // The image `host` has those in files of its own.
    if (!is_in_main_list && is_public_registry(preset_, parse_server_url(mirror.url)->host))
      found_.pop_back();
  }

  void search_apt() {
    std::string logins = file("/etc/apt/auth.conf");
    for (const std::string& name : user_.names("/etc/apt/auth.conf.d"))
      logins += concat("\n", file("/etc/apt/auth.conf.d/" + name));
    std::vector<std::string> paths{"/etc/apt/sources.list"};
    for (const std::string& name : user_.names("/etc/apt/sources.list.d"))
      paths.push_back("/etc/apt/sources.list.d/" + name);
    for (const std::string& path : paths) {
      const std::string text = file(path) + "\n\n";
      FlatSettings entry;
      for (size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos;
           start = end + 1) {
        const std::string line(trim(std::string_view(text).substr(start, end - start)));
        if (path.ends_with(".list") && line.starts_with("deb ")) {
          const std::string rest(trim(line.substr(4, line.find('#') - 4)));
          const size_t options = rest.starts_with('[') ? rest.find(']') + 1 : 0;
          const std::vector<std::string> words = words_of(rest.substr(options));
          if (words.size() > 1)
            add_apt_source(rest.substr(0, options) + (options > 0 ? " " : ""), words[0],
                           join(std::span(words).subspan(1), " "), &path == &paths.front(), logins);
        } else if (path.ends_with(".sources") && !line.empty()) {
          read_settings_into(entry, line, ":");
        } else if (FlatSettings whole = std::exchange(entry, {}); whole["Enabled"] != "no") {
          const std::string options = whole["Signed-By"].starts_with('/')
                                          ? concat("[signed-by=", whole["Signed-By"], "] ")
                                          : "";
          for (const std::string& url : words_of(whole["URIs"])) {
            for (const std::string& suite : words_of(whole["Suites"]))
              add_apt_source(options, url, concat(suite, " ", whole["Components"]), false, logins);
          }
        }
      }
    }
  }

  void search_conda() {
    FlatSettings all;
    for (const std::string& path :
         {std::string("/etc/conda/.condarc"), config_ + "/conda/.condarc", home_ + "/.condarc",
          home_ + "/.mambarc", user_.variable("CONDARC")})
      read_settings_into(all, with_variables(file(path)), ":", true);
    add(variable_or("CONDA_CHANNEL_ALIAS", all["channel_alias"]), "", {}, netrc_);
    std::string lines =
        found_.empty() ? ""
                       : concat("channel_alias: ", json_string(found_.back().mirror.url), "\n");
    // The plain names keep their places, since the order decides which channel a package is from.
    for (const char* key : {"channels", "default_channels"}) {
      std::vector<std::string> items;
      for (const std::string& word :
           words_of(all[key], all[key].starts_with('[') ? "\t[]," : "\t")) {
        const size_t before = found_.size();
        add(word, "", {}, netrc_);
        if (found_.size() > before) items.push_back(json_string(found_.back().mirror.url));
        if (word != "-" && !word.contains(':') && tokens_in_path(without_quotes(word)).empty())
          items.push_back(json_string(without_quotes(word)));
      }
      if (!items.empty()) lines += concat(key, ": [", join(items, ", "), "]\n");
    }
    if (!found_.empty()) found_.front().mirror.role = lines;
  }

  void search_maven() {
    const std::string text = without_xml_comments(file(home_ + "/.m2/settings.xml"));
    const auto value = [&](const std::string& element, std::string_view name) {
      return with_variables(xml_unescaped(xml_element(element, name)), "${env.");
    };
    for (const std::string& mirror : xml_elements(text, "mirror")) {
      RegistryLogin login;
      for (const std::string& server : xml_elements(text, "server")) {
        if (value(server, "id") == value(mirror, "id"))
          login = {.user = value(server, "username"), .password = value(server, "password")};
      }
      if (value(mirror, "blocked") != "true" &&
          value(mirror, "mirrorOf").find_first_of("<&") == std::string::npos)
        add(value(mirror, "url"), value(mirror, "mirrorOf"), login);
    }
  }

  std::string_view preset_;
  const UserSettings& user_;
  IsHost is_host_;
  std::string home_ = user_.variable("HOME");
  std::string config_ = variable_or("XDG_CONFIG_HOME", home_ + "/.config");
  std::string netrc_ = file(variable_or("NETRC", home_ + "/.netrc"));
  std::vector<OwnRegistry> found_;
};

}  // namespace

std::vector<OwnRegistry> find_registries(std::string_view preset, const UserSettings& settings) {
  const auto is_host = [](const std::string& name) {
    return parse_host_rule(name) && !name.contains('*');
  };
  return RegistrySearch(preset, settings, is_host).run();
}

std::vector<OwnRegistry> find_unchecked_registries(std::string_view preset,
                                                   const UserSettings& settings) {
  return RegistrySearch(preset, settings, [](const std::string&) { return true; }).run();
}

std::set<std::string> variables_read_by_presets(const UserSettings& settings) {
  std::set<std::string> names;
  UserSettings recording = settings;
  recording.variable = [&](const std::string& name) {
    return settings.variable(*names.insert(name).first);
  };
  for (const char* preset : {"@npm", "@pypi", "@crates", "@go", "@apt", "@conda", "@maven"})
    find_unchecked_registries(preset, recording);
  return names;
}

}  // namespace carrel

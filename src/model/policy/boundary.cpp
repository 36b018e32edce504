#include "model/policy/boundary.h"

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "model/environment/tool_defaults.h"
#include "model/plan/machine.h"
#include "model/policy/allow_entries.h"
#include "model/policy/presets.h"
#include "model/policy/toolchains.h"
#include "model/policy/zones.h"
#include "model/text/typed_word.h"

namespace carrel {
namespace {

constexpr size_t kMostAdditions = 1024;

void open_within(HostMount& mount, const std::string& approved) {
  const std::string path = path_within(plain_path(approved), mount.target);
  mount.shown.push_back(path);
  if (std::erase(mount.guards, Guard{path, true}) > 0) return;
  std::erase(mount.guards, Guard{path, false});
  if (path.empty() && !mount.is_writable()) mount.mode = MountMode::rw;
  const auto is_above = [&](const Guard& guard) { return is_within(path, guard.path); };
  if (mount.mode != MountMode::review &&
      (!mount.is_writable() || std::ranges::any_of(mount.guards, is_above)))
    mount.openings.push_back(concat(path, approved.ends_with('/') ? "/" : ""));
}

Result<std::optional<Addition>> request_widening(const Network& network, std::string_view target) {
  CARREL_TRY(const RequestRule rule, parse_allowed_requests(target));
  const std::string& path = rule.requests.paths.front();
  if (rule.host.is_pattern() || path.contains('*'))
    return fail(Code::invalid_request, "a request is for one host and one path, and not a pattern",
                "ask for each as its denial gave it");
  const auto is_allowed = [&](uint16_t port) {
    const Address place{rule.host.host, port};
    return allows(network.allow, place) &&
           allows_request(network, place, rule.requests.methods.front(), path);
  };
  if (std::ranges::all_of(rule.host.ports(), is_allowed)) return std::nullopt;
  // The programs that are running would not trust the daemon's authority.
  if (!network.ends_tls())
    return fail(Code::invalid_request, "this sandbox's network has no rules by method and path",
                concat("ask for the host, ", rule.host.text()));
  CARREL_TRY(std::string entry, parse_allow_entry(target));
  return Addition{Addition::Kind::approved_host, std::move(entry)};
}

Result<std::optional<Addition>> host_widening(const Network& network, std::string_view target) {
  if (names_requests(target) && network.observes_denials())
    return request_widening(network, target);
  if (is_preset(target))
    return fail(Code::invalid_request, "a request is for one host, and not a preset",
                "ask for each host that you need; the user can add a preset with `carrel allow`");
  CARREL_TRY(const HostRule rule, parse_allowed_host(target));
  if (rule.is_pattern())
    return fail(Code::invalid_request, "a request is for one host, and not a pattern",
                "ask for each host that you need");
  if (network.keeping == Network::Enforcement::open) return std::nullopt;
  if (network.keeping == Network::Enforcement::shut)
    return fail(Code::unenforceable, "this sandbox's provider cannot open its network to one host",
                "only the user can open all of it, with enforce = false in [network]");
  const auto is_allowed = [&](uint16_t port) {
    const Address place{rule.host, port};
    return allows(network.allow, place) && !is_shut(network, place, std::nullopt) &&
           rules_for(network, place).empty();
  };
  if (std::ranges::all_of(rule.ports(), is_allowed)) return std::nullopt;
  for (const uint16_t port : rule.ports()) {
    if (std::ranges::any_of(rules_for(network, {rule.host, port}), &RequestRule::restricts))
      return fail(
          Code::invalid_request,
          concat("the environment has rules for ", quote(rule.text()), ", which no approval lifts"),
          "ask for one request, as its denial gave it: METHOD HOST/PATH");
  }
  return Addition{Addition::Kind::approved_host, rule.text()};
}

Result<std::optional<Addition>> path_widening(std::span<const HostMount> mounts,
                                              std::string_view target) {
  CARREL_TRY(const std::string absolute, sandbox_path(target));
  const std::string path = plain_path(absolute);
  const std::vector<Zone> zones = zones_of(mounts);
  const Zone* zone = zone_at(zones, path);
  if (zone == nullptr) {
    return fail(Code::invalid_request,
                concat(quote(path), " is in no mount, so the boundary denies nothing there"),
                "only the user can bring in more of their machine, with --mount or [[mounts]]");
  }
  if (zone->access == Access::writable) return std::nullopt;
  if (Guard::is_fixed(zone->origin)) {
    return fail(Code::forbidden, concat(quote(path), " is Carrel's own, and no approval opens it"),
                "ask the user to make the change");
  }
  if (zone->access == Access::hidden && zone->path != path)
    return fail(Code::invalid_request, concat(quote(path), " is in a hidden folder"),
                concat("ask for ", quote(zone->path)));
  const auto mount = std::ranges::find_if(
      mounts, [&](const HostMount& each) { return is_within(path, each.target); });
  // An approved path is mounted from the host, which a review mount must never write.
  if (mount->mode == MountMode::review && zone->path != path)
    return fail(Code::invalid_request, concat(quote(path), " is in a protected folder"),
                concat("ask for ", quote(zone->path)));
  return Addition{Addition::Kind::approved_path, concat(path, target.ends_with('/') ? "/" : ""),
                  mount->source};
}

// They come last, and give way to any other mount.
void add_toolchains(Boundary& boundary, std::span<const Addition> additions) {
  for (const Addition& each : additions) {
    if (each.kind != Addition::Kind::toolchain) continue;
    HostMount mount = toolchain_mount(each.source, each.target);
    const auto overlaps = [&](const HostMount& other) {
      return is_within(mount.target, other.target) || is_within(other.target, mount.target);
    };
    if (std::ranges::none_of(boundary.mounts, overlaps))
      boundary.mounts.push_back(std::move(mount));
  }
}

const Quiet& default_quiet() {
  static const Quiet defaults = [] {
    Quiet quiet{.has_defaults = false};
    for (const std::string_view pattern : built_in_quiet()) quiet.add(pattern).value();
    return quiet;
  }();
  return defaults;
}

std::string allow_advice(const Boundary& boundary, const std::string& entry) {
  return boundary.conversation.empty()
             ? concat(", add to [network]: allow = [", json_string(entry), "]")
             : ": " + allow_command(boundary.conversation, entry);
}

}  // namespace

Result<> Quiet::add(std::string_view pattern) {
  CARREL_CHECK(check_path(pattern));
  if (pattern.contains('/') && !pattern.contains("://")) {
    paths.emplace_back(pattern.substr(pattern.starts_with("./") ? 2 : 0));
    return {};
  }
  Result<HostRule> rule = parse_host_rule(pattern);
  if (!rule)
    return fail(Code::invalid_request, rule.error().message,
                rule.error().hint + R"(; a path has a slash, as in "**/*.pyc")");
  hosts.push_back(std::move(*rule));
  return {};
}

bool Quiet::covers_path(std::string_view path) const {
  if (has_defaults && default_quiet().covers_path(path)) return true;
  const auto parts = split(path, '/');
  // Patterns such as "*.pyc" and "__pycache__" have no slash and so parse as hosts. They are tried
  // as file names too.
  const auto names_it = [&](const HostRule& rule) {
    return rule.host != "*" && matches_glob(rule.text() + "/**", parts);
  };
  return std::ranges::any_of(paths,
                             [&](const std::string& glob) { return matches_glob(glob, parts); }) ||
         std::ranges::any_of(hosts, names_it);
}

bool Quiet::covers_place(const Address& place) const {
  if (has_defaults && default_quiet().covers_place(place)) return true;
  return std::ranges::any_of(hosts, [&](const HostRule& rule) {
    return place.port == 0 ? rule.covers_host(place.host) : rule.covers(place);
  });
}

Result<std::vector<Addition>> with_additions(std::vector<Addition> earlier,
                                             std::span<const Addition> more) {
  std::vector<HostMount> together;
  if (std::ranges::count(more, Addition::Kind::project, &Addition::kind) > 0) {
    std::erase_if(earlier, [&](const Addition& old) {
      return (old.kind == Addition::Kind::variable || old.kind == Addition::Kind::left_out) &&
             std::ranges::count(more, old) == 0;
    });
  }
  for (Addition addition : more) {
    if (addition.kind == Addition::Kind::host) {
      CARREL_TRY(addition.target, parse_allow_entry(addition.target));
    } else if (addition.is_mount()) {
      CARREL_TRY(addition.target, parse_mount_target(addition.target));
      together.push_back({.target = addition.target});
      CARREL_CHECK(check_mounts(together));
    } else if (addition.kind == Addition::Kind::quiet) {
      CARREL_CHECK(Quiet().add(addition.target));
    }
    if (std::ranges::count(earlier, addition) > 0) continue;
    if (addition.kind == Addition::Kind::mcp_config)
      std::erase_if(earlier, [&](const Addition& old) {
        return old.kind == addition.kind && old.target == addition.target;
      });
    if (addition.is_mount()) {
      std::erase_if(earlier, [&](const Addition& old) {
        return old.kind == Addition::Kind::approved_path
                   ? is_within(old.target, addition.target)
                   : old.is_mount() && old.target == addition.target;
      });
    }
    earlier.push_back(std::move(addition));
  }
  if (earlier.size() <= kMostAdditions) return earlier;
  return fail(Code::too_large,
              concat("a conversation takes at most ", kMostAdditions,
                     " mounts, hosts, quiet patterns and approvals"),
              "put them in its environment");
}

std::vector<Addition> without_hosts(std::vector<Addition> additions) {
  std::erase_if(additions,
                [](const Addition& each) { return each.denial_kind() == DenialKind::network; });
  return additions;
}

Result<Boundary> widened(Boundary boundary, std::span<const Addition> additions) {
  for (const Addition& addition : additions) {
    if (addition.denial_kind() == DenialKind::network) {
      Network& network = boundary.network;
      const auto earlier = std::ssize(network.allow);
      CARREL_CHECK(add_allowed(network, addition.target));
      if (!network.shut.empty())
        network.spared_hosts.insert(network.spared_hosts.end(), network.allow.begin() + earlier,
                                    network.allow.end());
    } else if (addition.is_mount()) {
      boundary.mounts.push_back(addition.as_mount());
    } else if (addition.kind == Addition::Kind::variable) {
      boundary.variables[addition.target] = addition.source;
    } else if (addition.kind == Addition::Kind::mcp_config) {
      boundary.mcp_configs[addition.target] = addition.source;
    } else if (addition.kind == Addition::Kind::quiet) {
      CARREL_CHECK(boundary.quiet.add(addition.target));
    } else if (addition.kind == Addition::Kind::approved_path) {
      for (HostMount& mount : boundary.mounts) {
        if (mount.source == addition.source && is_within(addition.target, mount.target))
          open_within(mount, addition.target);
      }
    }
  }
  add_toolchains(boundary, additions);
  CARREL_CHECK(check_mounts(boundary.mounts));
  return boundary;
}

Result<std::optional<Addition>> widening_for(const Boundary& in_force, DenialKind kind,
                                             std::string_view target) {
  return kind == DenialKind::network ? host_widening(in_force.network, target)
                                     : path_widening(in_force.mounts, target);
}

std::string allow_command(std::string_view conversation, std::string_view target) {
  return concat("carrel allow ", conversation.starts_with('-') ? "-- " : "",
                typed_word(conversation), " ", typed_word(target));
}

Denial host_denial(const Boundary& boundary, const Address& place) {
  const std::string target = HostRule{place.host, place.port}.text();
  const bool is_web = HostRule().allows_port(place.port);
  const std::vector<HostRule>& wider = boundary.network.allowed_by_environment;
  Denial denial{
      .kind = DenialKind::network, .target = target, .quiet = boundary.quiet.covers_place(place)};
  if (place.port == 0 ? allows_lookup(wider, place.host) : allows(wider, place)) {
    denial.remedy =
        "the environment allows it, but this sandbox's own network rules do not; change "
        "them with updateNetwork";
    return denial;
  }
  if (const auto preset = registry_preset_of(place.host);
      preset && (is_web || place.port == 0) && !is_shut(boundary.network, place, std::nullopt)) {
    denial.remedy = "to allow downloads, from your own mirror if you have one" +
                    allow_advice(boundary, *preset);
    return denial;
  }
  const bool has_command = !boundary.conversation.empty();
  denial.remedy =
      concat("to allow it",
             has_command && place.port == 0 ? " (add :PORT for a port other than 80 and 443)" : "",
             allow_advice(boundary, is_web ? place.host : target));
  if (has_command && is_shut(boundary.network, place, IpAddress::parse(place.host)))
    denial.remedy += "; this sandbox's own network rules may shut it too, until updateNetwork";
  if (!has_command && place.port == 0)
    denial.remedy +=
        concat(", or ", json_string(target + ":PORT"), " for a port other than 80 and 443");
  return denial;
}

Denial request_denial(const Boundary& boundary, const Address& place, std::string_view method,
                      std::string_view path) {
  const std::string target = request_target(method, place, path);
  const std::string preset = entry_for(boundary.network, place);
  std::string advice = "to allow it" + allow_advice(boundary, target);
  // Git makes several requests, and needs a login for them.
  for (const std::string_view end : {"/info/refs", "/git-upload-pack", "/git-receive-pack"}) {
    const std::string repository =
        target.substr(method.size() + 1, target.size() - method.size() - 1 - end.size());
    if (path.ends_with(end) && parse_preset("@git:" + repository))
      advice = "to allow fetching and pushing with your login" +
               allow_advice(boundary, "@git:" + repository);
  }
  return {.kind = DenialKind::network,
          .target = target,
          .quiet = boundary.quiet.covers_place(place),
          .remedy = concat(
              is_preset(preset) ? preset + " does not cover it" : "no rule of its host matches it",
              "; ", advice)};
}

Denial special_file_denial(const Boundary& boundary, const std::string& path) {
  return {.kind = DenialKind::path,
          .target = path,
          .quiet = boundary.quiet.covers_path(path),
          .remedy =
              "a socket in a read-only mount, or a set-id file of root's, reaches beyond the "
              "sandbox; to allow it, give the mount special_files = true"};
}

Denial path_denial(const Boundary& boundary, const std::string& path, bool changes_folder) {
  Denial denial{.kind = DenialKind::path,
                .target = path,
                .quiet = boundary.quiet.covers_path(path),
                .remedy = "a link leads there from a path that its mount protects or hides"};
  const auto mount = std::ranges::find_if(
      boundary.mounts, [&](const HostMount& each) { return is_within(path, each.target); });
  if (mount == boundary.mounts.end() || mount->mode == MountMode::toolchain) return denial;
  const std::vector<Zone> zones = zones_of({&*mount, 1});
  const Zone& zone = *zone_at(zones, path);
  const std::string of_mount = concat("the mount at ", printable(mount->target));
  const std::string guarded = json_string(path_within(zone.path, mount->target));
  if (Guard::is_fixed(zone.origin)) {
    denial.remedy = zone.origin == Guard::Origin::git
                        ? concat("the host's git would follow it; use :review, or give ", of_mount,
                                 " protect_git = false")
                        : "it is the environment's file, or Carrel's state, which no setting opens";
  } else if (!boundary.conversation.empty() && zone.access != Access::writable) {
    const bool needs_folder = changes_folder && path != zone.path;
    denial.remedy =
        concat(zone.is_mount ? "to let it change your real files there: " : "to allow it: ",
               allow_command(boundary.conversation, !zone.is_mount ? zone.path
                                                    : needs_folder ? parent_of(path)
                                                                   : path));
  } else if (zone.access == Access::hidden) {
    denial.remedy = concat("to allow it, take ", guarded, " out of `hide` for ", of_mount);
  } else if (!mount->is_writable()) {
    denial.remedy = concat("to allow it, give ", of_mount,
                           R"( mode = "review" or "rw" (with --mount, :review or :rw))");
  } else if (zone.access == Access::guarded) {
    std::vector<std::string> others;
    for (const Guard& guard : mount->guards) {
      if (!guard.hides && !guard.is_fixed() && json_string(guard.path) != guarded)
        others.push_back(json_string(guard.path));
    }
    denial.remedy = concat("to allow it, give ", of_mount, " protect = [", join(others, ", "),
                           "], without ", guarded);
  }
  return denial;
}

}  // namespace carrel

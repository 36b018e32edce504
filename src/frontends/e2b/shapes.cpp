#include "frontends/e2b/shapes.h"
#include <sys/stat.h>
#include "frontends/http/port_hosts.h"
#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::frontends::e2b {
namespace {

// A domain is always returned, because without one the SDKs would build addresses at E2B's own
// service.
std::string domain_for(const Request& r) {
  return http::domain_of_ports(r.exchange).value_or(std::string(r.exchange.head().header("host")));
}

std::string permissions_of(uint32_t mode) {
  std::string text(1, S_ISDIR(mode)    ? 'd'
                      : S_ISLNK(mode)  ? 'l'
                      : S_ISFIFO(mode) ? 'p'
                      : S_ISSOCK(mode) ? 's'
                      : S_ISCHR(mode)  ? 'c'
                                       : '-');
  for (unsigned bit = 0; bit < 9; ++bit)
    text += (mode & (0400U >> bit)) != 0 ? "rwx"[bit % 3] : '-';
  return text;
}

}  // namespace

std::string precise_time(int64_t unix_milliseconds) {
  // Clamp to the end of the year 9999, because a longer year makes the SDKs refuse a whole listing.
  const int64_t time = std::clamp<int64_t>(unix_milliseconds, 0, 253'402'300'799'999);
  const std::string seconds = format_time(time);
  return concat(seconds.substr(0, seconds.size() - 1), ".", concat(1000 + (time % 1000)).substr(1),
                "Z");
}

json::object pairs_json(const std::vector<NamedText>& pairs) {
  json::object shown;
  for (const auto& [name, value] : pairs) shown[to_utf8(name)] = to_utf8(value);
  return shown;
}

json::object sandbox_json(const Request& r, const Booked& booked) {
  const auto access_token = [&](Sandboxes::AccessToken kind) {
    return r.sandboxes.access_token_for(booked.key.id, r.who()->token, kind);
  };
  json::object shown{{"sandboxID", booked.key.id},
                     {"templateID", booked.booking->template_name},
                     {"alias", booked.booking->template_name},
                     {"clientID", "carrel"},
                     {"envdVersion", kDaemonVersion},
                     {"envdAccessToken", access_token(Sandboxes::AccessToken::commands)},
                     {"domain", to_utf8(domain_for(r))}};
  if (!booked.booking->has_public_ports)
    shown["trafficAccessToken"] = access_token(Sandboxes::AccessToken::ports);
  return shown;
}

json::object entry_json(const wire::FileFacts& facts) {
  // Pipes, sockets and devices count as files, because the SDKs drop what has no type.
  json::object shown{{"name", to_utf8(facts.path == "/" ? "/" : name_of(facts.path))},
                     {"path", to_utf8(facts.path)},
                     {"type", S_ISDIR(facts.mode)   ? "FILE_TYPE_DIRECTORY"
                              : S_ISLNK(facts.mode) ? "FILE_TYPE_SYMLINK"
                                                    : "FILE_TYPE_FILE"},
                     {"size", concat(facts.size)},
                     {"mode", facts.mode & 0777U},
                     {"permissions", permissions_of(facts.mode)},
                     {"owner", to_utf8(facts.owner)},
                     {"group", to_utf8(facts.group)},
                     {"modifiedTime", precise_time(static_cast<int64_t>(facts.modified_ms))}};
  if (facts.link_target) {
    shown["symlinkTarget"] = to_utf8(*facts.link_target);
    shown["isSymlink"] = true;
  }
  if (!facts.labels.empty()) shown["metadata"] = pairs_json(facts.labels);
  return shown;
}

json::object change_json(const wire::FileChange& change) {
  constexpr std::array kTypes{"UNSPECIFIED", "CREATE", "WRITE", "REMOVE", "RENAME", "CHMOD"};
  json::object shown{{"name", to_utf8(change.path)},
                     {"type", concat("EVENT_TYPE_", kTypes.at(std::to_underlying(change.what)))}};
  if (change.facts) shown["entry"] = entry_json(*change.facts);
  return shown;
}

}  // namespace carrel::frontends::e2b

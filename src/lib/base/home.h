#pragma once

#include <array>
#include <string>

#include "lib/base/fd.h"
#include "lib/base/result.h"
#include "lib/base/text.h"

namespace carrel {

inline constexpr std::string_view kFormatFile = "format";
inline constexpr std::string_view kInstallFile = "install";
inline constexpr std::string_view kSecretKeyFile = "secret.key";
inline constexpr std::string_view kSigningKeyFile = "signing.pem";

// The files beside the database that a backup saves and a restore replaces. A secret one is hidden
// from carrel-content while it looks at the host's files.
struct SavedFile {
  std::string_view name;
  bool is_secret = false;
};
inline constexpr auto kSavedFiles = std::to_array<SavedFile>(
    {{kFormatFile}, {kInstallFile}, {kSecretKeyFile, true}, {kSigningKeyFile, true}});

// The state folder. The CLI and the daemon find each other through it.
class Home {
 public:
  // Finds the folder from CARREL_HOME, XDG_STATE_HOME or HOME, in that order. Creates nothing.
  static Result<Home> locate();
  explicit Home(std::string path) : path_(std::move(path)) {}

  // Makes the folder if it is missing, and refuses one that another user could tamper with.
  Result<> prepare() const;

  const std::string& path() const { return path_; }
  std::string socket() const { return path_ + "/daemon.sock"; }
  std::string log() const { return path_ + "/daemon.log"; }
  std::string database() const { return path_ + "/carrel.db"; }
  std::string secret_key() const { return concat(path_, "/", kSecretKeyFile); }
  std::string signing_key() const { return concat(path_, "/", kSigningKeyFile); }
  std::string format_file() const { return concat(path_, "/", kFormatFile); }
  // This file exists if the folder belongs to a cluster's node.
  std::string cluster_file() const { return path_ + "/cluster"; }
  std::string sandboxes() const { return path_ + "/sandboxes"; }
  // The daemon holds this lock for its whole life. The file's content says how it was started.
  std::string daemon_lock() const { return path_ + "/daemon.lock"; }
  // The process that starts a daemon holds this lock until the daemon listens.
  std::string start_lock() const { return path_ + "/start.lock"; }

  // Returns an empty descriptor if no daemon is listening.
  Result<Fd> connect() const;
  Result<Fd> listen() const;

 private:
  std::string path_;
};

inline constexpr std::string_view kStartedOnDemand = "on demand\n";
inline constexpr std::string_view kStartedByServe = "serve\n";

// The process at the other end of a connection. Its pid is 0 if it is in another PID namespace.
struct Peer {
  pid_t pid = 0;
  uid_t uid = 0;
};
Result<Peer> peer_of(const Fd& connection);

// Takes an exclusive flock, waiting up to `seconds` for another holder to release it.
Result<Fd> lock_file(const std::string& path, int seconds);

}  // namespace carrel

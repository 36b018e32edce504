#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <array>
#include "lib/base/fields.h"
#include "lib/base/result.h"

namespace carrel {

inline constexpr std::string_view kHostImage = "host";
// The names of all layers must fit in a mount's options, which the kernel limits to one page.
inline constexpr size_t kMostLayers = 128;
inline constexpr size_t kLayerNameLength = 20;
inline constexpr uint64_t kDefaultLargestImage = uint64_t{32} << 30U;

// Programs such as D-Bus need one. It is the same everywhere, so that it says nothing of the host.
inline constexpr std::string_view kMachineId = "ca22e1ca22e1ca22e1ca22e1ca22e100\n";

// Every image gets these files, replacing any that it had at those paths.
inline constexpr auto kNetworkFiles = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"/etc/hostname", "carrel\n"},
    // git makes up a committer's address only for a host name with a domain.
    {"/etc/hosts",
     "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 carrel.localdomain carrel\n"},
    // The guest's DNS server listens at this address.
    {"/etc/resolv.conf", "nameserver 127.0.0.53\n"},
});

inline constexpr size_t kLargestImageVariables = size_t{128} << 10U;
inline constexpr size_t kLargestImageConfiguration = size_t{32} << 10U;

// What an image says besides its files and variables.
struct ImageSettings {
  // Docker's USER and WORKDIR. Either may be empty.
  std::string user;
  std::string directory;
  // The rest of the OCI `config` object, as JSON, for builds and exports.
  std::string configuration;
  // The image's /etc/passwd and /etc/group.
  std::string passwd;
  std::string groups;
  // The highest layer is the one that Carrel adds, which builds and exports leave out.
  bool has_top_layer = false;
  CARREL_FIELDS(user, directory, configuration, passwd, groups, has_top_layer)
};

// The files that a sandbox starts with. A default-constructed Image is the image `host`.
struct Image {
  // "sha256:…", or "host".
  std::string digest{kHostImage};
  // Whether the layers lie over the machine's own files, as in an image committed from `host`.
  bool on_host = true;
  // Folder names, lowest first.
  std::vector<std::string> layers;
  // The layers that lie over the host's /usr.
  std::vector<std::string> usr_layers;
  // NAME=VALUE
  std::vector<std::string> variables;
  bool has_bash = true;
  uint64_t size = 0;
  // Unset on `host`, and for an image that was stored without them.
  std::optional<ImageSettings> settings;
  CARREL_FIELDS(digest, on_host, layers, usr_layers, variables, has_bash, size, settings)

  std::string_view shell() const { return has_bash ? "bash" : "sh"; }
};

// [REGISTRY/]REPOSITORY[:TAG][@DIGEST], as Docker spells it.
struct ImageReference {
  std::string registry;
  std::string repository;
  // At least one of `tag` and `digest` is set.
  std::string tag;
  std::string digest;

  // The canonical name under which the image is stored. It omits Docker Hub's prefix and ":latest".
  std::string name() const;
};

inline constexpr std::string_view kDockerHub = "docker.io";

// This machine's platform under Go's names, such as linux/amd64, which image manifests use.
std::string own_platform();

bool is_digest(std::string_view text);
Result<ImageReference> parse_image_reference(std::string_view text);
// Returns the canonical form of a name for a new image. Refuses `host` and digests.
Result<std::string> new_image_name(std::string_view text);
// Returns "sha256:" and the first twelve digits.
std::string short_digest(std::string_view digest);

}  // namespace carrel

#pragma once

#include <map>
#include <memory>
#include "model/environment/tool_settings.h"
#include "model/policy/mounts.h"

namespace carrel {

inline constexpr std::string_view kBundleRoot = "/opt/tools";
inline constexpr std::string_view kBundleManifest = "bundle.toml";
inline constexpr size_t kLargestManifest = size_t{1} << 20U;
inline constexpr uint64_t kLargestBundle = uint64_t{4} << 30U;

// The contents of bundle.toml.
struct Manifest {
  std::string name;
  std::string description;
  std::vector<DeclaredTool> tools;
  std::optional<ToolServer> server;
};

// Defined in bundle_manifest.cpp, because it needs the TOML parser.
Result<Manifest> parse_manifest(std::string_view text);

// One build of a bundle, identified by its digest.
struct Bundle {
  std::string digest;
  Manifest manifest;
  uint64_t size = 0;
  bool has_programs = false;
  // The words in the manifest's commands that name a file of the bundle.
  std::set<std::string> own_files;
};

// The outcome of resolving one entry of [bundles].
struct BundleState {
  std::string key;
  BundleReference reference;
  // Null if the bundle is unavailable.
  std::shared_ptr<const Bundle> content;
  // Why `content` is null, or why it is a cached copy.
  std::string reason;
  // True if the bundle's store did not answer, so it is unknown whether a newer build exists.
  bool unanswered = false;

  std::string folder() const;
};

// The bundles that an environment gets. Only Bundles::resolve can construct this class, and
// starting a sandbox requires an instance, so no frontend can skip resolving bundles.
class ResolvedBundles {
 public:
  std::span<const BundleState> all() const {
    return states_ ? *states_ : std::span<const BundleState>();
  }
  // Two instances that give a sandbox the same tools have the same fingerprint.
  std::string fingerprint() const;

 private:
  friend class Bundles;
  explicit ResolvedBundles(std::shared_ptr<const std::vector<BundleState>> states)
      : states_(std::move(states)) {}

  std::shared_ptr<const std::vector<BundleState>> states_;
};

// Lists how the `wanted` bundles differ from the `mounted` ones, in phrases such as "lint is at
// sha256:…".
std::vector<std::string> bundle_changes(const ResolvedBundles& mounted,
                                        const ResolvedBundles& wanted);

// Refuses colliding tool names and too many tools. The tools of MCP servers are not checked, since
// only the servers know them.
Result<> check_declared_names(const ToolSettings& settings, const ResolvedBundles& bundles);
// Refuses a mount that would cover a bundle, or lie within one.
Result<> check_bundle_places(const ToolSettings& settings, std::span<const HostMount> mounts);
// Returns `command` with each word that names a file of the bundle replaced by that file's path in
// the sandbox.
std::vector<std::string> command_in(const BundleState& bundle, std::vector<std::string> command);

// The name of the bundle's folder under the local provider's bundles/.
std::string bundle_folder(std::string_view digest);

// The files of a bundle store, as paths beneath the store's URL.
namespace bundle_files {
inline constexpr std::string_view kRoot = "v1/bundles";
inline constexpr std::string_view kArchiveSuffix = ".tar.gz";
inline constexpr std::string_view kSignaturesSuffix = ".sig";
std::string tag(const BundleReference& reference);
std::string content(std::string_view name, std::string_view digest, std::string_view suffix);
}  // namespace bundle_files

// Returns the text that a bundle's signature signs.
std::string signed_statement(std::string_view name, std::string_view digest);

}  // namespace carrel

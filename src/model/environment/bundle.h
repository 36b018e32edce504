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

// What bundle.toml says.
struct Manifest {
  std::string name;
  std::string description;
  std::vector<DeclaredTool> tools;
  std::optional<ToolServer> server;
};

// In bundle_manifest.cpp, apart from the rest because it needs the TOML parser.
Result<Manifest> parse_manifest(std::string_view text);

struct Bundle {
  std::string digest;
  Manifest manifest;
  uint64_t size = 0;
  bool has_programs = false;
  // Those words of the manifest's commands that name a file of the bundle.
  std::set<std::string> own_files;
};

// What became of one entry of [bundles].
struct BundleState {
  std::string key;
  BundleReference reference;
  // Null if it cannot be had.
  std::shared_ptr<const Bundle> content;
  // Why not; or why the content is a cached copy.
  std::string reason;
  // Its store gave no answer, so nothing is known of a newer build.
  bool unanswered = false;

  std::string folder() const;
};

// The answer to "which bundles does this environment get". Only Bundles::resolve can make one, and
// no sandbox can be started without one, so no frontend can skip that question.
class ResolvedBundles {
 public:
  std::span<const BundleState> all() const {
    return states_ ? *states_ : std::span<const BundleState>();
  }
  // The same for two that give a sandbox the same tools.
  std::string fingerprint() const;

 private:
  friend class Bundles;
  explicit ResolvedBundles(std::shared_ptr<const std::vector<BundleState>> states)
      : states_(std::move(states)) {}

  std::shared_ptr<const std::vector<BundleState>> states_;
};

// How a sandbox that has `mounted` differs from one made now, as "lint is at sha256:…".
std::vector<std::string> bundle_changes(const ResolvedBundles& mounted,
                                        const ResolvedBundles& wanted);

// Refuses names that collide, and too many tools, as far as is known without asking a server.
Result<> check_declared_names(const ToolSettings& settings, const ResolvedBundles& bundles);
// Refuses a mount that would cover a bundle, or lie within one.
Result<> check_bundle_places(const ToolSettings& settings, std::span<const HostMount> mounts);
// With the bundle's own files at their place in the sandbox.
std::vector<std::string> command_in(const BundleState& bundle, std::vector<std::string> command);

// The folder's name under the local provider's bundles/.
std::string bundle_folder(std::string_view digest);

// The files of a store, as paths beneath its URL.
namespace bundle_files {
inline constexpr std::string_view kRoot = "v1/bundles";
inline constexpr std::string_view kArchiveSuffix = ".tar.gz";
inline constexpr std::string_view kSignaturesSuffix = ".sig";
std::string tag(const BundleReference& reference);
std::string content(std::string_view name, std::string_view digest, std::string_view suffix);
}  // namespace bundle_files

// What a signature is made over.
std::string signed_statement(std::string_view name, std::string_view digest);

}  // namespace carrel

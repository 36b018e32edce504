#pragma once

#include <string>
#include <vector>

#include "lib/json/json.h"
#include "programs/content/work.h"

// The documents of the OCI image format, and of Docker's, which has the same shape.
namespace carrel::content {

inline constexpr size_t kLargestDocument = size_t{8} << 20U;

// An OCI descriptor: a reference to a manifest or blob.
struct Descriptor {
  std::string digest;
  uint64_t size = 0;
};

// A source of manifests and blobs: a registry or an OCI layout. The caller must verify the digest
// of whatever it returns.
class Blobs {
 public:
  Blobs() = default;
  Blobs(const Blobs&) = delete;
  Blobs& operator=(const Blobs&) = delete;
  virtual ~Blobs() = default;

  virtual Result<std::string> manifest(const Descriptor& wanted) = 0;
  // Returns a regular file, positioned at its start.
  virtual Result<Fd> blob(const Descriptor& wanted, const std::string& label) = 0;
};

// The parts of an image's configuration that Carrel uses.
struct Configuration {
  std::vector<std::string> layer_digests;
  std::vector<std::string> variables;
  ImageSettings settings;
};

// Refuses an image that is for another system, or does not have `layer_count` layers.
Result<Configuration> parse_configuration(std::string_view text, size_t layer_count);
Result<> check_digest(std::string_view what, const std::string& actual, const std::string& wanted);
std::string layer_label(size_t index, size_t count);

// Whether one of `labels` matches the image name `name`, or just its tag.
bool names_image(const std::vector<std::string>& labels, const std::string& name);
std::unexpected<Error> ambiguous_image(const std::vector<std::string>& labels);

// Follows an index to the manifest for this machine's platform, and builds that image. If several
// images fit the platform, `name` chooses among them.
Result<Image> build_from_manifest(Work& work, Blobs& blobs, std::string document,
                                  const std::string& name);

}  // namespace carrel::content

#pragma once

#include <string>
#include <vector>

#include "lib/json/json.h"
#include "programs/content/work.h"

// The documents of the OCI image format, and of Docker's, which has the same shape.
namespace carrel::archives {

inline constexpr size_t kLargestDocument = size_t{8} << 20U;

struct Descriptor {
  std::string digest;
  uint64_t size = 0;
};

// A registry or a layout. What it returns is checked by the caller.
class Blobs {
 public:
  Blobs() = default;
  Blobs(const Blobs&) = delete;
  Blobs& operator=(const Blobs&) = delete;
  virtual ~Blobs() = default;

  virtual Result<std::string> manifest(const Descriptor& wanted) = 0;
  // A regular file, open at its start.
  virtual Result<Fd> blob(const Descriptor& wanted, const std::string& label) = 0;
};

struct Configuration {
  std::vector<std::string> layer_digests;
  std::vector<std::string> variables;
};

// Refuses an image that is for another system, or does not have `layer_count` layers.
Result<Configuration> parse_configuration(std::string_view text, size_t layer_count);
Result<> check_digest(std::string_view what, const std::string& actual, const std::string& wanted);
std::string layer_label(size_t index, size_t count);

// Whether one of these is the name that was asked for, or its tag.
bool names_image(const std::vector<std::string>& labels, const std::string& name);
std::unexpected<Error> ambiguous_image(const std::vector<std::string>& labels);

// Follows an index to this machine's manifest, and builds that image. `name` chooses where the
// platform does not.
Result<Image> build_from_manifest(Work& work, Blobs& blobs, std::string document,
                                  const std::string& name);

}  // namespace carrel::archives

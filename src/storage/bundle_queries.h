#pragma once

#include "db/executor.h"

namespace carrel::db {

// One build of a bundle, as one store has it.
struct BundleBuild {
  // The bundle store's URL; empty for the daemon's own store.
  std::string store;
  std::string digest;
  std::string name;
  uint64_t size = 0;
  int64_t created_ms = 0;
  // In the format of a bundle store's signature file. All have been verified.
  std::string signatures;
};

struct BundleTag {
  std::string store;
  std::string name;
  std::string tag;
  std::string digest;
};

struct StoredBundles {
  std::vector<BundleBuild> builds;
  std::vector<BundleTag> tags;
};

class BundleQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<StoredBundles>> load_bundles();
  // Also creates or moves `tag`, unless that is empty.
  Task<Result<>> save_bundle(BundleBuild build, std::string tag);
  Task<Result<>> delete_bundle_tag(BundleTag tag);
  // Also deletes the build's tags.
  Task<Result<>> delete_bundle(std::string store, std::string digest);
};

}  // namespace carrel::db

#pragma once

#include "db/executor.h"

namespace carrel::db {

// One build of a bundle, as one store has it.
struct BundleBuild {
  // Its URL; empty for the daemon's own.
  std::string store;
  std::string digest;
  std::string name;
  uint64_t size = 0;
  int64_t created_ms = 0;
  // As in a store's file. All have been verified.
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
  // The tag, unless it is empty, is made or moved.
  Task<Result<>> save_bundle(BundleBuild build, std::string tag);
  Task<Result<>> delete_bundle_tag(BundleTag tag);
  // With its tags.
  Task<Result<>> delete_bundle(std::string store, std::string digest);
};

}  // namespace carrel::db

#pragma once

#include "lib/async/loop.h"

namespace carrel {

// How image layers and bundles reach other daemons. This base is for a daemon that is alone. A blob
// is the folder `name` within `kind`, which is one of the folders in plan.h's layout.
class BlobSharing {
 public:
  BlobSharing() = default;
  BlobSharing(const BlobSharing&) = delete;
  BlobSharing& operator=(const BlobSharing&) = delete;
  virtual ~BlobSharing() = default;

  // Does nothing if the blob is here already, or if nobody has it.
  virtual Task<Result<>> obtain(std::string_view /*kind*/, std::string /*name*/) {
    co_return Result<>();
  }
  // Offers a new blob to the other daemons.
  virtual void publish(std::string_view /*kind*/, const std::string& /*name*/) {}
};

}  // namespace carrel

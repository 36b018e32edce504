#pragma once

#include "frontends/common/services.h"
#include "lib/net/socket.h"

namespace carrel::frontends {

// Bundle operations that the CLI and the HTTP routes share.

struct StoreFile {
  std::shared_ptr<net::Socket> stream;
  uint64_t size = 0;
};
// `path` is relative to the bundle store's URL.
Task<Result<StoreFile>> open_store_file(const Services* services, const Authority* who,
                                        std::string path);

// Returns a remark for each environment that still names the removed bundle.
Task<Result<std::vector<std::string>>> remove_bundle(const Services* services, const Authority* who,
                                                     std::string reference);
Task<Result<size_t>> collect_bundles(const Services* services, const Authority* who);

}  // namespace carrel::frontends

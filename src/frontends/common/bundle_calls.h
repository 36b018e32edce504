#pragma once

#include "frontends/common/services.h"
#include "lib/net/socket.h"

namespace carrel::frontends {

// What the CLI and the routes share of their work on bundles.

struct StoreFile {
  std::shared_ptr<net::Socket> stream;
  uint64_t size = 0;
};
// `path` is beneath the store's URL.
Task<Result<StoreFile>> open_store_file(const Services* services, const Authority* who,
                                        std::string path);

// Returns a sentence for each environment that names what is now gone.
Task<Result<std::vector<std::string>>> remove_bundle(const Services* services, const Authority* who,
                                                     std::string reference);
Task<Result<size_t>> collect_bundles(const Services* services, const Authority* who);

}  // namespace carrel::frontends

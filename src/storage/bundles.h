#pragma once

#include "egress/http_client.h"
#include "lib/async/promise.h"
#include "lib/crypto/signing.h"
#include "storage/bundle_cache.h"
#include "storage/bundle_queries.h"

namespace carrel {

struct BundleView {
  db::BundleBuild build;
  // Empty for a build that only its digest names.
  std::string tag;
  std::vector<std::string> signers;
};

// The daemon's own bundle store, and its cache of remote bundle stores.
class Bundles {
 public:
  Bundles(EgressContext& egress_context, HttpClient& http_client, db::Executor& database,
          std::string folder, BlobSharing& sharing, std::function<void(const Bundle&)> forget);

  // Loads the builds and tags. Call this again after another node has changed any.
  Task<Result<>> open();
  void close();

  // resolve(), in bundle_resolving.cpp, is the one function that decides which bundles an
  // environment gets. It puts them in the cache, mounts nothing, and never fails: an unavailable
  // bundle comes with the reason.
  enum class Purpose : uint8_t {
    // Asks a remote store, and waits for it up to its timeout.
    start,
    // For a sandbox that is already running. A recent answer is reused, and a slow answer is left
    // for the next call.
    news,
  };
  Task<ResolvedBundles> resolve(std::shared_ptr<const ToolSettings> settings, Purpose purpose);
  // Resolves one bundle that no environment lists, such as a harness, for a start.
  Task<BundleState> resolve_one(std::string key, BundleReference reference);

  using Who = const Authority*;
  Task<Result<BundleView>> push(Who who, ContentJob job, std::string tag);
  Result<BundleView> find(const Authority& who, const BundleReference& reference) const;
  Result<std::vector<BundleView>> list(const Authority& who) const;
  Task<Result<BundleView>> add_signature(Who who, BundleReference reference, Signature signature);
  // Removing a tag also removes its build, unless another tag or `in_use` names the build. Removing
  // a digest also removes its tags.
  Task<Result<>> remove(Who who, BundleReference reference,
                        std::vector<std::shared_ptr<const ToolSettings>> in_use);
  // Deletes the untagged builds and the builds cached from remote stores, unless `in_use` names
  // them.
  Task<Result<size_t>> collect(std::vector<std::shared_ptr<const ToolSettings>> in_use);

  // One of the plain files of a store, by its path beneath the store's URL.
  using File = std::variant<std::string, Fd>;
  Task<Result<File>> read_as_file(Who who, std::string path);

 private:
  // A store's URL and a digest.
  using BuildKey = std::pair<std::string, std::string>;
  // A store's URL, a name and a tag.
  using TagKey = std::tuple<std::string, std::string, std::string>;

  // One lookup in a remote store. The answer is the digest of a build that is now in the cache.
  struct StoreLookup {
    std::shared_ptr<Promise<Result<std::string>>> answer;
    std::shared_ptr<Cancellation> cancellation;
    Clock::time_point began;
    Clock::time_point good_until;
  };

  const db::BundleBuild* known(const std::string& store, const BundleReference& reference) const;
  Task<Result<>> record(db::BundleBuild build, std::string tag);
  Task<Result<>> drop_tag(std::string store, BundleReference reference);
  Task<Result<>> drop_build(BuildKey key);
  Task<Result<size_t>> sweep();
  bool is_named_by(const db::BundleBuild& build,
                   std::span<const std::shared_ptr<const ToolSettings>> in_use) const;

  // In bundle_resolving.cpp.
  Task<Result<BundleCache::Held>> from_cache(const BundleStore* store, BundleReference reference);
  std::shared_ptr<StoreLookup> start_lookup(const BundleStore& store,
                                            const BundleReference& reference, Purpose purpose);
  Task<> run_lookup(std::shared_ptr<StoreLookup> lookup, BundleStore store,
                    BundleReference reference);
  Task<Result<std::string>> fetch(const BundleStore* store, BundleReference reference,
                                  Cancellation* cancellation);
  Task<Result<std::string>> fetch_text(const BundleStore* store, std::string path,
                                       Cancellation* cancellation);
  Task<> settle(BundleState* state, const BundleStore* store, std::shared_ptr<StoreLookup> lookup,
                Purpose purpose);

  EgressContext& egress_context_;
  HttpClient& http_client_;
  db::BundleQueries queries_;
  BundleCache cache_;
  std::map<BuildKey, db::BundleBuild> builds_;
  std::map<TagKey, std::string> tags_;
  std::map<std::string, std::shared_ptr<StoreLookup>> lookups_;
  Mutex changing_;
  bool closed_ = false;
};

// A file of signatures has a line for each: the key, a space and the signature.
std::vector<Signature> parse_signatures(std::string_view text);

}  // namespace carrel

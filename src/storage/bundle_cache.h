#pragma once

#include <map>
#include <set>
#include "ipc/content_job.h"
#include "lib/async/keyed_mutex.h"
#include "lib/base/lendable.h"
#include "model/environment/bundle.h"
#include "storage/blob_sharing.h"

namespace carrel {

// The bundles' files, by digest. Files are checked against their digest once in each run of the
// daemon, before their first use. A bundle is in use while anyone holds the pointer that these
// calls return.
class BundleCache {
 public:
  // `folder` is the local provider's folder. `forget` is called before a bundle's files are deleted
  // or after they may have been replaced.
  BundleCache(Loop& loop, std::string folder, BlobSharing& sharing,
              std::function<void(const Bundle&)> forget)
      : loop_(loop),
        folder_(std::move(folder)),
        sharing_(sharing),
        forget_(std::move(forget)),
        sweeping_(loop),
        reader_(loop) {}

  using Held = std::shared_ptr<const Bundle>;
  Task<Result<Held>> add(ContentJob job);
  Task<Result<Held>> load(std::string digest);
  // Opens the bundle's archive, which is created at the first call.
  Task<Result<Fd>> archive(Held bundle);
  // Deletes every bundle that is neither `named` nor in use, and returns how many.
  Task<Result<size_t>> sweep(std::function<bool(const std::string& digest)> named);
  // Ends the jobs that are running.
  void close();

 private:
  // Nothing if the bundle has not been checked yet. An error is a verdict on its files.
  std::optional<Result<Held>> find(const std::string& digest) const;
  Result<Held> remember(const std::string& digest, const Result<Held>& content);
  std::string path_for(std::string_view digest) const;
  Task<Result<wire::StoredBundle>> run(ContentJob job);
  Task<Result<Held>> read(wire::StoredBundle stored);

  Loop& loop_;
  std::string folder_;
  BlobSharing& sharing_;
  std::function<void(const Bundle&)> forget_;
  std::map<std::string, Result<Lendable<const Bundle>>> checked_;
  KeyedMutex working_on_{loop_};
  std::multiset<Cancellation*> jobs_;
  size_t adding_ = 0;
  bool closed_ = false;
  Mutex sweeping_;
  Worker reader_;
};

}  // namespace carrel

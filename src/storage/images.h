#pragma once

#include <map>
#include <set>

#include "ipc/content_job.h"
#include "lib/base/lendable.h"
#include "storage/blob_sharing.h"
#include "storage/image_queries.h"

namespace carrel {

struct NamedImage {
  // Empty for an image that has lost its name, and is kept because it is still in use.
  std::string name;
  std::shared_ptr<const Image> image;
  int64_t created_ms = 0;
};

struct Collected {
  size_t images = 0;
  size_t layers = 0;
  uint64_t bytes = 0;
  // True if no layers were swept, because an image is being added and may need layers that nothing
  // else uses.
  bool layers_spared = false;
};

// The images, by name and by digest. An image is in use while a name, a conversation or a snapshot
// refers to it in the database, or while anyone holds the pointer that these calls return.
class Images {
 public:
  // `folder` is the local provider's folder. `forget` is called before an image's layers are
  // deleted.
  Images(Loop& loop, db::Executor& database, std::string folder, BlobSharing& sharing,
         std::function<void(const Image&)> forget);

  Task<Result<>> open();
  // Call this after another node has changed any image.
  Task<Result<>> reload();
  // Fetches the image's layers to this node.
  Task<Result<>> obtain(std::shared_ptr<const Image> image);
  // Ends the jobs that are running.
  void close();

  // Takes "host", a stored spelling of a name, or a digest.
  Result<std::shared_ptr<const Image>> find(const std::string& name) const;
  // Sorted by name, with `host` first and unnamed images last.
  Result<std::vector<NamedImage>> list(const Authority& who) const;

  // Checks a pull, an import or a commit, and returns the name that the image will have.
  static Result<std::string> check_addition(const Authority& who, const wire::ContentCall& call,
                                            std::string_view name = {});
  // The name is made or moved only once the whole image is stored, and `before_naming` has
  // succeeded.
  Task<Result<NamedImage>> add(std::string name, ContentJob job,
                               std::function<Task<Result<>>()> before_naming = {});
  // Names a stored image.
  Task<Result<NamedImage>> record(std::string name, Image image);
  // A name that no user can give or see, under which a build finds the result of a step again.
  static std::string cache_name(std::string_view key) { return kCacheMark + std::string(key); }
  // Null if there is none, or if it has lost a layer.
  Task<std::shared_ptr<const Image>> find_whole(std::string name);
  // The local provider's folder.
  const std::string& folder() const { return folder_; }
  // Returns when all layers are safe from a power cut. Without this call they become safe a little
  // later.
  Task<Result<>> sync();

  // Removes the name, and also the image if that is not in use. Returns whether the image was
  // deleted.
  Task<Result<bool>> remove(const Authority* who, std::string name);
  // Deletes every image that is not in use, and every layer that no image has.
  Task<Result<Collected>> collect(std::optional<std::string> only_digest = std::nullopt);

 private:
  std::shared_ptr<const Image> adopt(const Image& image);
  // Forgets the cache names of one image, or else those of all that have no other name. The caller
  // holds `changing_`.
  Task<Result<>> forget_cached(std::optional<std::string> only_digest);

  static constexpr char kCacheMark = '#';

  Loop& loop_;
  db::ImageQueries queries_;
  std::string folder_;
  BlobSharing& sharing_;
  std::function<void(const Image&)> forget_;
  std::map<std::string, Lendable<const Image>> images_;
  std::map<std::string, db::ImageName> names_;
  Mutex changing_;
  std::set<Cancellation*> adding_;
  bool closed_ = false;
  Worker cleaner_;
  Worker syncer_;
};

}  // namespace carrel

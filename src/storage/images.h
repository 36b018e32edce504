#pragma once

#include <map>
#include <set>

#include "ipc/content_job.h"
#include "lib/base/lendable.h"
#include "storage/blob_sharing.h"
#include "storage/image_queries.h"

namespace carrel {

struct NamedImage {
  // Empty for one that has lost its name, and is kept for those who are still on it.
  std::string name;
  std::shared_ptr<const Image> image;
  int64_t created_ms = 0;
};

struct Collected {
  size_t images = 0;
  size_t layers = 0;
  uint64_t bytes = 0;
  // An image is being added, and may be building on layers that nothing else has.
  bool layers_spared = false;
};

// The images, by name and by digest. One is in use while a name, a conversation or a snapshot has
// it in the database, or anyone holds the pointer that these calls return.
class Images {
 public:
  // `folder` is the local provider's. `forget` is told of an image before its layers go.
  Images(Loop& loop, db::Executor& database, std::string folder, BlobSharing& sharing,
         std::function<void(const Image&)> forget);

  Task<Result<>> open();
  // After another node has changed any.
  Task<Result<>> reload();
  // Brings its layers to this node.
  Task<Result<>> obtain(std::shared_ptr<const Image> image);
  // Ends the jobs that are running.
  void close();

  // Takes "host", a stored spelling of a name, or a digest.
  Result<std::shared_ptr<const Image>> find(const std::string& name) const;
  // By name, with `host` first and the nameless last.
  Result<std::vector<NamedImage>> list(const Authority& who) const;

  // Checks a pull, an import or a commit, and returns the name that it will have.
  static Result<std::string> check_addition(const Authority& who, const wire::ContentCall& call,
                                            std::string_view name = {});
  // The name is made or moved only once the whole image is stored, and `before_naming` has
  // succeeded.
  Task<Result<NamedImage>> add(std::string name, ContentJob job,
                               std::function<Task<Result<>>()> before_naming = {});
  // Returns when all layers are safe from a power cut. Otherwise that happens a little later.
  Task<Result<>> sync();

  // Removes the name, and the image with it if that is not in use. Returns whether it went.
  Task<Result<bool>> remove(const Authority* who, std::string name);
  // Deletes every image that is not in use, and every layer that no image has.
  Task<Result<Collected>> collect(std::optional<std::string> only_digest = std::nullopt);

 private:
  std::shared_ptr<const Image> adopt(const Image& image);
  Task<Result<NamedImage>> record(std::string name, Image image);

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

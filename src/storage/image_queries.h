#pragma once

#include "db/executor.h"
#include "model/environment/image.h"

namespace carrel::db {

struct ImageName {
  std::string name;
  std::string digest;
  int64_t created_ms = 0;
};

struct StoredImages {
  std::vector<Image> images;
  std::vector<ImageName> names;
};

class ImageQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<StoredImages>> load_images();
  // Also creates or moves `name`, if it is given.
  Task<Result<>> save_image(Image image, std::optional<ImageName> name);
  Task<Result<>> delete_image_name(std::string name);
  Task<Result<bool>> has_files_on(std::string digest);
  // Returns false if a name, a conversation or a snapshot still refers to the image.
  Task<Result<bool>> delete_unused_image(std::string digest);
};

}  // namespace carrel::db

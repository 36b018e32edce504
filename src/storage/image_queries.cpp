#include "storage/image_queries.h"

#include <array>
#include <map>

namespace carrel::db {
namespace {

// Indexed by the `list` column of image_parts.
constexpr std::array kLists{&Image::layers, &Image::usr_layers, &Image::variables};

// The settings are the next list: these texts, and then whether the image has Carrel's top layer.
constexpr std::array kSettings{&ImageSettings::user, &ImageSettings::directory,
                               &ImageSettings::configuration, &ImageSettings::passwd,
                               &ImageSettings::groups};

void take_part(Image& image, size_t list, size_t position, std::string value) {
  if (list < kLists.size()) return (image.*kLists[list]).push_back(std::move(value));
  ImageSettings& settings = image.settings ? *image.settings : image.settings.emplace();
  if (position < kSettings.size()) {
    settings.*kSettings[position] = std::move(value);
  } else {
    settings.has_top_layer = value == "1";
  }
}

std::vector<std::string> parts_of(const Image& image, size_t list) {
  if (list < kLists.size()) return image.*kLists[list];
  std::vector<std::string> parts;
  if (!image.settings) return parts;
  for (const auto member : kSettings) parts.push_back(*image.settings.*member);
  parts.emplace_back(image.settings->has_top_layer ? "1" : "0");
  return parts;
}

Result<> write_image(Database& database, const Image& image) {
  CARREL_CHECK(
      database.query("INSERT INTO images VALUES (?1, ?2, ?3, ?4) ON CONFLICT (digest) DO UPDATE "
                     "SET has_bash = ?3, size = ?4",
                     {image.digest, int64_t{image.on_host}, int64_t{image.has_bash},
                      static_cast<int64_t>(image.size)}));
  CARREL_CHECK(database.query("DELETE FROM image_parts WHERE digest = ?", {image.digest}));
  for (size_t list = 0; list <= kLists.size(); ++list) {
    int64_t position = 0;
    for (const std::string& value : parts_of(image, list)) {
      CARREL_CHECK(database.query("INSERT INTO image_parts VALUES (?, ?, ?, ?)",
                                  {image.digest, static_cast<int64_t>(list), position++, value}));
    }
  }
  return {};
}

}  // namespace

Task<Result<StoredImages>> ImageQueries::load_images() {
  const auto job = [&]() -> Result<StoredImages> {
    std::map<std::string, Image> images;
    CARREL_CHECK(database_.query(
        "SELECT digest, on_host, has_bash, size FROM images", {}, [&](const Row& row) {
          images[row.text(0)] = {.digest = row.text(0),
                                 .on_host = row.number(1) != 0,
                                 .has_bash = row.number(2) != 0,
                                 .size = static_cast<uint64_t>(row.number(3))};
        }));
    CARREL_CHECK(database_.query(
        "SELECT digest, list, value, position FROM image_parts ORDER BY position", {},
        [&](const Row& row) {
          // Another node may have stored this image since the query above.
          if (images.contains(row.text(0)))
            take_part(images[row.text(0)], row.number(1), row.number(3), row.text(2));
        }));
    StoredImages stored;
    for (auto& [digest, image] : images) stored.images.push_back(std::move(image));
    CARREL_CHECK(database_.query(
        "SELECT name, digest, created_ms FROM image_names", {}, [&](const Row& row) {
          if (images.contains(row.text(1)))
            stored.names.push_back({row.text(0), row.text(1), row.number(2)});
        }));
    return stored;
  };
  co_return co_await worker_.run(job);
}

Task<Result<>> ImageQueries::save_image(Image image, std::optional<ImageName> name) {
  const auto write = [&]() -> Result<> {
    CARREL_CHECK(write_image(database_, image));
    if (!name) return {};
    return database_.query(
        "INSERT INTO image_names VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET digest = ?2, "
        "created_ms = ?3",
        {name->name, name->digest, name->created_ms});
  };
  co_return co_await write_shared(Topic::images, "", write);
}

Task<Result<>> ImageQueries::delete_image_name(std::string name) {
  const auto write = [&] {
    return database_.query("DELETE FROM image_names WHERE name = ?", {name});
  };
  co_return co_await write_shared(Topic::images, "", write);
}

Task<Result<bool>> ImageQueries::has_files_on(std::string digest) {
  bool is_used = false;
  const auto job = [&] {
    return database_.query(
        "SELECT 1 FROM conversations WHERE image_digest = ?1 UNION ALL SELECT 1 FROM snapshots "
        "WHERE image_digest = ?1 LIMIT 1",
        {digest}, [&](const Row&) { is_used = true; });
  };
  CARREL_CO_CHECK(co_await worker_.run(job));
  co_return is_used;
}

Task<Result<bool>> ImageQueries::delete_unused_image(std::string digest) {
  bool deleted = false;
  const auto write = [&] {
    return database_.query(
        "DELETE FROM images WHERE digest = ?1 "
        "AND NOT EXISTS (SELECT 1 FROM image_names WHERE digest = ?1) "
        "AND NOT EXISTS (SELECT 1 FROM conversations WHERE image_digest = ?1) "
        "AND NOT EXISTS (SELECT 1 FROM snapshots WHERE image_digest = ?1) RETURNING 1",
        {digest}, [&](const Row&) { deleted = true; });
  };
  CARREL_CO_CHECK(co_await write_shared(Topic::images, "", write));
  co_return deleted;
}

}  // namespace carrel::db

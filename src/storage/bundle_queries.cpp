#include "storage/bundle_queries.h"

namespace carrel::db {

Task<Result<StoredBundles>> BundleQueries::load_bundles() {
  const auto job = [&]() -> Result<StoredBundles> {
    StoredBundles stored;
    CARREL_CHECK(
        database_.query("SELECT store, digest, name, size, created_ms, signatures FROM bundles", {},
                        [&](const Row& row) {
                          stored.builds.push_back({row.text(0), row.text(1), row.text(2),
                                                   static_cast<uint64_t>(row.number(3)),
                                                   row.number(4), row.text(5)});
                        }));
    CARREL_CHECK(database_.query(
        "SELECT store, name, tag, digest FROM bundle_tags", {}, [&](const Row& row) {
          // Another node may have stored this tag's build since the query above.
          if (std::ranges::count(stored.builds, row.text(3), &BundleBuild::digest) > 0)
            stored.tags.push_back({row.text(0), row.text(1), row.text(2), row.text(3)});
        }));
    return stored;
  };
  co_return co_await worker_.run(job);
}

Task<Result<>> BundleQueries::save_bundle(BundleBuild build, std::string tag) {
  const auto write = [&]() -> Result<> {
    CARREL_CHECK(
        database_.query("INSERT INTO bundles VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (store, "
                        "digest) DO UPDATE SET signatures = ?6",
                        {build.store, build.digest, build.name, static_cast<int64_t>(build.size),
                         build.created_ms, build.signatures}));
    if (tag.empty()) return {};
    return database_.query(
        "INSERT INTO bundle_tags VALUES (?1, ?2, ?3, ?4) ON CONFLICT (store, name, tag) DO UPDATE "
        "SET digest = ?4",
        {build.store, build.name, tag, build.digest});
  };
  co_return co_await write_shared(Topic::bundles, "", write);
}

Task<Result<>> BundleQueries::delete_bundle_tag(BundleTag tag) {
  const auto write = [&] {
    return database_.query("DELETE FROM bundle_tags WHERE store = ? AND name = ? AND tag = ?",
                           {tag.store, tag.name, tag.tag});
  };
  co_return co_await write_shared(Topic::bundles, "", write);
}

Task<Result<>> BundleQueries::delete_bundle(std::string store, std::string digest) {
  const auto write = [&] {
    return database_.query("DELETE FROM bundles WHERE store = ? AND digest = ?", {store, digest});
  };
  co_return co_await write_shared(Topic::bundles, "", write);
}

}  // namespace carrel::db

#include "backends/namespaces/npm_indexes.h"

#include "ipc/content_job.h"
#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/config/own_user_settings.h"
#include "model/plan/layout.h"
#include "overlays/entry.h"

namespace carrel::local {
namespace {

// npm writes each download to `tmp` first, and removes that folder when it verifies the cache.
std::string stamp_of(const std::string& cache) {
  return overlays::format_entry(overlays::entry_at(cache)) +
         overlays::format_entry(overlays::entry_at(cache + "/tmp"));
}

std::map<std::string, std::string> own_npm_registries() {
  std::map<std::string, std::string> registries;
  for (const OwnRegistry& each : find_unchecked_registries("@npm", own_user_settings()))
    registries[each.mirror.role] = each.mirror.url;
  return registries;
}

}  // namespace

std::string NpmIndexes::layer_of(const std::string& cache) {
  return concat(layout::kSettings, "/npm-", stable_hash(cache));
}

Task<> NpmIndexes::refresh(std::string cache, Worker* thread) {
  const KeyedMutex::Lock lock = co_await same_cache_.lock(cache);
  const std::string layer = resolve_against(folder_, layer_of(cache));
  const std::string stamp_file = layer + ".stamp";
  wire::CopyNpmIndex call{cache, layer_of(cache)};
  std::string stamp;
  const auto needs_copy = [&] {
    stamp = stamp_of(cache);
    if (exists(layer) && read_file(stamp_file).value_or("") == stamp) return false;
    call.registries = own_npm_registries();
    return true;
  };
  const bool is_stale = co_await thread->run(needs_copy);
  if (!is_stale) co_return;
  const ContentJob job{.call = call};
  const Result<Image> copied = co_await run_content_job(&loop_, job, folder_, "");
  const auto note = [&] { return replace_file(stamp_file, stamp, 0600); };
  // npm downloads what its index lacks, so the sandbox can start even without the copy.
  if (copied) {
    std::ignore = co_await thread->run(note);
  } else {
    log_error("could not copy the index of npm's cache: " + copied.error().message);
  }
}

}  // namespace carrel::local

#include "storage/bundle_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include "lib/async/log.h"
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/plan/plan.h"

namespace carrel {

namespace {

Result<Bundle> read_bundle(const std::string& path, const wire::StoredBundle& stored) {
  Bundle bundle{.digest = stored.digest, .size = stored.size};
  CARREL_TRY(const std::string text,
             read_file(resolve_against(path, kBundleManifest), kLargestManifest));
  CARREL_TRY(bundle.manifest, parse_manifest(text));
  bundle.has_programs = exists(path + "/bin");
  const auto take_own = [&](const std::vector<std::string>& command) {
    for (const std::string& word : command) {
      struct stat status{};
      if (!word.starts_with('/') && !word.contains("..") &&
          ::stat(resolve_against(path, word).c_str(), &status) == 0 && S_ISREG(status.st_mode))
        bundle.own_files.insert(word);
    }
  };
  for (const DeclaredTool& tool : bundle.manifest.tools) take_own(tool.command);
  if (bundle.manifest.server) take_own(bundle.manifest.server->command);
  return bundle;
}

}  // namespace

std::string BundleCache::path_for(std::string_view digest) const {
  return concat(folder_, "/", layout::kBundles, "/", bundle_folder(digest));
}

std::shared_ptr<BundleCache::Place> BundleCache::place_of(const std::string& digest) {
  std::shared_ptr<Place>& place = places_[digest];
  if (!place) place = std::make_shared<Place>(loop_);
  return place;
}

Task<Result<wire::StoredBundle>> BundleCache::run(ContentJob job) {
  if (closed_) co_return daemon_stopping();
  Cancellation own;
  if (job.cancellation == nullptr) job.cancellation = &own;
  const auto entry = jobs_.insert(job.cancellation);
  const AtExit ended([&] { jobs_.erase(entry); });
  const std::string draft = concat(layout::kScratch, "/", random_id());
  auto running = run_content_job<wire::StoredBundle>(&loop_, std::move(job), folder_, draft);
  const Result<wire::StoredBundle> stored = co_await std::move(running);
  const auto clear = [&] { return remove_tree(resolve_against(folder_, draft)); };
  const Result<> cleared = co_await on_own_thread(&loop_, clear);
  if (!cleared) log_error(cleared.error().message);
  co_return stored;
}

Task<Result<BundleCache::Held>> BundleCache::read(wire::StoredBundle stored) {
  const auto job = [&] { return read_bundle(path_for(stored.digest), stored); };
  CARREL_CO_TRY(Bundle bundle, co_await reader_.run(job));
  co_return std::make_shared<const Bundle>(std::move(bundle));
}

Task<Result<BundleCache::Held>> BundleCache::add(ContentJob job) {
  Mutex::Lock lock = co_await sweeping_.lock();
  ++adding_;
  const AtExit added([this] { --adding_; });
  lock.reset();
  CARREL_CO_TRY(const wire::StoredBundle stored, co_await run(std::move(job)));
  if (replicator_ != nullptr) replicator_->owe(layout::kBundles, bundle_folder(stored.digest));
  const std::shared_ptr<Place> place = place_of(stored.digest);
  lock = co_await place->turn.lock();
  // The pointer that others hold is what shows that it is in use, so it is kept.
  if (!place->content || !*place->content) place->content = co_await read(stored);
  // The job may have replaced damaged files, which blank sandboxes would still have.
  if (*place->content) forget_(***place->content);
  co_return *place->content;
}

Task<Result<BundleCache::Held>> BundleCache::load(std::string digest) {
  const std::shared_ptr<Place> place = place_of(digest);
  if (place->content) co_return *place->content;
  const Mutex::Lock lock = co_await place->turn.lock();
  if (place->content) co_return *place->content;
  if (replicator_ != nullptr)
    CARREL_CO_CHECK(co_await replicator_->obtain(layout::kBundles, bundle_folder(digest)));
  const ContentJob job{.call = wire::CheckBundle{digest}};
  const Result<wire::StoredBundle> checked = co_await run(job);
  Result<Held> content = std::unexpected(checked ? Error() : checked.error());
  if (checked) content = co_await read(*checked);
  // Anything but a verdict on the files may go better next time.
  if (content || content.error().code == Code::invalid_request) place->content = content;
  co_return content;
}

Task<Result<Fd>> BundleCache::archive(Held bundle) {
  const std::shared_ptr<Place> place = place_of(bundle->digest);
  const Mutex::Lock lock = co_await place->turn.lock();
  const auto open = [&] {
    return open_path(concat(path_for(bundle->digest), bundle_files::kArchiveSuffix), O_RDONLY);
  };
  Result<Fd> file = co_await reader_.run(open);
  if (file) co_return file;
  const ContentJob job{.call = wire::PackBundle{bundle->digest}};
  CARREL_CO_CHECK(co_await run(job));
  co_return co_await reader_.run(open);
}

Task<Result<size_t>> BundleCache::sweep(std::function<bool(const std::string&)> named) {
  const Mutex::Lock lock = co_await sweeping_.lock();
  // What is being added has no name yet.
  if (adding_ > 0) co_return 0;
  const auto list = [&] { return list_directory(path_for("")); };
  CARREL_CO_TRY(const std::vector<std::string> names, co_await reader_.run(list));
  size_t count = 0;
  for (const std::string& name : names) {
    const std::string digest = "sha256:" + name;
    if (!is_digest(digest) || named(digest)) continue;
    if (const auto found = places_.find(digest); found != places_.end()) {
      const auto& content = found->second->content;
      const bool is_loaded = content && *content;
      if (found->second.use_count() > 1 || (is_loaded && (*content)->use_count() > 1)) continue;
      if (is_loaded) forget_(***content);
      places_.erase(found);
    }
    const auto remove = [path = path_for(digest)] {
      ::unlink(concat(path, bundle_files::kArchiveSuffix).c_str());
      return remove_tree(path);
    };
    CARREL_CO_CHECK(co_await on_own_thread(&loop_, remove));
    ++count;
  }
  co_return count;
}

void BundleCache::close() {
  closed_ = true;
  for (Cancellation* job : jobs_) job->cancel();
}

}  // namespace carrel

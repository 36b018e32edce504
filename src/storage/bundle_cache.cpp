#include "storage/bundle_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include "lib/async/log.h"
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"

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

std::optional<Result<BundleCache::Held>> BundleCache::find(const std::string& digest) const {
  const auto found = checked_.find(digest);
  if (found == checked_.end()) return std::nullopt;
  return found->second ? Result<Held>(found->second->lend())
                       : std::unexpected(found->second.error());
}

Result<BundleCache::Held> BundleCache::remember(const std::string& digest,
                                                const Result<Held>& content) {
  if (content) checked_[digest] = Lendable<const Bundle>(*content);
  if (!content) checked_[digest] = std::unexpected(content.error());
  return find(digest).value();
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
  sharing_.publish(layout::kBundles, bundle_folder(stored.digest));
  const KeyedMutex::Lock working = co_await working_on_.lock(stored.digest);
  // A known bundle keeps its entry, since that counts its loans.
  std::optional<Result<Held>> content = find(stored.digest);
  if (!content || !*content) {
    const Result<Held> fresh = co_await read(stored);
    content = remember(stored.digest, fresh);
  }
  // The job may have replaced damaged files, which blank sandboxes would still have.
  if (*content) forget_(***content);
  co_return *content;
}

Task<Result<BundleCache::Held>> BundleCache::load(std::string digest) {
  if (const auto known = find(digest)) co_return *known;
  const KeyedMutex::Lock lock = co_await working_on_.lock(digest);
  if (const auto known = find(digest)) co_return *known;
  CARREL_CO_CHECK(co_await sharing_.obtain(layout::kBundles, bundle_folder(digest)));
  const ContentJob job{.call = wire::CheckBundle{digest}};
  const Result<wire::StoredBundle> checked = co_await run(job);
  Result<Held> content = std::unexpected(checked ? Error() : checked.error());
  if (checked) content = co_await read(*checked);
  // Only a verdict on the files is cached. Any other failure may not happen again.
  if (content || content.error().code == Code::invalid_request) co_return remember(digest, content);
  co_return content;
}

Task<Result<Fd>> BundleCache::archive(Held bundle) {
  const KeyedMutex::Lock lock = co_await working_on_.lock(bundle->digest);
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
  // A bundle that is being added has no name yet, and would look unused.
  if (adding_ > 0) co_return 0;
  const auto list = [&] { return list_directory(path_for("")); };
  CARREL_CO_TRY(const std::vector<std::string> names, co_await reader_.run(list));
  size_t count = 0;
  for (const std::string& name : names) {
    const std::string digest = "sha256:" + name;
    if (!is_digest(digest) || named(digest) || !working_on_.is_free(digest)) continue;
    if (const auto found = checked_.find(digest); found != checked_.end()) {
      if (found->second && found->second->is_lent()) continue;
      if (found->second) forget_(**found->second);
      checked_.erase(found);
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

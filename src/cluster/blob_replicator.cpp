#include "cluster/blob_replicator.h"

#include <fcntl.h>
#include "lib/async/log.h"
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"
#include "model/plan/layout.h"

namespace carrel::cluster {

namespace {

constexpr int64_t kLongestUploadMs = 86'400'000;

Task<Result<wire::StoredBundle>> run_tree_job(Loop* loop, wire::ContentCall call,
                                              std::shared_ptr<Fd> input, std::string folder = "/",
                                              std::string draft = {}) {
  ContentJob job{.call = std::move(call),
                 .input = std::move(input),
                 .variables = environment_variables(kNetworkVariables)};
  std::ranges::move(environment_variables(kBucketVariables), std::back_inserter(job.variables));
  return run_content_job<wire::StoredBundle>(loop, std::move(job), std::move(folder),
                                             std::move(draft));
}

}  // namespace

Task<Result<>> check_bucket(Loop* loop, std::string bucket) {
  const std::string url = concat(bucket, "/probes/", random_id());
  const wire::ContentCall putting = wire::PutObject{url};
  CARREL_CO_CHECK(co_await run_tree_job(loop, putting, nullptr));
  const wire::ContentCall deleting = wire::DeleteObject{url};
  CARREL_CO_CHECK(co_await run_tree_job(loop, deleting, nullptr));
  co_return Result<>();
}

std::string BlobReplicator::path_of_tree(std::string_view kind, std::string_view name) const {
  return concat(folder_, "/", kind, "/", name);
}

bool BlobReplicator::is_here(std::string_view kind, std::string_view name) const {
  return exists(path_of_tree(kind, name));
}

Task<Result<>> BlobReplicator::open() {
  if (!has_bucket()) co_return Result<>();
  for (const std::string_view kind : {layout::kLayers, layout::kBundles}) {
    const auto job = [&] { return list_directory(path_of_tree(kind, "")); };
    CARREL_CO_TRY(const std::vector<std::string> names, co_await on_own_thread(&loop_, job));
    for (const std::string& name : names) {
      if (from_hex(name)) publish(kind, name);
    }
  }
  co_return Result<>();
}

Task<> BlobReplicator::clear(std::string draft) {
  const auto job = [&] { return remove_tree(draft); };
  const Result<> removed = co_await on_own_thread(&loop_, job);
  if (!removed) log_error(removed.error().message);
}

Task<Result<>> BlobReplicator::restore(wire::RestoreTree call, std::shared_ptr<Fd> input,
                                       std::string place) {
  const std::string draft = path_of_tree(layout::kScratch, random_id());
  const wire::ContentCall request = std::move(call);
  Result<wire::StoredBundle> restored =
      co_await run_tree_job(&loop_, request, std::move(input), folder_, draft);
  if (restored && ::rename(draft.c_str(), place.c_str()) != 0 && !exists(place))
    restored = fail_errno("move into place", place);
  co_await clear(draft);
  CARREL_CO_CHECK(restored);
  co_return Result<>();
}

Task<Result<>> BlobReplicator::fetch_from(Node node, std::string_view kind, std::string name) {
  CARREL_CO_TRY(const auto socket, co_await membership_.peers().connect(node.address));
  net::HttpReader response(*socket, net::HttpReader::Kind::response);
  const net::Headers headers{on_behalf_of(owner_authority())};
  CARREL_CO_CHECK(co_await send_request(socket.get(), &response,
                                        concat("GET ", kTreeRoute, "/", kind, "/", name), headers));
  if (response.head().status != 200) co_return std::unexpected(co_await refusal_of(&response));
  const std::string download = path_of_tree(layout::kScratch, random_id());
  CARREL_CO_TRY(Fd file, open_path(download, O_RDWR | O_CREAT | O_EXCL, 0600));
  ::unlink(download.c_str());
  Worker writer(loop_);
  while (!response.finished()) {
    CARREL_CO_TRY(const std::string_view piece, co_await response.read_body());
    const auto job = [&] { return write_fully(file.get(), piece); };
    const int error = co_await writer.run(job);
    if (error != 0) co_return fail_errno("write", download, error);
  }
  const wire::RestoreTree call{.digest = std::string(response.head().header(kTreeDigestHeader))};
  co_return co_await restore(call, std::make_shared<Fd>(std::move(file)), path_of_tree(kind, name));
}

Task<Result<>> BlobReplicator::obtain(std::string_view kind, std::string name) {
  if (!membership_.is_shared() || is_here(kind, name)) co_return Result<>();
  const std::string place = path_of_tree(kind, name);
  const KeyedMutex::Lock lock = co_await obtaining_.lock(place);
  if (is_here(kind, name)) co_return Result<>();

  const bool is_disk = kind == layout::kDisks;
  CARREL_CO_TRY(const auto saved, co_await queries_.find_saved_tree(std::string(kind), name));
  Result<> outcome;
  if (saved) {
    const wire::RestoreTree call{is_disk, concat(membership_.bucket(), "/", saved->object),
                                 saved->digest};
    outcome = co_await restore(call, nullptr, place);
    if (outcome && is_disk) std::ignore = co_await queries_.release_original(name);
    if (outcome) co_return outcome;
    Error& error = outcome.error();
    error.message = concat("cannot get ", quote(saved->object), ": ", error.message);
    if (!is_retryable(error.code))
      error = {Code::io_error, error.message,
               concat("nothing of it was used; restore that object from a backup",
                      is_disk ? ", or give the files up with `carrel reset`" : "")};
    log_error(error.message);
  }
  if (is_disk) co_return outcome;
  CARREL_CO_TRY(const std::vector<Node> nodes, co_await membership_.nodes());
  for (const Node& node : nodes) {
    if (node.id == membership_.self().id) continue;
    Result<> fetched = node_unavailable("it is down");
    if (node.is_live) fetched = co_await fetch_from(node, kind, name);
    if (fetched) co_return fetched;
    if (outcome && fetched.error().code != Code::not_found)
      outcome = node_unavailable(concat("the files of ", kind, "/", name, " may be on the node ",
                                        quote(node.name), ": ", fetched.error().message),
                                 "try again, or add the image or the bundle again");
  }
  co_return outcome;
}

Task<Result<Archive>> BlobReplicator::pack(std::shared_ptr<Fd> folder, bool is_disk) {
  const std::string draft = path_of_tree(layout::kScratch, random_id());
  const int64_t began_ms = unix_milliseconds();
  const wire::ContentCall call = wire::ArchiveTree{is_disk};
  const auto packed = co_await run_tree_job(&loop_, call, std::move(folder), folder_, draft);
  Result<Fd> file = open_path(resolve_against(draft, wire::kTreeArchive), O_RDONLY);
  co_await clear(draft);
  CARREL_CO_CHECK(packed);
  CARREL_CO_TRY(Fd opened, std::move(file));
  co_return Archive{std::make_shared<Fd>(std::move(opened)), packed->digest, began_ms};
}

Task<Result<Archive>> BlobReplicator::pack(std::string kind, std::string name) {
  if ((kind != layout::kLayers && kind != layout::kBundles) || name.empty() || !from_hex(name))
    co_return fail(Code::not_found, "there is no such layer or bundle");
  CARREL_CO_TRY(Fd folder, open_path(path_of_tree(kind, name), O_PATH | O_DIRECTORY));
  co_return co_await pack(std::make_shared<Fd>(std::move(folder)), false);
}

Task<Result<SavedTree>> BlobReplicator::upload(Archive archive, std::string_view kind,
                                               std::string name) {
  // The object's name is always new, so that a failed upload cannot damage an earlier object.
  SavedTree tree{std::string(kind), name, concat(kind, "/", name, "-", random_id(), ".tar.zst"),
                 archive.digest,    0,    archive.made_ms};
  CARREL_CO_CHECK(co_await queries_.schedule_deletion(tree.object, kLongestUploadMs));
  const wire::ContentCall call = wire::PutObject{concat(membership_.bucket(), "/", tree.object)};
  CARREL_CO_CHECK(co_await run_tree_job(&loop_, call, archive.file));
  co_return tree;
}

Task<Result<>> BlobReplicator::forget_disk(std::string disk) {
  if (!has_bucket()) co_return Result<>();
  CARREL_CO_CHECK(co_await queries_.release_original(disk));
  co_return co_await queries_.drop_tree(std::string(layout::kDisks), std::move(disk));
}

void BlobReplicator::publish(std::string_view kind, const std::string& name) {
  if (has_bucket()) pending_uploads_.emplace(kind, name);
}

Task<Result<>> BlobReplicator::upload_pending() {
  for (const auto& [kind, name] : std::set(pending_uploads_)) {
    CARREL_CO_TRY(const auto saved, co_await queries_.find_saved_tree(kind, name));
    if (!saved && is_here(kind, name)) {
      CARREL_CO_TRY(const Archive archive, co_await pack(kind, name));
      CARREL_CO_TRY(const SavedTree tree, co_await upload(archive, kind, name));
      CARREL_CO_CHECK(co_await queries_.save_tree(tree));
    }
    pending_uploads_.erase({kind, name});
  }
  co_return Result<>();
}

Task<Result<>> BlobReplicator::delete_due_objects() {
  constexpr int64_t kAtOnce = 50;
  for (bool more = has_bucket(); more;) {
    CARREL_CO_TRY(const std::vector<std::string> objects,
                  co_await queries_.claim_chores("", kAtOnce));
    for (const std::string& object : objects) {
      const wire::ContentCall call = wire::DeleteObject{concat(membership_.bucket(), "/", object)};
      CARREL_CO_CHECK(co_await run_tree_job(&loop_, call, nullptr));
      CARREL_CO_CHECK(co_await queries_.finish_chore("", object));
    }
    more = std::ssize(objects) == kAtOnce && membership_.self().takes_work();
  }
  co_return Result<>();
}

Task<Result<>> BlobReplicator::collect() {
  if (!has_bucket()) co_return Result<>();
  co_return co_await queries_.drop_unused_trees();
}

}  // namespace carrel::cluster

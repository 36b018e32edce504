#include "storage/images.h"

#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "storage/layers.h"

namespace carrel {

Images::Images(Loop& loop, db::Executor& database, std::string folder, BlobSharing& sharing,
               std::function<void(const Image&)> forget)
    : loop_(loop),
      queries_(database),
      folder_(std::move(folder)),
      sharing_(sharing),
      forget_(std::move(forget)),
      changing_(loop),
      cleaner_(loop),
      syncer_(loop) {
  images_[std::string(kHostImage)] = Lendable<const Image>(std::make_shared<Image>());
}

Task<Result<>> Images::reload() {
  const Mutex::Lock lock = co_await changing_.lock();
  CARREL_CO_TRY(const db::StoredImages stored, co_await queries_.load_images());
  std::erase_if(images_, [&](const auto& each) {
    const bool goes = each.first != kHostImage && !each.second.is_lent() &&
                      std::ranges::count(stored.images, each.first, &Image::digest) == 0;
    if (goes) forget_(*each.second);
    return goes;
  });
  for (const Image& image : stored.images) adopt(image);
  names_.clear();
  for (const db::ImageName& name : stored.names) names_[name.name] = name;
  co_return Result<>();
}

// A known image keeps its entry, since that counts its loans.
std::shared_ptr<const Image> Images::adopt(const Image& image) {
  Lendable<const Image>& known = images_[image.digest];
  if (!known || known->layers != image.layers ||
      known->settings.has_value() != image.settings.has_value())
    known = Lendable<const Image>(std::make_shared<Image>(image));
  return known.lend();
}

Task<Result<>> Images::obtain(std::shared_ptr<const Image> image) {
  for (const auto* list : {&image->layers, &image->usr_layers}) {
    for (const std::string& layer : *list)
      CARREL_CO_CHECK(co_await sharing_.obtain(layout::kLayers, layer));
  }
  co_return Result<>();
}

Task<Result<>> Images::open() {
  CARREL_CO_CHECK(co_await reload());
  layers::drop_unsynced_from_earlier_boot(folder_);
  syncer_.post([this] { std::ignore = layers::sync(folder_); });
  co_return Result<>();
}

void Images::close() {
  closed_ = true;
  for (Cancellation* job : adding_) job->cancel();
}

Result<std::shared_ptr<const Image>> Images::find(const std::string& name) const {
  const auto named = names_.find(name);
  std::string digest = named != names_.end() ? named->second.digest : name;
  // NAME@DIGEST is that content, under whatever name it came.
  if (named == names_.end() && name.contains('@')) digest = name.substr(name.find('@') + 1);
  if (const auto found = images_.find(digest); found != images_.end()) return found->second.lend();
  return fail(Code::image_unavailable, concat("there is no image ", quote(name)),
              "an admin can get it with `carrel image pull`, `image import` or `image build`, or "
              "by using its environment with -e; `carrel image ls` lists them");
}

Result<std::vector<NamedImage>> Images::list(const Authority& who) const {
  CARREL_CHECK(require_admin(who, "list images"));
  std::map<std::string, std::shared_ptr<const Image>> nameless;
  for (const auto& [digest, image] : images_) nameless[digest] = image.lend();
  std::vector<NamedImage> all{
      {std::string(kHostImage), nameless.extract(std::string(kHostImage)).mapped()}};
  for (const auto& [name, stored] : names_) {
    if (!name.starts_with(kCacheMark))
      all.push_back({name, images_.at(stored.digest).lend(), stored.created_ms});
    nameless.erase(stored.digest);
  }
  for (const auto& [digest, image] : nameless) all.push_back({.image = image});
  return all;
}

Result<std::string> Images::check_addition(const Authority& who, const wire::ContentCall& call,
                                           std::string_view name) {
  CARREL_CHECK(require_admin(who, "add images"));
  if (const auto* pull = std::get_if<wire::PullImage>(&call)) {
    CARREL_TRY(const ImageReference reference, parse_image_reference(pull->reference));
    return reference.digest.empty() ? new_image_name(pull->reference) : reference.name();
  }
  const auto* import = std::get_if<wire::ImportImage>(&call);
  return new_image_name(import != nullptr ? import->name : name);
}

Task<Result<NamedImage>> Images::add(std::string name, ContentJob job,
                                     std::function<Task<Result<>>()> before_naming) {
  Cancellation own;
  if (job.cancellation == nullptr) job.cancellation = &own;
  Cancellation* const cancellation = job.cancellation;
  {
    // The lock keeps an addition from starting while layers are being swept.
    const Mutex::Lock lock = co_await changing_.lock();
    if (closed_) co_return daemon_stopping();
    adding_.insert(cancellation);
  }
  const AtExit added([&] { adding_.erase(cancellation); });
  const std::string draft = concat(layout::kScratch, "/", random_id());
  Result<Image> image = co_await run_content_job(&loop_, std::move(job), folder_, draft);
  const auto clear_draft = [path = resolve_against(folder_, draft)] {
    if (const Result<> removed = remove_tree(path); !removed) log_error(removed.error().message);
    return true;
  };
  if (!image) {
    // Wait for the cleanup, since the failure may be due to a full disk.
    co_await cleaner_.run(clear_draft);
    co_return std::unexpected(image.error());
  }
  cleaner_.post(clear_draft);
  if (before_naming) CARREL_CO_CHECK(co_await before_naming());
  co_return co_await record(std::move(name), std::move(*image));
}

Task<Result<NamedImage>> Images::record(std::string name, Image image) {
  const Mutex::Lock lock = co_await changing_.lock();
  const db::ImageName stored{name, image.digest, unix_milliseconds()};
  // Conversations keep the user and the directory that their files were made with.
  if (const auto old = images_.find(image.digest);
      old != images_.end() && !old->second->settings && image.settings) {
    CARREL_CO_TRY(const bool is_used, co_await queries_.has_files_on(image.digest));
    if (is_used) image.settings.reset();
  }
  CARREL_CO_CHECK(co_await queries_.save_image(image, stored));
  const std::shared_ptr<const Image> known = adopt(image);
  for (const auto* list : {&image.layers, &image.usr_layers}) {
    for (const std::string& layer : *list) sharing_.publish(layout::kLayers, layer);
  }
  names_[name] = stored;
  // A sync for each step would slow a build, and a step that a power cut loses is run again.
  if (name.starts_with(kCacheMark)) co_return NamedImage{name, known, stored.created_ms};
  syncer_.post([this] {
    if (const Result<> synced = layers::sync(folder_); !synced) log_error(synced.error().message);
  });
  log_info("stored an image", Details().add("name", name).add("digest", stored.digest));
  co_return NamedImage{name, known, stored.created_ms};
}

Task<std::shared_ptr<const Image>> Images::find_whole(std::string name) {
  std::shared_ptr<const Image> image = find(name).value_or(nullptr);
  if (!image) co_return nullptr;
  const Result<> obtained = co_await obtain(image);
  const auto is_there = [&](const std::string& layer) {
    return exists(concat(folder_, "/", layout::kLayers, "/", layer));
  };
  co_return obtained&& std::ranges::all_of(image->layers, is_there) ? image : nullptr;
}

Task<Result<>> Images::forget_cached(std::optional<std::string> only_digest) {
  std::set<std::string> named;
  for (const auto& [name, stored] : names_) {
    if (!name.starts_with(kCacheMark)) named.insert(stored.digest);
  }
  std::vector<std::string> doomed;
  for (const auto& [name, stored] : names_) {
    if (!named.contains(stored.digest) && only_digest.value_or(stored.digest) == stored.digest)
      doomed.push_back(name);
  }
  for (const std::string& name : doomed) {
    CARREL_CO_CHECK(co_await queries_.delete_image_name(name));
    names_.erase(name);
  }
  co_return Result<>();
}

Task<Result<>> Images::sync() {
  const auto job = [&] { return layers::sync(folder_); };
  co_return co_await syncer_.run(job);
}

Task<Result<bool>> Images::remove(const Authority* who, std::string name) {
  CARREL_CO_CHECK(require_admin(*who, "remove images"));
  if (is_digest(name) && images_.contains(name)) {
    CARREL_CO_TRY(const Collected collected, co_await collect(name));
    if (collected.images > 0) co_return true;
    co_return fail(Code::conflict, "the image has a name, or a conversation or a snapshot is on it",
                   "remove those first");
  }
  CARREL_CO_TRY(const ImageReference reference, parse_image_reference(name));
  if (reference.name() == kHostImage) {
    co_return fail(Code::invalid_request, "'host' is the built-in image, which cannot be removed",
                   "name another");
  }
  std::string digest;
  {
    const Mutex::Lock lock = co_await changing_.lock();
    const auto found = names_.find(reference.name());
    if (found == names_.end()) {
      co_return fail(Code::not_found, concat("there is no image named ", quote(name)),
                     "`carrel image ls` lists them, and `carrel gc` removes those without a name");
    }
    digest = found->second.digest;
    CARREL_CO_CHECK(co_await queries_.delete_image_name(found->first));
    names_.erase(found);
  }
  CARREL_CO_TRY(const Collected collected, co_await collect(digest));
  co_return collected.images > 0;
}

Task<Result<Collected>> Images::collect(std::optional<std::string> only_digest) {
  const Mutex::Lock lock = co_await changing_.lock();
  CARREL_CO_CHECK(co_await forget_cached(only_digest));
  Collected collected;
  std::set<std::string> in_use;
  for (auto each = images_.begin(); each != images_.end();) {
    const Image& image = *each->second;
    const bool eligible =
        image.digest != kHostImage && only_digest.value_or(image.digest) == image.digest;
    bool gone = false;
    if (eligible && !each->second.is_lent()) {
      CARREL_CO_TRY(gone, co_await queries_.delete_unused_image(image.digest));
    }
    // A caller may have asked for the image by its digest during the wait.
    if (gone && each->second.is_lent()) {
      CARREL_CO_CHECK(co_await queries_.save_image(image, std::nullopt));
      gone = false;
    }
    if (gone) {
      forget_(image);
      ++collected.images;
      each = images_.erase(each);
      continue;
    }
    in_use.insert(image.layers.begin(), image.layers.end());
    in_use.insert(image.usr_layers.begin(), image.usr_layers.end());
    ++each;
  }
  collected.layers_spared = !adding_.empty();
  if (collected.layers_spared) co_return collected;
  const auto job = [&] { return layers::sweep(folder_, in_use); };
  CARREL_CO_TRY(const layers::Swept swept, co_await cleaner_.run(job));
  collected.layers = swept.count;
  collected.bytes = swept.bytes;
  co_return collected;
}

}  // namespace carrel

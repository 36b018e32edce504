#include "storage/bundles.h"

#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel {

namespace {

constexpr size_t kMostSignatures = 32;

BundleView view_of_build(const db::BundleBuild& build, std::string tag) {
  BundleView view{build, std::move(tag)};
  for (const Signature& each : parse_signatures(build.signatures)) view.signers.push_back(each.key);
  return view;
}

}  // namespace

std::vector<Signature> parse_signatures(std::string_view text) {
  std::vector<Signature> signatures;
  for (const std::string_view line : split(text, '\n')) {
    const auto words = split(trim(line), ' ');
    if (words.size() == 2 && signatures.size() < kMostSignatures)
      signatures.push_back({lower_case(words[0]), lower_case(words[1])});
  }
  return signatures;
}

Bundles::Bundles(EgressContext& egress_context, HttpClient& http_client, db::Executor& database,
                 std::string folder, BlobSharing& sharing,
                 std::function<void(const Bundle&)> forget)
    : egress_context_(egress_context),
      http_client_(http_client),
      queries_(database),
      cache_(egress_context.loop(), std::move(folder), sharing, std::move(forget)),
      changing_(egress_context.loop()) {}

Task<Result<>> Bundles::open() {
  const Mutex::Lock lock = co_await changing_.lock();
  CARREL_CO_TRY(const db::StoredBundles stored, co_await queries_.load_bundles());
  builds_.clear();
  tags_.clear();
  for (const db::BundleBuild& each : stored.builds) builds_[{each.store, each.digest}] = each;
  for (const db::BundleTag& each : stored.tags)
    tags_[{each.store, each.name, each.tag}] = each.digest;
  co_return Result<>();
}

void Bundles::close() {
  closed_ = true;
  for (const auto& [key, lookup] : lookups_) lookup->cancellation->cancel();
  cache_.close();
}

const db::BundleBuild* Bundles::known(const std::string& store,
                                      const BundleReference& reference) const {
  const auto tagged = tags_.find({store, reference.name, reference.tag});
  const auto found =
      builds_.find({store, tagged != tags_.end() ? tagged->second : reference.digest});
  return found != builds_.end() && found->second.name == reference.name ? &found->second : nullptr;
}

// record(), drop_tag() and drop_build() require the caller to hold `changing_`.
Task<Result<>> Bundles::record(db::BundleBuild build, std::string tag) {
  CARREL_CO_CHECK(co_await queries_.save_bundle(build, tag));
  if (!tag.empty()) tags_[{build.store, build.name, tag}] = build.digest;
  builds_[{build.store, build.digest}] = build;
  co_return Result<>();
}

Task<Result<>> Bundles::drop_tag(std::string store, BundleReference reference) {
  const db::BundleTag tag{store, reference.name, reference.tag};
  CARREL_CO_CHECK(co_await queries_.delete_bundle_tag(tag));
  tags_.erase({store, reference.name, reference.tag});
  co_return Result<>();
}

Task<Result<>> Bundles::drop_build(BuildKey key) {
  CARREL_CO_CHECK(co_await queries_.delete_bundle(key.first, key.second));
  std::erase_if(tags_, [&](const auto& each) {
    return std::get<0>(each.first) == key.first && each.second == key.second;
  });
  builds_.erase(key);
  co_return Result<>();
}

Task<Result<BundleView>> Bundles::push(Who who, ContentJob job, std::string tag) {
  CARREL_CO_CHECK(require_admin(*who, "push bundles"));
  if (!is_plain_name(tag))
    co_return fail(Code::invalid_request, concat(quote(tag), " is not a tag"),
                   std::string(kPlainNameRule));
  CARREL_CO_TRY(const BundleCache::Held bundle, co_await cache_.add(std::move(job)));
  const Mutex::Lock lock = co_await changing_.lock();
  const auto earlier = builds_.find({"", bundle->digest});
  const db::BundleBuild build = earlier != builds_.end()
                                    ? earlier->second
                                    : db::BundleBuild{"", bundle->digest, bundle->manifest.name,
                                                      bundle->size, unix_milliseconds()};
  CARREL_CO_CHECK(co_await record(build, tag));
  log_info("stored a bundle",
           Details().add("name", build.name).add("tag", tag).add("digest", build.digest));
  co_return view_of_build(build, tag);
}

Result<BundleView> Bundles::find(const Authority& who, const BundleReference& reference) const {
  CARREL_CHECK(require_bundle_store(who));
  if (const db::BundleBuild* build = known("", reference))
    return view_of_build(*build, reference.tag);
  std::vector<std::string> tags;
  for (auto each = tags_.lower_bound({"", reference.name, ""});
       each != tags_.end() && std::get<0>(each->first).empty() &&
       std::get<1>(each->first) == reference.name;
       ++each)
    tags.push_back(concat(reference.name, ":", std::get<2>(each->first)));
  return fail(Code::not_found, concat("there is no bundle ", quote(reference.text())),
              tags.empty() || tags.size() > 8 ? "`carrel bundle ls` lists them"
                                              : "there is " + join(tags, ", "));
}

Result<std::vector<BundleView>> Bundles::list(const Authority& who) const {
  CARREL_CHECK(require_admin(who, "list bundles"));
  std::vector<BundleView> views;
  auto untagged = builds_;
  for (const auto& [key, digest] : tags_) {
    views.push_back(view_of_build(builds_.at({std::get<0>(key), digest}), std::get<2>(key)));
    untagged.erase({std::get<0>(key), digest});
  }
  for (const auto& [key, build] : untagged) views.push_back(view_of_build(build, ""));
  return views;
}

Task<Result<BundleView>> Bundles::add_signature(Who who, BundleReference reference,
                                                Signature signature) {
  CARREL_CO_CHECK(require_admin(*who, "sign bundles"));
  const Mutex::Lock lock = co_await changing_.lock();
  CARREL_CO_TRY(BundleView view, find(*who, reference));
  signature = {lower_case(signature.key), lower_case(signature.value)};
  if (!verifies(signature, signed_statement(view.build.name, view.build.digest)))
    co_return fail(Code::invalid_request,
                   "the signature is not that key's, over this name and digest",
                   "use `carrel bundle sign`");
  if (std::ranges::count(view.signers, signature.key) > 0) co_return view;
  if (view.signers.size() >= kMostSignatures)
    co_return fail(Code::too_large,
                   concat("a build takes at most ", kMostSignatures, " signatures"),
                   "use a key that has signed it");
  view.build.signatures += concat(signature.key, " ", signature.value, "\n");
  CARREL_CO_CHECK(co_await record(view.build, ""));
  co_return view_of_build(view.build, view.tag);
}

bool Bundles::is_named_by(const db::BundleBuild& build,
                          std::span<const std::shared_ptr<const ToolSettings>> in_use) const {
  const auto is_its_tag = [&](const auto& each) {
    return std::get<0>(each.first).empty() && each.second == build.digest;
  };
  if (build.store.empty() && std::ranges::any_of(tags_, is_its_tag)) return true;
  return std::ranges::any_of(in_use, [&](const auto& settings) {
    return std::ranges::any_of(settings->bundles, [&](const auto& each) {
      return known(settings->store.url, each.second) == &build;
    });
  });
}

Task<Result<size_t>> Bundles::sweep() {
  return cache_.sweep([this](const std::string& digest) {
    return std::ranges::any_of(builds_,
                               [&](const auto& each) { return each.second.digest == digest; });
  });
}

Task<Result<>> Bundles::remove(Who who, BundleReference reference,
                               std::vector<std::shared_ptr<const ToolSettings>> in_use) {
  CARREL_CO_CHECK(require_admin(*who, "remove bundles"));
  const Mutex::Lock lock = co_await changing_.lock();
  CARREL_CO_TRY(const BundleView view, find(*who, reference));
  const BuildKey key("", view.build.digest);
  if (!reference.tag.empty()) CARREL_CO_CHECK(co_await drop_tag("", reference));
  if (reference.tag.empty() || !is_named_by(builds_.at(key), in_use))
    CARREL_CO_CHECK(co_await drop_build(key));
  CARREL_CO_CHECK(co_await sweep());
  co_return Result<>();
}

Task<Result<size_t>> Bundles::collect(std::vector<std::shared_ptr<const ToolSettings>> in_use) {
  const Mutex::Lock lock = co_await changing_.lock();
  std::vector<BuildKey> unused;
  for (const auto& [key, build] : builds_) {
    if (!is_named_by(build, in_use)) unused.push_back(key);
  }
  for (const BuildKey& key : unused) CARREL_CO_CHECK(co_await drop_build(key));
  co_return co_await sweep();
}

Task<Result<Bundles::File>> Bundles::read_as_file(Who who, std::string path) {
  const auto parts =
      split(std::string_view(path).substr(std::min(bundle_files::kRoot.size(), path.size())), '/');
  BundleReference reference;
  if (parts.size() == 3) reference.name = parts[0];
  if (parts.size() == 3 && parts[1] == "tags") reference.tag = parts[2];
  if (parts.size() == 3 && parts[1] == "sha256")
    reference.digest = concat("sha256:", parts[2].substr(0, parts[2].find('.')));
  CARREL_CO_TRY(const BundleView view, find(*who, reference));
  const db::BundleBuild& build = view.build;
  if (!reference.tag.empty()) co_return build.digest + "\n";
  if (path == bundle_files::content(build.name, build.digest, bundle_files::kSignaturesSuffix))
    co_return build.signatures;
  if (path != bundle_files::content(build.name, build.digest, bundle_files::kArchiveSuffix))
    co_return fail(Code::not_found, concat("a store has no file ", quote(path)),
                   "it ends in .tar.gz or .sig");
  CARREL_CO_TRY(const BundleCache::Held bundle, co_await cache_.load(build.digest));
  CARREL_CO_TRY(Fd archive, co_await cache_.archive(bundle));
  co_return File(std::move(archive));
}

}  // namespace carrel

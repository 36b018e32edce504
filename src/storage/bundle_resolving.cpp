#include "lib/async/promise.h"
#include "lib/async/time_limit.h"
#include "lib/base/masking.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"
#include "storage/bundles.h"

namespace carrel {

// The part of Bundles that turns names into builds. Every error's message completes "because", and
// a retryable one means that the store gave no answer.
namespace {

using namespace std::chrono_literals;

constexpr size_t kLargestStoreText = 65536;
constexpr size_t kMostLookups = 1024;
constexpr auto kPatienceWithCopy = 1s;
constexpr auto kPatienceForNews = 50ms;
constexpr auto kNewsInterval = 1s;
// A bad build must not be downloaded again for every call.
constexpr auto kNewsIntervalAfterRefusal = 30s;

// Stored signatures have been verified.
Result<> check_trust(const BundleStore& store, std::string_view signatures) {
  const auto signers = parse_signatures(signatures);
  const auto is_trusted = [&](const Signature& each) {
    return std::ranges::count(store.trusted_keys, each.key) > 0;
  };
  if (store.trusted_keys.empty() || std::ranges::any_of(signers, is_trusted)) return {};
  return fail(Code::forbidden,
              signers.empty() ? "it has no valid signature for its name and content, and the "
                                "environment sets trusted_keys"
                              : "its signature is from none of the environment's trusted_keys");
}

std::unexpected<Error> too_slow(Clock::duration waited) {
  return fail(
      Code::tool_unavailable,
      concat("the bundle store did not deliver within ",
             format_duration(std::chrono::duration_cast<std::chrono::milliseconds>(waited))));
}

std::string reason_from(const Error& error) { return printable(masked(error.message)); }

}  // namespace

Task<Result<BundleCache::Held>> Bundles::from_cache(const BundleStore* store,
                                                    BundleReference reference) {
  const db::BundleBuild* build = known(store->url, reference);
  if (build == nullptr)
    co_return fail(Code::not_found, concat("the store has no ", reference.text(),
                                           " (`carrel bundle push` adds one)"));
  CARREL_CO_CHECK(check_trust(*store, build->signatures));
  co_return co_await cache_.load(build->digest);
}

Task<Result<std::string>> Bundles::fetch_text(const BundleStore* store, std::string path,
                                              Cancellation* cancellation) {
  WebRequest request{.url = store->url + path};
  // An HTTP cache on the way must not hide a newer build.
  request.headers.emplace_back("cache-control", "no-cache");
  CARREL_CO_TRY(const std::string token,
                egress_context_.secrets().expand_header(store->token, "bundle_store.token"));
  if (!token.empty()) request.headers.emplace_back("authorization", "Bearer " + token);
  const TimeLimit limit(egress_context_.loop(), store->timeout, cancellation);
  const auto response = co_await http_client_.send(request, limit.get());
  const int status = response ? (*response)->status() : 0;
  Result<std::string> text = std::unexpected(response ? Error() : response.error());
  if (status == 200) text = co_await (*response)->read_all(kLargestStoreText);
  if (text) co_return text;
  if (limit.expired()) co_return too_slow(store->timeout);
  if (status == 0 || status == 200)
    co_return fail(Code::tool_unavailable,
                   "the bundle store is down or out of reach: " + text.error().message);
  const bool is_down = status >= 500 || status == 408 || status == 429;
  co_return fail(is_down         ? Code::tool_unavailable
                 : status == 404 ? Code::not_found
                                 : Code::forbidden,
                 concat("the bundle store answered ", status, " for ", path,
                        status == 401 || status == 403 ? " (check bundle_store.token)" : ""));
}

Task<Result<std::string>> Bundles::fetch(const BundleStore* store, BundleReference reference,
                                         Cancellation* cancellation) {
  db::BundleBuild build{store->url, reference.digest, reference.name, 0, unix_milliseconds()};
  if (!reference.tag.empty()) {
    const Result<std::string> text =
        co_await fetch_text(store, bundle_files::tag(reference), cancellation);
    if (!text && !is_retryable(text.error().code) && known(store->url, reference) != nullptr) {
      // What has been withdrawn or refused must not come back when the store is down.
      const Mutex::Lock lock = co_await changing_.lock();
      CARREL_CO_CHECK(co_await drop_tag(store->url, reference));
    }
    CARREL_CO_CHECK(text);
    build.digest = trim(*text);
    if (!is_digest(build.digest))
      co_return fail(Code::invalid_request,
                     concat("the store's file ", bundle_files::tag(reference), " holds no digest"));
  }
  const BundleReference pinned{.name = build.name, .digest = build.digest};
  const db::BundleBuild* earlier = known(store->url, pinned);
  const bool is_cached = earlier != nullptr;
  if (is_cached) build = *earlier;
  const std::string signed_before = build.signatures;
  if (!store->trusted_keys.empty()) {
    const std::string path =
        bundle_files::content(build.name, build.digest, bundle_files::kSignaturesSuffix);
    const Result<std::string> text = co_await fetch_text(store, path, cancellation);
    if (!text && text.error().code != Code::not_found) co_return text;
    build.signatures.clear();
    for (const Signature& each : parse_signatures(text.value_or(""))) {
      const std::string line = concat(each.key, " ", each.value, "\n");
      if (signed_before.contains(line) ||
          verifies(each, signed_statement(build.name, build.digest)))
        build.signatures += line;
    }
  }
  // Trust is checked before any content is downloaded. A cached build is checked later, by
  // from_cache(), so that the loss of a signature is recorded first.
  if (!is_cached) CARREL_CO_CHECK(check_trust(*store, build.signatures));

  Result<BundleCache::Held> content = fail(Code::not_found, "");
  if (is_cached) content = co_await cache_.load(build.digest);
  if (!content) {
    wire::AddBundle call{.name = build.name,
                         .digest = build.digest,
                         .url = store->url + bundle_files::content(build.name, build.digest,
                                                                   bundle_files::kArchiveSuffix)};
    CARREL_CO_TRY(call.token,
                  egress_context_.secrets().expand_header(store->token, "bundle_store.token"));
    const ContentJob job{.call = call,
                         .variables = environment_variables(kNetworkVariables),
                         .cancellation = cancellation};
    CARREL_CO_TRY(content, co_await cache_.add(job));
  }
  build.size = (*content)->size;
  const db::BundleBuild* named = known(store->url, reference);
  if (named == nullptr || named->digest != build.digest || named->signatures != build.signatures) {
    const Mutex::Lock lock = co_await changing_.lock();
    CARREL_CO_CHECK(co_await record(build, reference.tag));
  }
  co_return build.digest;
}

Task<> Bundles::run_lookup(std::shared_ptr<StoreLookup> lookup, BundleStore store,
                           BundleReference reference) {
  Result<std::string> digest = co_await fetch(&store, reference, lookup->cancellation.get());
  const bool is_refused = !digest && digest.error().code == Code::invalid_request;
  lookup->good_until = Clock::now() + (is_refused ? kNewsIntervalAfterRefusal : kNewsInterval);
  lookup->answer->give(std::move(digest));
}

// A lookup continues after its callers have stopped waiting, so that a later caller finds the build
// cached.
std::shared_ptr<Bundles::StoreLookup> Bundles::start_lookup(const BundleStore& store,
                                                            const BundleReference& reference,
                                                            Purpose purpose) {
  if (lookups_.size() >= kMostLookups)
    std::erase_if(lookups_,
                  [](const auto& each) { return each.second->answer->value().has_value(); });
  std::shared_ptr<StoreLookup>& lookup = lookups_[concat(
      store.url, " ", reference.text(), " ", store.token, " ", join(store.trusted_keys, ","))];
  if (lookup &&
      (!lookup->answer->value() || (purpose == Purpose::news && Clock::now() < lookup->good_until)))
    return lookup;
  lookup = std::make_shared<StoreLookup>(
      std::make_shared<Promise<Result<std::string>>>(egress_context_.loop()),
      std::make_shared<Cancellation>(), Clock::now());
  if (closed_) lookup->cancellation->cancel();
  egress_context_.loop().spawn(run_lookup(lookup, store, reference));
  return lookup;
}

Task<> Bundles::settle(BundleState* state, const BundleStore* store,
                       std::shared_ptr<StoreLookup> lookup, Purpose purpose) {
  BundleReference reference = state->reference;
  if (lookup) {
    Clock::duration patience = store->timeout;
    if (known(store->url, reference) != nullptr)
      patience = std::min<Clock::duration>(patience, kPatienceWithCopy);
    co_await lookup->answer->wait(
        nullptr, lookup->began + (purpose == Purpose::news ? kPatienceForNews : patience));
    const Result<std::string> digest = lookup->answer->value().value_or(too_slow(patience));
    if (digest) reference = {.name = reference.name, .digest = *digest};
    if (!digest) state->reason = reason_from(digest.error());
    state->unanswered = !digest && is_retryable(digest.error().code);
    if (!digest && !state->unanswered) co_return;
  }
  const Result<BundleCache::Held> content = co_await from_cache(store, reference);
  if (content) state->content = *content;
  if (content && state->unanswered)
    state->reason = "a cached copy serves, because " + state->reason;
  if (!content && !state->unanswered) state->reason = reason_from(content.error());
}

Task<ResolvedBundles> Bundles::resolve(std::shared_ptr<const ToolSettings> settings,
                                       Purpose purpose) {
  if (settings->bundles.empty()) co_return ResolvedBundles(nullptr);
  const BundleStore& store = settings->store;
  const auto states = std::make_shared<std::vector<BundleState>>();
  // Every lookup starts before any is awaited, so that a slow store's delay is paid only once.
  std::vector<std::shared_ptr<StoreLookup>> lookups;
  for (const auto& [key, reference] : settings->bundles) {
    BundleState state{key, reference};
    // A digest always names the same content, so a cached copy needs no lookup.
    if (!store.url.empty() && reference.tag.empty()) {
      const Result<BundleCache::Held> cached = co_await from_cache(&store, reference);
      state.content = cached.value_or(nullptr);
    }
    lookups.push_back(store.url.empty() || state.content ? nullptr
                                                         : start_lookup(store, reference, purpose));
    states->push_back(std::move(state));
  }
  for (size_t i = 0; i < states->size(); ++i) {
    if (!(*states)[i].content) co_await settle(&(*states)[i], &store, lookups[i], purpose);
  }
  co_return ResolvedBundles(states);
}

Task<BundleState> Bundles::resolve_one(std::string key, BundleReference reference) {
  const auto settings = std::make_shared<ToolSettings>();
  settings->bundles.emplace(std::move(key), std::move(reference));
  const ResolvedBundles resolved = co_await resolve(settings, Purpose::start);
  co_return resolved.all().front();
}

}  // namespace carrel

#include "services/turns/harness/harnesses.h"

#include "lib/base/text.h"

namespace carrel::turns {
namespace {

// Returns how many there were.
Task<Result<size_t>> untag_builds(Bundles* bundles, const Authority* who, const Profile* profile,
                                  bool keeps_pinned) {
  CARREL_CO_TRY(const std::vector<BundleView> stored, bundles->list(*who));
  size_t count = 0;
  for (const BundleView& each : stored) {
    const BundleReference build{each.build.name, each.tag};
    if (!each.build.store.empty() || build.name != profile->bundle().name || build.tag.empty() ||
        (keeps_pinned && build == profile->bundle()))
      continue;
    CARREL_CO_CHECK(co_await bundles->remove(who, build, {}));
    ++count;
  }
  co_return count;
}

}  // namespace

bool is_installed(const Bundles& bundles, const Profile& profile) {
  return bundles.find(owner_authority(), profile.bundle()).has_value();
}

std::string install_hint(std::string_view name) {
  return concat("run: carrel harness install ", name);
}

json::object harness_json(const Bundles& bundles, const Profile& profile) {
  const Result<BundleView> stored = bundles.find(owner_authority(), profile.bundle());
  json::array apis;
  for (const ModelApi api : profile.apis) apis.emplace_back(api_info_of(api).name);
  return {{"name", profile.name},
          {"title", profile.title},
          {"installed", stored.has_value()},
          {"apis", std::move(apis)},
          {"packages", array_of(pinned_versions(profile))},
          {"digest", stored ? json::value(stored->build.digest) : json::value()}};
}

json::array harnesses_json(const Bundles& bundles) {
  json::array all;
  for (const Profile& profile : profiles()) all.push_back(harness_json(bundles, profile));
  return all;
}

Task<Result<std::shared_ptr<const Bundle>>> harness_files(Bundles* bundles,
                                                          const Profile* profile) {
  const BundleReference reference = profile->bundle();
  const BundleState state = co_await bundles->resolve_one(profile->name, reference);
  if (state.content) co_return state.content;
  co_return fail(Code::unknown_harness,
                 concat(profile->title, " cannot be used, because ", state.reason),
                 install_hint(profile->name));
}

Task<Result<>> remove_harness(Bundles* bundles, const Authority* who, std::string name) {
  CARREL_CO_CHECK(require_admin(*who, "remove a harness"));
  CARREL_CO_CHECK(check_harness_name(name));
  CARREL_CO_TRY(const size_t count, co_await untag_builds(bundles, who, find_profile(name), false));
  if (count > 0) co_return Result<>();
  co_return fail(Code::not_found, concat(find_profile(name)->title, " is not installed"),
                 "`carrel harness ls` lists them");
}

Task<Result<json::object>> install_harness(Bundles* bundles, const Authority* who, std::string name,
                                           ContentJob job) {
  CARREL_CO_CHECK(require_admin(*who, "install a harness"));
  CARREL_CO_CHECK(check_harness_name(name));
  const Profile* profile = find_profile(name);
  const auto sound = co_await harness_files(bundles, profile);
  if (sound) co_return harness_json(*bundles, *profile);
  const BundleReference reference = profile->bundle();
  wire::AddBundle call{.name = reference.name};
  CARREL_CO_TRY(call.packages, packages_of(*profile, job.variables));
  job.call = std::move(call);
  auto pushing = bundles->push(who, std::move(job), reference.tag);
  CARREL_CO_CHECK(co_await std::move(pushing));
  // Untag the builds that earlier releases pinned. They are deleted by the next `gc` at the latest.
  CARREL_CO_CHECK(co_await untag_builds(bundles, who, profile, true));
  co_return harness_json(*bundles, *profile);
}

}  // namespace carrel::turns

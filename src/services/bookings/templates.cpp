#include "services/bookings/templates.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/async/catching.h"
#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "lib/crypto/crypto.h"
#include "model/conversation/nodes.h"
#include "model/plan/layout.h"
#include "services/bookings/template_builder.h"

namespace carrel::bookings {
namespace {

using BuildState = TemplateBuild::State;

// These four are for each tenant.
constexpr size_t kMostRunningBuilds = 20;
constexpr size_t kMostRememberedBuilds = 50;
constexpr size_t kMostArchives = 256;
constexpr uint64_t kMostArchivedBytes = uint64_t{4} << 30U;

constexpr size_t kMostTagsAtOnce = 20;
constexpr size_t kMostSteps = 500;
constexpr auto kLongestWait = std::chrono::minutes(15);
constexpr auto kTimeRemembered = std::chrono::hours(1);

Result<std::vector<std::string>> checked_tags(std::vector<std::string> tags) {
  std::ranges::sort(tags);
  tags.erase(std::ranges::unique(tags).begin(), tags.end());
  if (tags.empty() || tags.size() > kMostTagsAtOnce)
    return fail(Code::invalid_request, concat("the request has ", tags.size(), " tags"),
                concat("give 1 to ", kMostTagsAtOnce));
  for (const std::string& tag : tags) {
    if (!is_plain_name(tag))
      return fail(Code::invalid_request, concat(quote(tag), " cannot be a tag"),
                  std::string(kPlainNameRule));
  }
  return tags;
}

Result<Fd> unnamed_file_in(const std::string& folder) {
  const std::string path = concat(folder, "/", random_id());
  Result<Fd> file = open_path(path, O_RDWR | O_CREAT | O_EXCL, 0600);
  ::unlink(path.c_str());
  return file;
}

std::unexpected<Error> no_waiting_build(const std::string& name) {
  return fail(Code::not_found, concat("no build of ", quote(name), " is waiting for files"),
              "build again");
}

}  // namespace

std::string name_part(std::string_view tagged) {
  return std::string(tagged.substr(0, tagged.find(':')));
}

std::string tag_part(std::string_view tagged) {
  return tagged.contains(':') ? std::string(tagged.substr(tagged.find(':') + 1)) : "";
}

std::string build_id_of(const Booked& snapshot) {
  return snapshot.booking->build_id.empty() ? uuid_from(snapshot.key.id)
                                            : snapshot.booking->build_id;
}

// Every node picks the same one, for as long as no node joins or leaves.
Task<Result<>> Templates::locate(std::string tenant) {
  if (!membership_.is_shared()) co_return Result<>();
  CARREL_CO_TRY(std::vector<Node> nodes, co_await membership_.others());
  nodes.push_back(membership_.self());
  const Node chosen = std::ranges::min(
      nodes, {}, [&](const Node& each) { return digest_of(concat(tenant, " ", each.id)); });
  if (chosen.id != membership_.self().id) co_return owned_by(chosen);
  co_return Result<>();
}

Result<std::shared_ptr<TemplateBuild>> Templates::request(const Authority& who, std::string name,
                                                          std::vector<std::string> tags) {
  CARREL_CHECK(require_shell(who));
  CARREL_CHECK(require_conversation(who, std::nullopt));
  if (name.contains(':')) tags.push_back(tag_part(name));
  if (tags.empty()) tags.emplace_back("default");
  name = name_part(name);
  // The last two are words in the API's paths.
  if (!is_plain_name(name) || name == "base" || name == "tags" || name == "aliases")
    return fail(Code::invalid_request, concat(quote(name), " cannot be a template's name"),
                concat("other than for base, tags and aliases, ", kPlainNameRule));
  const auto build = std::make_shared<TemplateBuild>();
  CARREL_TRY(build->tags, checked_tags(std::move(tags)));
  build->id = uuid_from(random_id());
  build->name = std::move(name);
  build->who = who;
  auto& known = builds_[who.scope.tenant];
  static_assert(kMostRunningBuilds < kMostRememberedBuilds);
  if (known.size() == kMostRememberedBuilds)
    known.erase(std::ranges::find_if(
        known, [](const auto& each) { return each->state != BuildState::building; }));
  return known.emplace_back(build);
}

Result<std::shared_ptr<TemplateBuild>> Templates::find(const Authority& who,
                                                       const std::string& id) const {
  if (const auto known = builds_.find(who.scope.tenant); known != builds_.end()) {
    for (const auto& each : known->second) {
      if (each->id == id && each->who.token == who.token) return each;
    }
  }
  return fail(Code::not_found, concat("this key has no build ", quote(id)),
              "a build is forgotten an hour after its end, and when the server restarts");
}

std::vector<std::shared_ptr<TemplateBuild>> Templates::waiting_builds(
    const Authority& who, const std::string& name) const {
  std::vector<std::shared_ptr<TemplateBuild>> found;
  if (const auto known = builds_.find(who.scope.tenant); known != builds_.end()) {
    std::ranges::copy_if(known->second, std::back_inserter(found), [&](const auto& each) {
      return each->state == BuildState::waiting && each->name == name &&
             each->who.token == who.token;
    });
  }
  return found;
}

Result<bool> Templates::has_archive(const Authority& who, const std::string& name,
                                    const std::string& hash) const {
  const auto builds = waiting_builds(who, name);
  if (builds.empty()) return no_waiting_build(name);
  return std::ranges::all_of(builds,
                             [&](const auto& each) { return each->archives.contains(hash); });
}

Result<> Templates::check_room_for_archives(const std::string& tenant) {
  if (core_.deps.runtime.is_disk_nearly_full())
    return fail(Code::too_large, "the server's disk is nearly full",
                "remove sandboxes, snapshots or templates that are not needed");
  std::erase_if(archives_, [](const auto& each) { return each.expired(); });
  size_t count = 0;
  uint64_t bytes = 0;
  for (const auto& each : archives_) {
    const std::shared_ptr<Archive> archive = each.lock();
    if (archive->tenant != tenant) continue;
    ++count;
    bytes += archive->size;
  }
  if (count <= kMostArchives && bytes <= kMostArchivedBytes) return {};
  return fail(Code::too_large,
              concat("the tenant's builds are over the limit of ", kMostArchives, " uploads or ",
                     format_size(kMostArchivedBytes)),
              "copy less, or wait for other builds to end");
}

Task<Result<>> Templates::receive_archive(Who who, std::string name, std::string hash,
                                          Reader read) {
  const auto builds = waiting_builds(*who, name);
  if (builds.empty()) co_return no_waiting_build(name);
  const auto archive = std::make_shared<Archive>(who->scope.tenant);
  archives_.push_back(archive);
  CARREL_CO_CHECK(check_room_for_archives(archive->tenant));
  const auto open = [&] {
    return unnamed_file_in(resolve_against(core_.deps.images.folder(), layout::kScratch));
  };
  CARREL_CO_TRY(archive->file, co_await disk_.run(open));
  for (;;) {
    CARREL_CO_TRY(const std::string_view piece, co_await read());
    if (piece.empty()) break;
    archive->size += piece.size();
    CARREL_CO_CHECK(check_room_for_archives(archive->tenant));
    const auto write = [&] { return write_fully(archive->file.get(), piece); };
    const int error = co_await disk_.run(write);
    if (error != 0) co_return fail_errno("store the upload", {}, error);
    for (const auto& each : builds) each->touched = Clock::now();
  }
  for (const auto& each : waiting_builds(*who, name)) each->archives[hash] = archive;
  co_return Result<>();
}

Result<> Templates::start(const std::shared_ptr<TemplateBuild>& build, Result<Recipe> recipe) {
  if (is_closed_) return daemon_stopping();
  if (build->state != BuildState::waiting)
    return fail(Code::conflict, "the build has started already", "ask for its status");
  const auto running = std::ranges::count(builds_[build->who.scope.tenant], BuildState::building,
                                          &TemplateBuild::state);
  if (std::cmp_greater_equal(running, kMostRunningBuilds))
    return fail(Code::at_capacity, concat("the tenant has ", kMostRunningBuilds, " builds running"),
                "wait for one to end");
  if (recipe && recipe->steps.size() > kMostSteps)
    recipe = fail(Code::too_large, concat("a template can have at most ", kMostSteps, " steps"),
                  "join some of them");
  if (!recipe) {
    build->end(std::unexpected(recipe.error()));
    return std::unexpected(recipe.error());
  }
  build->state = BuildState::building;
  core_.deps.loop.spawn(run(build, std::move(*recipe)));
  return {};
}

Task<> Templates::run(std::shared_ptr<TemplateBuild> build, Recipe recipe) {
  ++running_;
  TemplateBuilder builder(core_, sandboxes_, disk_, *build, std::move(recipe));
  const Result<> outcome = co_await catching(builder.run());
  build->end(outcome);
  --running_;
  ended_.notify();
}

std::vector<Booked> Templates::tags_of(const Authority& who, const std::string& name) const {
  return sandboxes_.list(who, true, [&](const Booked& each) {
    return each.booking->template_name.starts_with(name + ":");
  });
}

Task<Result<>> Templates::assign_tags(Who who, Booked source, std::vector<std::string> tags) {
  CARREL_CO_TRY(tags, checked_tags(std::move(tags)));
  if (is_loss_of_files(source.booking->untold_loss))
    co_return fail(Code::conflict,
                   "the template has lost its files: " + source.booking->untold_loss,
                   "build it again");
  co_return co_await store_tags(&sandboxes_, who, source, *source.booking,
                                name_part(source.booking->template_name), std::move(tags));
}

Task<Result<>> Templates::remove_tags(Who who, std::string name, std::vector<std::string> tags) {
  for (const Booked& each : tags_of(*who, name)) {
    if (std::ranges::count(tags, tag_part(each.booking->template_name)) > 0)
      CARREL_CO_CHECK(co_await sandboxes_.remove(who, each.key.id));
  }
  co_return Result<>();
}

void Templates::check_time() {
  for (auto& [tenant, known] : builds_) {
    std::erase_if(known, [](const auto& each) {
      const auto idle = Clock::now() - each->touched;
      return each->state == BuildState::waiting
                 ? idle > kLongestWait
                 : each->state != BuildState::building && idle > kTimeRemembered;
    });
    for (const auto& each : known) {
      if (each->state == BuildState::building && !tokens_.recheck(each->who))
        each->cancellation.cancel();
    }
  }
  std::erase_if(builds_, [](const auto& each) { return each.second.empty(); });
}

Task<> Templates::close() {
  is_closed_ = true;
  for (const auto& [tenant, known] : builds_) {
    for (const auto& each : known) each->cancellation.cancel();
  }
  while (running_ > 0) co_await ended_.wait();
}

}  // namespace carrel::bookings

#include "services/conversations/spec_resolver.h"

#include "lib/base/text.h"
#include "model/environment/start_point.h"
#include "services/conversations/interpreter_bundle.h"
#include "services/environments/devcontainer.h"
#include "services/environments/mcp_config.h"

namespace carrel {
namespace {

// A name that is used again in another folder must not come to stand for that folder.
Result<> check_same_sources(const Conversation& existing, std::span<const Addition> more) {
  for (const Addition& next : more) {
    const auto old = std::ranges::find_if(existing.additions, [&](const Addition& each) {
      const bool is_rival = each.target == parse_mount_target(next.target).value_or("") ||
                            (each.kind == Addition::Kind::project && next.kind == each.kind);
      return each.is_mount() && next.is_mount() && is_rival && each.source != next.source;
    });
    if (old == existing.additions.end()) continue;
    return fail(Code::conflict,
                concat("the conversation belongs to ", quote(old->source), ", and not to ",
                       quote(next.source)),
                concat("choose another name with -c, or first take that mount away: ",
                       allow_command(existing.id, old->target), " --remove"));
  }
  return {};
}

}  // namespace

std::vector<Service> ResolvedSpec::services() const {
  std::vector<Service> all = chosen.environment->services;
  if (booking && !booking->settings.start_command.empty())
    all.push_back({"e2b-template", booking->settings.start_command, booking->settings.ready_command,
                   std::chrono::minutes(5)});
  return all;
}

Task<Result<ResolvedSpec>> SpecResolver::resolve(Who who, Target target,
                                                 const Conversation* existing,
                                                 std::shared_ptr<const Booking> booking) {
  if (!target.additions.empty())
    CARREL_CO_CHECK(
        require_admin(*who, "use --project, --mount, --allow, --quiet-denial or --mcp-config"));
  const std::string fallback =
      existing != nullptr ? existing->environment : std::string(kDefaultEnvironment);
  ResolvedSpec spec;
  CARREL_CO_TRY(spec.chosen,
                co_await deps_.environments.resolve(who, std::move(target.environment), fallback));
  const Environment& environment = *spec.chosen.environment;
  if (existing != nullptr && environment.name != existing->environment) {
    co_return fail(Code::environment_mismatch,
                   concat("the conversation ", quote(existing->id), " began in the environment ",
                          quote(existing->environment), ", not ", quote(environment.name)),
                   "leave out -e (and CARREL_ENV), or use another conversation; `carrel allow` "
                   "widens this one");
  }
  const bool pinned = existing != nullptr && !existing->disk.empty();
  if (existing != nullptr) booking = existing->booking;
  if (booking && booking->is_unreadable) co_return unreadable_booking();
  spec.booking = booking;
  const std::string& image =
      booking && !booking->image.empty() ? booking->image : environment.image;
  const auto newest = deps_.images.find(image);
  // Removing an image's name does not affect the conversations that already have files on that
  // image.
  if (!newest && (!pinned || (spec.chosen.revision && image != existing->image))) {
    co_return std::unexpected(newest.error());
  }
  CARREL_CO_TRY(spec.image, pinned ? deps_.images.find(existing->image_digest) : newest);
  spec.image_name = pinned ? existing->image : image;
  spec.newest_digest = newest.value_or(spec.image)->digest;
  if (environment.is_devcontainer && spec.image->on_host)
    co_return fail(
        Code::invalid_environment,
        concat("the image ", quote(spec.image_name),
               " shows this machine's programs, which a repository's file may not ask for"),
        "name another image");
  CARREL_CO_CHECK(deps_.runtime.check(environment, *spec.image));
  const ImageMetadata metadata =
      environment.is_devcontainer ? read_image_metadata(*spec.image) : ImageMetadata();
  CARREL_CO_TRY(spec.user, start_user(environment, *spec.image, metadata.user));
  if (!pinned && !metadata.left_out.empty() && target.on_progress)
    target.on_progress(concat(
        "these settings of the image's devcontainer.metadata are not applied: ",
        printable(join(std::vector(metadata.left_out.begin(), metadata.left_out.end()), ", "))));
  spec.on_progress = std::move(target.on_progress);
  spec.when_abandoned = std::move(target.when_abandoned);
  // Another image has its own tools and locales, and may lack the libraries that the user's need.
  std::erase_if(target.additions, [&](const Addition& each) {
    return !spec.image->on_host &&
           (each.kind == Addition::Kind::toolchain || each.kind == Addition::Kind::left_out ||
            (each.kind == Addition::Kind::variable && each.target != "TZ"));
  });
  for (const Addition& each : target.additions) {
    if (each.kind == Addition::Kind::mcp_config)
      CARREL_CO_CHECK(parse_mcp_config(each.target, each.source));
  }
  if (existing != nullptr) CARREL_CO_CHECK(check_same_sources(*existing, target.additions));
  CARREL_CO_TRY(spec.additions,
                with_additions(existing != nullptr ? existing->additions : std::vector<Addition>(),
                               target.additions));
  Boundary declared = environment.boundary;
  if (booking) declared.network = narrowed(std::move(declared.network), booking->narrowing);
  CARREL_CO_TRY(spec.boundary, widened(std::move(declared), spec.additions));
  if (target.relies_on_denials && !spec.boundary.network.observes_denials())
    co_return denials_unobserved();
  if (!spec.additions.empty() || booking)
    CARREL_CO_CHECK(check_abilities(environment, spec.boundary, spec.image->digest == kHostImage));
  CARREL_CO_CHECK(deps_.egress.secrets().check(spec.boundary.network));
  CARREL_CO_CHECK(check_bundle_places(*environment.tools, spec.boundary.mounts));
  co_return spec;
}

Task<Result<ResolvedBundles>> SpecResolver::bundles_for(const ResolvedSpec* spec) {
  const std::shared_ptr<const ToolSettings> settings =
      tools_for(deps_, *spec->chosen.environment, *spec->image, spec->booking.get());
  const ResolvedBundles bundles = co_await deps_.bundles.resolve(settings, Bundles::Purpose::start);
  CARREL_CO_CHECK(check_declared_names(*settings, bundles));
  co_return bundles;
}

Task<Result<ChosenEnvironment>> SpecResolver::environment_of(const Conversation* conversation) {
  const Authority owner = owner_authority();
  const EnvironmentChoice its_own;
  co_return co_await deps_.environments.resolve(&owner, its_own, conversation->environment);
}

Task<Result<Boundary>> SpecResolver::boundary_of(const Conversation* conversation) {
  CARREL_CO_TRY(const ChosenEnvironment chosen, co_await environment_of(conversation));
  Boundary boundary = chosen.environment->boundary;
  for (const Addition& each : conversation->additions) {
    if (each.is_mount()) boundary.mounts.push_back(each.as_mount());
  }
  co_return boundary;
}

Task<NoticeText> SpecResolver::mention_mounts(const Conversation* conversation,
                                              NoticeText notice_text) {
  const Result<Boundary> boundary = co_await boundary_of(conversation);
  if (!boundary || boundary->mounts.empty()) co_return notice_text;
  co_return beside_mounts(std::move(notice_text), has_mount(boundary->mounts, MountMode::review));
}

}  // namespace carrel

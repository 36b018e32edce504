#include "services/bookings/template_builder.h"

#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/conversation/nodes.h"
#include "model/text/excerpt.h"

namespace carrel::bookings {
namespace {

constexpr std::chrono::milliseconds kLongestBuild = std::chrono::hours(1);
constexpr size_t kMostCachedSteps = 64;
// The image of the SDKs' fromBaseImage().
constexpr std::string_view kBaseImageOfE2b = "e2bdev/base";
// Linux gives ports from here up to programs that ask for any.
constexpr uint16_t kFirstEphemeralPort = 32768;

std::optional<uint64_t> number_between(std::string_view text, std::string_view before,
                                       std::string_view after) {
  if (!text.starts_with(before)) return std::nullopt;
  text.remove_prefix(before.size());
  if (!text.ends_with(after)) return std::nullopt;
  return parse_unsigned(text.substr(0, text.size() - after.size()));
}

// In /proc/net, 0A is a TCP socket that listens, and 07 a UDP socket with no peer.
std::string test_for_port(uint16_t port) {
  const std::string digits = upper_case(
      to_hex(std::string{static_cast<char>(port >> 8U), static_cast<char>(port & 255U)}));
  return concat(": port ", port, " && grep -qsE ':", digits,
                " 0+:0000 (0A|07)' /proc/net/tcp* /proc/net/udp /proc/net/udp6");
}

// The SDKs' waitForPort() runs `ss`, which E2B adds to every image and most images lack.
std::string without_ss(const std::string& ready) {
  const auto port = number_between(ready, R"([ -n "$(ss -Htuln sport = :)", ")\" ]");
  return port && *port <= UINT16_MAX ? test_for_port(static_cast<uint16_t>(*port)) : ready;
}

}  // namespace

Task<Result<>> store_tags(Sandboxes* sandboxes, Who who, Booked source, Booking terms,
                          std::string name, std::vector<std::string> tags) {
  terms.state = Booking::State::snapshot;
  std::vector<std::string> made;
  for (const std::string& tag : tags) {
    terms.template_name = concat(name, ":", tag);
    const Result<Booked> copy = co_await sandboxes->copy(who, source, terms);
    if (!copy) {
      for (const std::string& id : made) std::ignore = co_await sandboxes->remove(who, id);
      co_return std::unexpected(copy.error());
    }
    made.push_back(copy->key.id);
  }
  for (const std::string& tag : tags)
    co_await sandboxes->drop_replaced(who, concat(name, ":", tag));
  co_return Result<>();
}

Task<Result<>> TemplateBuilder::run() {
  Result<> outcome = co_await build();
  steps_.reset();
  while (!temporary_.empty()) co_await remove_temporary(*temporary_.begin());
  if (is_elsewhere(outcome))
    co_return fail(Code::build_failed,
                   concat(quote(recipe_.base), " is on another node than the tenant's builds"),
                   "if it is a template, build it again first");
  co_return outcome;
}

Task<Result<>> TemplateBuilder::build() {
  terms_ = recipe_.terms;
  terms_.settings.start_command = terms_.settings.ready_command = "";
  const EnvironmentChoice named = recipe_.environment;
  CARREL_CO_TRY(const auto chosen, co_await core_.deps.environments.resolve(who_, named, ""));
  term_ms_ = std::min(kLongestBuild, chosen.environment->lifetime.reset_after).count();
  if (!recipe_.image.empty()) CARREL_CO_CHECK(co_await choose_image());
  CARREL_CO_TRY(const std::vector<std::string> names, cache_names(*chosen.environment));
  // A step may read or write a mount, whose files no cache name covers.
  const bool is_cacheable = chosen.environment->boundary.mounts.empty();
  recipe_.ignores_cache = recipe_.ignores_cache || !is_cacheable;
  CARREL_CO_TRY(const size_t done, co_await resume(&names));

  for (size_t i = 0; i < recipe_.steps.size(); ++i) {
    const TemplateStep& step = recipe_.steps[i];
    build_.stage = concat(i + 1);
    build_.note(concat(i < done ? "CACHED " : "", "[", i + 1, "/", recipe_.steps.size(), "] ",
                       step.title()));
    if (i < done) continue;
    // A step that only sets variables waits for nothing else.
    co_await core_.budgets.pace_tenant(who_->scope.tenant,
                                       std::chrono::microseconds(200) * std::ssize(step.arguments));
    const Result<> applied = co_await steps_->apply(&step);
    if (!applied)
      co_return fail(Code::build_failed,
                     concat("step ", i + 1, ", ", step.title(), ": ", applied.error().message),
                     applied.error().hint);
    if (is_cacheable &&
        (step.kind == TemplateStep::Kind::run || step.kind == TemplateStep::Kind::copy))
      CARREL_CO_CHECK(co_await cache(names[i]));
  }

  build_.stage = "finalize";
  CARREL_CO_TRY(const Booked result, co_await take_snapshot(concat(kHiddenMark, "result")));
  temporary_.insert(result.key.id);
  steps_.reset();
  co_await remove_temporary(sandbox_.key.id);
  CARREL_CO_CHECK(co_await try_start_command(&result));
  CARREL_CO_CHECK(build_.cancellation.check());
  terms_.build_id = build_.id;
  co_return co_await store_tags(&sandboxes_, who_, result, terms_, build_.name, build_.tags);
}

Task<Result<>> TemplateBuilder::choose_image() {
  Images& images = core_.deps.images;
  const std::string& given = recipe_.image;
  const wire::PullImage pull{.reference = given, .login = recipe_.login};
  const std::string name =
      given == kHostImage ? given : Images::check_addition(owner_authority(), pull).value_or("");
  if (name.empty())
    co_return fail(Code::invalid_request, concat(quote(given), " is not an image's name"),
                   "write [REGISTRY/]NAME[:TAG]");
  // An image may hold another tenant's work, so it needs the same permission as an environment.
  const Result<> allowed = require_environment(*who_, given);
  if (allowed && images.find(name)) {
    terms_.image = name;
    co_return Result<>();
  }
  if (given == kBaseImageOfE2b) {
    build_.note(concat("Starting from the template base, in place of the image ", given));
    co_return Result<>();
  }
  CARREL_CO_CHECK(allowed);
  if (!who_->scope.admin)
    co_return fail(Code::image_unavailable, concat("the image ", quote(given), " is not stored"),
                   concat("an admin can run `carrel image pull ", shell_word(given), "`"));
  build_.note("Pulling " + given);
  const ContentJob job{.call = pull,
                       .variables = environment_variables(kNetworkVariables),
                       .cancellation = &build_.cancellation};
  CARREL_CO_CHECK(co_await images.add(name, job));
  terms_.image = name;
  co_return Result<>();
}

Result<std::vector<std::string>> TemplateBuilder::cache_names(
    const Environment& environment) const {
  std::vector<std::string> inputs{recipe_.base, environment.name, environment.user,
                                  wire::encode(environment.setup.commands)};
  for (const auto& [name, value] : environment.variables)
    inputs.push_back(concat(name, "=", value));
  if (recipe_.snapshot) {
    inputs.push_back(recipe_.snapshot->key.id);
  } else {
    CARREL_TRY(const auto image,
               core_.deps.images.find(terms_.image.empty() ? environment.image : terms_.image));
    inputs.push_back(image->digest);
  }
  std::string digest = digest_of(wire::encode(inputs));
  std::vector<std::string> names;
  for (const TemplateStep& step : recipe_.steps) {
    digest = digest_of(concat(digest, std::to_underlying(step.kind), wire::encode(step.arguments),
                              step.files_hash));
    names.push_back(concat(kHiddenMark, digest));
  }
  return names;
}

Task<Result<size_t>> TemplateBuilder::resume(const std::vector<std::string>* names) {
  const std::vector<Booked> cached = sandboxes_.hidden_snapshots(*who_);
  const auto forced = std::ranges::find_if(recipe_.steps, &TemplateStep::is_forced);
  size_t done = recipe_.ignores_cache ? 0 : static_cast<size_t>(forced - recipe_.steps.begin());
  for (; done > 0; --done) {
    const auto found = std::ranges::find_if(cached, [&](const Booked& each) {
      return each.booking->template_name == names->at(done - 1) &&
             !is_loss_of_files(each.booking->untold_loss);
    });
    if (found == cached.end()) continue;
    // The snapshot may have been removed meanwhile, or be on another node.
    const Result<Booked> started = co_await start_sandbox(*found, *found->booking);
    if (!started) continue;
    sandbox_ = *started;
    terms_.variables = found->booking->variables;
    terms_.settings = found->booking->settings;
    break;
  }
  if (done == 0) {
    CARREL_CO_TRY(sandbox_, co_await start_sandbox(recipe_.snapshot, terms_));
  }
  CARREL_CO_TRY(auto handle, co_await enter(&sandbox_));
  steps_.emplace(build_, std::move(handle), terms_, disk_);
  if (done > 0) CARREL_CO_CHECK(co_await steps_->restore_tmp());
  co_return done;
}

Task<Result<Booked>> TemplateBuilder::start_sandbox(std::optional<Booked> source, Booking terms) {
  CARREL_CO_CHECK(build_.cancellation.check());
  terms.state = Booking::State::running;
  terms.term_ms = term_ms_;
  terms.template_name = concat(kHiddenMark, "build");
  terms.build_id.clear();
  terms.has_public_ports = false;
  Task<Result<Booked>> starting =
      source ? sandboxes_.book_copy(who_, *source, std::move(terms))
             : sandboxes_.book(who_, recipe_.environment, std::move(terms));
  CARREL_CO_TRY(const Booked started, co_await std::move(starting));
  temporary_.insert(started.key.id);
  co_return started;
}

Task<Result<std::shared_ptr<SandboxHandle>>> TemplateBuilder::enter(const Booked* sandbox) {
  const Target target{.conversation = sandbox->key.id, .must_exist = true};
  co_return co_await core_.conversations.acquire(who_, target);
}

Task<Result<Booked>> TemplateBuilder::take_snapshot(std::string name) {
  Booking terms = terms_;
  terms.state = Booking::State::snapshot;
  terms.template_name = std::move(name);
  terms.build_id = build_.id;
  return sandboxes_.copy(who_, sandbox_, std::move(terms));
}

Task<Result<>> TemplateBuilder::cache(std::string name) {
  Result<> cached = co_await steps_->save_tmp();
  if (cached) {
    const Result<Booked> taken = co_await take_snapshot(name);
    if (!taken) cached = std::unexpected(taken.error());
  }
  if (cached) co_await sandboxes_.drop_replaced(who_, std::move(name));
  std::vector<Booked> steps = sandboxes_.hidden_snapshots(*who_);
  // Another build may be trying the start command of its result.
  const auto is_new_result = [](const Booked& each) {
    return each.booking->template_name == concat(kHiddenMark, "result") &&
           unix_milliseconds() - each.booking->started_ms < kLongestBuild.count();
  };
  std::erase_if(steps, is_new_result);
  for (size_t i = kMostCachedSteps; i < steps.size(); ++i)
    std::ignore = co_await sandboxes_.remove(who_, steps[i].key.id);
  if (!cached) build_.note("The step is not cached: " + cached.error().message);
  co_return co_await steps_->drop_saved_tmp();
}

Task<Result<>> TemplateBuilder::try_start_command(const Booked* result) {
  TemplateSettings& settings = terms_.settings;
  const TemplateSettings& inherited = recipe_.terms.settings;
  const bool has_own_start = !recipe_.start_command.empty();
  settings.start_command = has_own_start ? recipe_.start_command : inherited.start_command;
  settings.ready_command = has_own_start || !recipe_.ready_command.empty()
                               ? without_ss(recipe_.ready_command)
                               : inherited.ready_command;
  if (settings.start_command.empty() && settings.ready_command.empty()) co_return Result<>();
  if (settings.start_command.empty()) settings.start_command = "true";
  CARREL_CO_CHECK(check_command(shell_command(settings.start_command)));
  CARREL_CO_CHECK(check_command(shell_command(settings.ready_command)));
  build_.note("Trying the start command: " + excerpt(settings.start_command, 200));
  CARREL_CO_TRY(const Booked trial, co_await start_sandbox(*result, terms_));
  CARREL_CO_TRY(const auto sandbox, co_await enter(&trial));
  if (const std::string& failure = sandbox->guest()->service_failure; !failure.empty())
    co_return fail(Code::build_failed, failure);
  if (!number_between(settings.ready_command, "sleep ", "")) co_return Result<>();

  // E2B waits that time once, and saves the memory. Here every sandbox would wait it again.
  const wire::GuestCall request = wire::ListPorts{};
  const auto call = build_.cancellation.track(sandbox->call(request));
  CARREL_CO_TRY(const std::string reply, co_await call->reply());
  CARREL_CO_TRY(std::vector<uint16_t> ports, wire::decode<std::vector<uint16_t>>(reply));
  std::erase_if(ports, [](uint16_t port) { return port >= kFirstEphemeralPort; });
  ports.resize(std::min<size_t>(ports.size(), 64));
  settings.ready_command = "true";
  for (const uint16_t port : ports) {
    settings.ready_command += " && " + test_for_port(port);
    build_.note(concat("A new sandbox waits for port ", port, ", and not for a fixed time"));
  }
  co_return Result<>();
}

Task<> TemplateBuilder::remove_temporary(std::string id) {
  temporary_.erase(id);
  std::ignore = co_await sandboxes_.remove(who_, std::move(id));
}

}  // namespace carrel::bookings

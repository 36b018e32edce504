#include "programs/carrel/image_commands.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/scope.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"
#include "programs/carrel/build_context.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/content_program.h"
#include "programs/carrel/target.h"
#include "protocol/codec.h"

namespace carrel::cli {
namespace {

// The CLI looks up the login itself, so that a server gets this registry's login and no other.
Result<int> pull(wire::PullImageCall call, bool json) {
  CARREL_TRY(const ImageReference reference, parse_image_reference(call.pull.reference));
  if (!uses_server()) call.variables = environment_variables(kNetworkVariables);
  CARREL_TRY(call.pull.login, ask_content_program<std::optional<wire::Login>>(
                                  {std::string(wire::kFindLogin), reference.registry}));
  return call_daemon({call, json})();
}

Result<> pull_missing(const std::string& name, wire::Meter meter) {
  if (meter != wire::Meter::none)
    write_fully(STDERR_FILENO, concat("carrel: pulling ", printable(name), "\n"));
  Result<int> pulled =
      pull({.pull = {.reference = name}, .meter = meter, .is_incidental = true}, false);
  if (!pulled)
    pulled.error().message.insert(
        0, concat("there is no image ", quote(name), " here, and pulling it failed: "));
  CARREL_CHECK(pulled);
  return {};
}

Result<int> build(wire::BuildImageCall call, const BuildSettings& settings, bool json,
                  const ImageNeed& need = {}) {
  BuildRequest& request = call.build;
  Result<std::string> text = read_file(settings.dockerfile, kLargestDockerfile);
  if (!text)
    return fail(text.error().code, text.error().message,
                "name a Dockerfile of up to 1 MiB, with -f or in the environment");
  request.text = std::move(*text);
  request.file = name_of(settings.dockerfile);
  request.stage = settings.target;
  request.arguments = settings.arguments;
  const wire::BuildImageCall question{.build = request, .only_plan = true};
  CARREL_TRY(BuildNeeds needs, ask_daemon<BuildNeeds>(question));
  if (!needs.missing_images.empty()) {
    for (const std::string& name : needs.missing_images)
      CARREL_CHECK(pull_missing(name, call.meter));
    CARREL_TRY(needs, ask_daemon<BuildNeeds>(question));
  }
  CARREL_TRY(const BuildContext context, BuildContext::survey(settings, needs.paths, need));
  if (call.is_incidental)
    request.recipe = concat(stable_hash(request.text + wire::encode(settings)), context.stamp());
  CARREL_TRY(Fd files, context.stream());
  // A server is sent the context through standard input, which the next call may need.
  const Fd input(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  const AtExit restore([&] { ::dup2(input.get(), STDIN_FILENO); });
  return call_with_input({call, json}, std::move(files));
}

Result<> check_is_in_project(const BuildSettings& settings) {
  if (settings.project.empty()) return {};
  CARREL_TRY(const std::string project, absolute_path(settings.project));
  for (const std::string& path : {settings.dockerfile, settings.context}) {
    CARREL_TRY(const std::string real, absolute_path(path));
    if (!is_within(real, project))
      return fail(Code::invalid_environment,
                  concat("the build would read ", quote(real), ", which is outside the project"),
                  "a repository's file may not open the host; keep build.dockerfile and "
                  "build.context inside it");
  }
  return {};
}

// A sandbox could point such a link at any folder of the host, and read that in its next image.
Result<> check_no_writable_link(const std::string& path, const ImageNeed& need) {
  for (std::string part = path; part.size() > 1; part = parent_of(part)) {
    if (!read_link(AT_FDCWD, part)) continue;
    CARREL_TRY(const std::string folder, absolute_path(parent_of(part)));
    for (const std::string& source : need.writable) {
      if (is_within(folder, absolute_path(source).value_or(source)))
        return fail(Code::invalid_environment,
                    concat("the build leads through the link ", quote(part),
                           ", which the sandbox can change"),
                    "check where it leads, and give that path in [build]");
    }
  }
  return {};
}

Result<> provide_image(const Target& target, wire::Meter meter) {
  const auto* file = std::get_if<EnvironmentFile>(&target.environment);
  const bool may_have_image = file != nullptr
                                  ? file->text.contains("image") || file->text.contains("build") ||
                                        is_devcontainer_file(file->path)
                                  : std::holds_alternative<std::string>(target.environment);
  if (!may_have_image) return {};
  CARREL_TRY(const ImageNeed need, ask_daemon<ImageNeed>(wire::ImageNeedCall{target}));
  if (need.name.empty()) return {};
  if (!need.build) return pull_missing(need.name, meter);
  // A server's stored environment may name files that only another machine has.
  if (file == nullptr && uses_server()) return {};
  CARREL_CHECK(check_is_in_project(*need.build));
  CARREL_CHECK(check_no_writable_link(need.build->dockerfile, need));
  CARREL_CHECK(check_no_writable_link(need.build->context, need));
  const wire::BuildImageCall call{
      .build = {.name = need.name, .target = target}, .meter = meter, .is_incidental = true};
  CARREL_CHECK(build(call, *need.build, false, need));
  return {};
}

Result<int> export_to(const std::string& path, const Job& job) {
  struct stat status{};
  const bool is_special = ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
  if (is_special) {
    CARREL_TRY(const Fd device, open_path(path, O_WRONLY));
    return ::dup2(device.get(), STDOUT_FILENO) < 0 ? fail_errno("write", path) : job();
  }
  CARREL_TRY(const Fd folder, open_path(parent_of(path), O_PATH | O_DIRECTORY));
  CARREL_TRY(PendingFile file, PendingFile::create(folder.get(), name_of(path), 0666));
  if (::dup2(file.fd(), STDOUT_FILENO) < 0) return fail_errno("write", path);
  CARREL_TRY(const int code, job());
  CARREL_CHECK(file.commit());
  return code;
}

}  // namespace

Result<Job> prepare_pull(const Options& options) {
  wire::PullImageCall call{
      .pull = {.reference = options.operands.front(), .plain_http = options.insecure},
      .meter = meter_for(options)};
  CARREL_CHECK(parse_image_reference(call.pull.reference));
  CARREL_TRY(call.pull.largest, options.largest_image());
  return [call, json = options.json] { return pull(call, json); };
}

Result<Job> prepare_build(const Options& options) {
  if (!options.tag)
    return fail(Code::invalid_request, "the image has no name", "give one with -t NAME");
  wire::BuildImageCall call{.meter = meter_for(options)};
  CARREL_TRY(call.build.name, new_image_name(*options.tag));
  CARREL_TRY(call.build.target, choose_target(options, std::nullopt));
  call.build.ignores_cache = options.no_cache;
  if (options.timeout) {
    CARREL_TRY(const auto limit, parse_duration(*options.timeout));
    call.build.step_timeout_ms = static_cast<uint64_t>(limit.count());
  }
  const std::string& folder = options.operands.front();
  const bool has_other = !exists(folder + "/Dockerfile") && exists(folder + "/Containerfile");
  BuildSettings settings{
      options.file.value_or(resolve_against(folder, has_other ? "Containerfile" : "Dockerfile")),
      folder, options.stage.value_or("")};
  for (const std::string& given : options.build_arguments) {
    const std::string name = given.substr(0, given.find('='));
    const auto value = name.size() < given.size() ? given.substr(name.size() + 1)
                                                  : environment_variable(name.c_str());
    CARREL_CHECK(check_variable(name, value.value_or("")));
    if (value) settings.arguments.push_back({name, *value});
  }
  return [call, settings, json = options.json] { return build(call, settings, json); };
}

Result<Job> prepare_export(const Options& options) {
  const std::string path =
      options.operands.size() > 1 ? options.operands[1] : options.file.value_or("-");
  Job job = call_daemon({wire::ExportImageCall{options.operands.front()}});
  if (path != "-") return [path, job] { return export_to(path, job); };
  if (::isatty(STDOUT_FILENO) == 0) return job;
  return fail(Code::invalid_request, "the archive would be written to a terminal",
              "name a file, or pipe it somewhere");
}

Job with_image(Target target, const Options& options, Job job) {
  return [target = std::move(target), meter = meter_for(options),
          job = std::move(job)]() -> Result<int> {
    CARREL_CHECK(provide_image(target, meter));
    return job();
  };
}

}  // namespace carrel::cli

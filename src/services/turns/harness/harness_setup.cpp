#include "services/turns/harness/harness_setup.h"

#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "sandbox/file_calls.h"

namespace carrel::turns {
namespace {

constexpr size_t kLargestSettingsFile = size_t{4} << 20U;

Task<Result<std::string>> open_model_port(SandboxHandle* sandbox) {
  const wire::GuestCall call = wire::OpenModelPort{};
  const std::shared_ptr<Channel> asked = sandbox->guest()->link().open(wire::encode(call));
  CARREL_CO_TRY(const std::string reply, co_await asked->reply());
  CARREL_CO_TRY(const uint16_t port, wire::decode<uint16_t>(reply));
  co_return concat("http://127.0.0.1:", port);
}

}  // namespace

std::string new_placeholder() { return "carrel-placeholder-" + to_hex(random_bytes(16)); }

std::string state_folder_of(const Plan& plan) {
  return concat(kHarnessState, "/", plan.harness, plan.is_on_terminal ? "-terminal" : "");
}

Task<std::string> read_settings_file(std::shared_ptr<SandboxHandle> sandbox, std::string path,
                                     Cancellation* cancellation) {
  std::string text;
  const auto take = [&text](std::string_view bytes) {
    return text.append(bytes).size() <= kLargestSettingsFile;
  };
  const SandboxFile file{std::move(sandbox), std::move(path), cancellation};
  const Result<> read = co_await read_sandbox_file(file, take);
  co_return read&& text.size() <= kLargestSettingsFile ? text : "";
}

Task<Result<Launch>> set_up_harness(const HarnessSetup* given) {
  const Plan& plan = given->plan;
  const std::shared_ptr<LiveSandbox> guest = given->sandbox->guest();
  const HostMount* project = project_among(guest->enforcer().in_force().mounts);
  Places places{.key = given->placeholder,
                .model = plan.model ? plan.model->name : "",
                .state = state_folder_of(plan),
                .directory = plan.directory,
                .project = project != nullptr ? project->target : plan.directory};
  if (plan.model) {
    CARREL_CO_TRY(places.url, co_await open_model_port(given->sandbox.get()));
  }
  if (plan.profile == nullptr)
    co_return launch_of(plan.command, plan.model ? std::optional(plan.model->api) : std::nullopt,
                        places);
  places.bundle = concat(kHarnessPrograms, "/", plan.harness);
  // The bundle is attached to the running sandbox, so that turns share the pools of all other
  // calls.
  CARREL_CO_CHECK(co_await guest->attach_bundle(given->files, places.bundle));
  Launch launch = launch_of(*plan.profile, plan.conditions(), places);
  for (const std::string& path : launch.merged_files) {
    const std::string earlier =
        co_await read_settings_file(given->sandbox, path, given->cancellation);
    Result<json::value> settings = parse_json(earlier, path, {kWholeJson});
    if (!settings) continue;
    json::value merged = *settings;
    merge_patch(merged, json::parse(launch.files.at(path)));
    launch.files[path] = json_text(merged);
    // Another process of the harness may be writing it.
    if (merged == *settings) launch.files.erase(path);
  }
  CARREL_CO_CHECK(
      co_await write_sandbox_files(given->sandbox.get(), &launch.files, given->cancellation));
  co_return launch;
}

Command harness_command(const Plan& plan, const Launch& launch) {
  Command command{.argv = launch.argv,
                  .directory = plan.directory,
                  .variables = plan.variables,
                  .has_input = true,
                  .leaves_nothing = true};
  // These come last, so that no variable of the caller's can take the harness off the gateway.
  std::ranges::copy(launch.variables, std::back_inserter(command.variables));
  command.variables.push_back("PWD=" + plan.directory);
  return command;
}

}  // namespace carrel::turns

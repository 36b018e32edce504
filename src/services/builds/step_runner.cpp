#include "services/builds/step_runner.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/plan/layout.h"
#include "model/policy/presets.h"
#include "model/text/stderr_tail.h"
#include "protocol/codec.h"

namespace carrel::builds {
namespace {

// The daemon's own client knows no sandbox's rules, so the host's program does this in a sandbox.
constexpr std::string_view kDownload = R"(set -e
mkdir /tmp/download && cd /tmp/download
if command -v curl >/dev/null; then curl -fsSL -o "./$2" -- "$1"
elif command -v wget >/dev/null; then wget -nv -O "./$2" -- "$1"
else echo 'ADD of a URL needs curl or wget on the machine of the daemon' >&2; exit 1
fi
chmod 600 "./$2"
found=sha256:$(sha256sum <"./$2" | cut -c-64)
[ "$found" = "${3:-$found}" ] || { echo "the file has the checksum $found" >&2; exit 1; }
)";

std::string cache_name_for(std::string_view all) { return Images::cache_name(digest_of(all)); }

std::string disk_folder_of(const SandboxHandle& sandbox) {
  return concat(layout::kScratch, "/", sandbox.disk());
}

Task<> pass_output(const BuildOutput* output, StderrTail* last, std::string bytes) {
  last->append(bytes);
  co_await (*output)(std::move(bytes));
}

}  // namespace

Task<std::optional<Image>> StepRunner::find_cached(std::string name) {
  std::shared_ptr<const Image> found;
  if (!parts_.request.ignores_cache)
    found = co_await parts_.services.deps.images.find_whole(std::move(name));
  was_cached_ = found && was_cached_.value_or(true);
  if (!found) co_return std::nullopt;
  hold(found);
  co_return *found;
}

Task<Result<Image>> StepRunner::store(std::string name, ContentJob job) {
  job.cancellation = &parts_.cancellation;
  auto adding = parts_.services.deps.images.add(std::move(name), std::move(job));
  CARREL_CO_TRY(const NamedImage stored, co_await std::move(adding));
  hold(stored.image);
  co_return *stored.image;
}

Task<Result<Image>> StepRunner::copy(wire::CopyFiles call, std::string source) {
  wire::CopyFiles key = call;
  key.parent = {.digest = call.parent.digest};
  key.folders = {std::move(source)};
  const std::string name = cache_name_for(wire::encode(key));
  const std::optional<Image> cached = co_await find_cached(name);
  if (cached) co_return *cached;
  const ContentJob job{.call = std::move(call)};
  co_return co_await store(name, job);
}

Task<Result<std::shared_ptr<SandboxHandle>>> StepRunner::execute(const RunStep* step) {
  CARREL_CO_CHECK(check_command(step->command));
  CARREL_CO_CHECK(parts_.cancellation.check());
  const auto environment = std::make_shared<Environment>();
  environment->name = "(build)";
  environment->limits = parts_.environment->limits;
  environment->limits.disk_bytes.reset();
  ResolvedSpec spec{.chosen = {environment}, .image = std::make_shared<Image>(step->parent)};
  if (step->has_network) {
    environment->boundary.network = parts_.environment->boundary.network;
    std::erase_if(environment->boundary.network.presets,
                  [](const std::string& each) { return each == kSshAgentPreset; });
    environment->boundary.network.inject.clear();
    spec.additions = parts_.request.target.additions;
    std::erase_if(spec.additions,
                  [](const Addition& each) { return each.kind != Addition::Kind::host; });
  }
  CARREL_CO_TRY(spec.boundary, widened(environment->boundary, spec.additions));
  if (step->user.id != 0) spec.user = step->user;
  if (!step->parent.on_host) spec.build = step->mounts;
  ConversationServices& services = parts_.services;
  const ConversationKey key{parts_.who.scope.tenant, "", "build-" + random_id()};
  CARREL_CO_TRY(const ResolvedBundles bundles, co_await services.resolver.bundles_for(&spec));
  CARREL_CO_TRY(const auto guest, co_await services.factory.start(&spec, bundles, nullptr, key));
  const auto sandbox = std::make_shared<SandboxHandle>(guest, services.deps.event_log, key,
                                                       Principal{parts_.who}, nullptr);

  Command command = step->command;
  command.user = step->user.id == 0 ? User::root : User::user;
  command.timeout_ms = parts_.request.step_timeout_ms;
  command.leaves_nothing = true;
  StderrTail last;
  const auto on_output = [&](wire::Frame& frame) {
    return pass_output(&parts_.output, &last, std::move(frame.payload));
  };
  auto running = parts_.cancellation.track(sandbox->execute_as_given(command));
  CARREL_CO_TRY(const Exit exit, co_await follow(std::move(running), on_output));
  if (exit_code(exit) == 0) co_return sandbox;
  std::vector<std::string> facts = exit_remarks(exit, command, sandbox->limits());
  facts.insert(facts.begin(), concat("exit status ", exit_code(exit)));
  if (parts_.is_quiet && !last.text(1).empty())
    facts.push_back("its output ends: " + last.text(1000));
  co_return fail(
      Code::build_failed, join(facts, "; "),
      exit.timed_out ? "no image was stored; `carrel image build --timeout` gives a step longer"
      : !exit.denials.listed.empty()
          ? "no image was stored; a step reaches only the hosts of --allow, or of its environment"
          : "no image was stored; the steps before this one are cached");
}

Task<Result<Image>> StepRunner::run(RunStep step) {
  std::string key = concat(step.parent.digest, wire::encode(step.command), wire::encode(step.user),
                           step.has_network ? "+" : "-");
  wire::CommitStep commit{step.parent, {step.user.id, step.user.group}};
  for (const BuildMount& each : step.mounts) {
    key += wire::encode(each.folders) + wire::encode(std::vector{each.source, each.target});
    commit.mount_targets.push_back(each.target);
  }
  const std::string name = cache_name_for(key);
  const std::optional<Image> cached = co_await find_cached(name);
  if (cached) co_return *cached;
  Mutex::Lock lock;
  if (std::ranges::any_of(step.mounts, &BuildMount::is_exclusive))
    lock = co_await parts_.caches.lock();
  CARREL_CO_TRY(const auto sandbox, co_await execute(&step));
  CARREL_CO_TRY(Fd disk, open_path(resolve_against(parts_.services.deps.images.folder(),
                                                   disk_folder_of(*sandbox)),
                                   O_PATH | O_DIRECTORY));
  const ContentJob job{.call = std::move(commit), .input = std::make_shared<Fd>(std::move(disk))};
  co_return co_await store(name, job);
}

Task<Result<Image>> StepRunner::download(wire::CopyFiles call, std::string url,
                                         std::string checksum) {
  const std::string path = url.substr(0, url.find_first_of("?#"));
  const std::string name =
      std::ranges::count(path, '/') > 2 && !path.ends_with('/') ? name_of(path) : "download";
  call.sources = {name};
  wire::CopyFiles key = call;
  key.parent = {.digest = call.parent.digest};
  // With no checksum, the file may have changed.
  const std::string cache_name = cache_name_for(concat(wire::encode(key), url, checksum));
  std::optional<Image> cached;
  if (!checksum.empty()) cached = co_await find_cached(cache_name);
  if (cached) co_return *cached;
  was_cached_ = false;
  RunStep step{.user = default_account()};
  step.command.argv = {"sh", "-c", std::string(kDownload), "sh", url, name, checksum};
  step.command.directory = "/";
  step.command.variables = {concat("PATH=", kSystemPath)};
  CARREL_CO_TRY(const auto sandbox, co_await execute(&step));
  call.folders = {concat(disk_folder_of(*sandbox), "/", layout::kRootLayer, "/tmp/download")};
  const ContentJob job{.call = std::move(call)};
  co_return co_await store(cache_name, job);
}

}  // namespace carrel::builds

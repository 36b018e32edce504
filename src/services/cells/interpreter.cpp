#include "services/cells/interpreter.h"

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "services/conversations/interpreter_bundle.h"
#include "storage/pinned_packages.h"

namespace carrel::cells {
namespace {

// NOLINTBEGIN(modernize-use-designated-initializers)
constexpr auto kInterpreterFiles = std::to_array<EmbeddedFile>({
#include "interpreter_files.inc"
});
// NOLINTEND(modernize-use-designated-initializers)

constexpr std::string_view kPackagesBundle = "code-interpreter-packages";
constexpr std::string_view kBuiltFolder = "/tmp/bundle";

Result<std::vector<wire::Package>> pinned_packages(std::span<const std::string> variables) {
  const json::object pins = json::parse(interpreter_file("packages.json")).as_object();
  std::vector<wire::Package> packages = conda_packages(object_at(&pins, "packages"), variables);
  if (packages.empty())
    return fail(Code::tool_unavailable, concat("Carrel pins no interpreter for ", kCondaPlatform),
                "use an image that has ipykernel");
  for (wire::Package& each : packages) each.folder = "conda/" + name_of(each.url);
  packages.push_back(conda_packages(object_at(&pins, "installer"), variables).at(0));
  packages.back().folder = "micromamba";
  return packages;
}

Task<> send_built_files(SandboxHandle* sandbox, Fd socket, Cancellation* cancellation,
                        Result<>* sent) {
  const wire::GuestCall call = wire::PackTree{std::string(kBuiltFolder)};
  *sent = co_await sandbox->call_through(call, std::move(socket), cancellation);
}

Task<Result<std::string>> build_bundle(ConversationServices* services, Who who, ContentJob job) {
  const Target target{.environment = EnvironmentFile{
                          "", concat("name = \"", kPackagesBundle, "\"\nbundles.packages = \"",
                                     kPackagesBundle, "\"\n")}};
  CARREL_CO_TRY(const auto sandbox, co_await services->conversations.acquire(who, target));
  const wire::Progress installing{"installing and compiling the packages"};
  if (job.on_progress) co_await job.on_progress(installing);
  const Command build{.argv = {"sh", "-c", std::string(interpreter_file("build.sh")), "build.sh",
                               concat(kBundleRoot, "/packages"), std::string(kBuiltFolder),
                               interpreter_folder(), std::string(kInterpreterBundle)}};
  StderrTail output;
  CARREL_CO_TRY(
      const Exit exit,
      co_await follow(job.cancellation->track(sandbox->execute(build, false)), keep_in(&output)));
  if (exit_code(exit) != 0)
    co_return fail(Code::io_error,
                   "the interpreter's packages could not be installed: " + output.text(1000),
                   "nothing was installed; it needs 2 GiB of disk, and a machine with glibc");

  CARREL_CO_TRY(SocketPair sockets, make_bulk_socket_pair());
  Result<> sent;
  const SideTask sending(sandbox->loop(), send_built_files(sandbox.get(), std::move(sockets.theirs),
                                                           job.cancellation, &sent));
  job.call = wire::AddBundle{.is_folder = true, .name = std::string(kInterpreterBundle)};
  job.input = std::make_shared<Fd>(std::move(sockets.ours));
  auto pushing = services->deps.bundles.push(who, std::move(job), interpreter_reference().tag);
  const Result<BundleView> stored = co_await std::move(pushing);
  if (!stored) co_await sandbox->guest()->end("its files could not be stored");
  co_await sending.join();
  CARREL_CO_CHECK(stored);
  CARREL_CO_CHECK(sent);
  co_return stored->build.digest;
}

}  // namespace

std::string_view interpreter_file(std::string_view name) {
  return embedded_text(kInterpreterFiles, name);
}

std::string interpreter_folder() { return concat(kBundleRoot, "/", kInterpreterBundle); }

Task<Result<std::string>> install_interpreter(ConversationServices* services, Who who,
                                              ContentJob job) {
  CARREL_CO_CHECK(require_admin(*who, "install the interpreter"));
  const BundleReference packages{std::string(kPackagesBundle), "latest"};
  wire::AddBundle call{.name = packages.name};
  CARREL_CO_TRY(call.packages, pinned_packages(job.variables));
  ContentJob download = job;
  download.call = std::move(call);
  auto downloading = services->deps.bundles.push(who, std::move(download), packages.tag);
  CARREL_CO_CHECK(co_await std::move(downloading));
  auto building = build_bundle(services, who, std::move(job));
  const Result<std::string> digest = co_await std::move(building);
  std::ignore = co_await services->deps.bundles.remove(who, packages, {});
  co_return digest;
}

}  // namespace carrel::cells

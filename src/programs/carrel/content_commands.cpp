// The commands for environments and images.
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/conversation/conversation.h"
#include "programs/carrel/commands.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/image_commands.h"
#include "programs/carrel/target.h"
#include "protocol/codec.h"
#include "protocol/tree.h"

namespace carrel::cli {
namespace {

Result<Job> prepare_apply(const Options& options) {
  if (options.name) CARREL_CHECK(check_environment_name(*options.name));
  CARREL_TRY(EnvironmentFile file, read_environment_file(options.operands.front()));
  return with_image(
      {.environment = file}, options,
      call_daemon({wire::ApplyEnvironmentCall{file, options.name.value_or("")}, options.json}));
}

Result<Job> prepare_check(const Options& options) {
  if (options.name) CARREL_CHECK(check_environment_name(*options.name));
  Options named = options;
  if (!options.operands.empty()) named.environment = options.operands.front();
  CARREL_TRY(Target target, choose_target(named, std::nullopt));
  return call_daemon(
      {wire::ApplyEnvironmentCall{std::move(target.environment), options.name.value_or(""), true},
       options.json});
}

// Forks a child that packs the folder into a pipe, so that a folder can be sent like an archive.
Result<Fd> stream_layout(const std::string& folder) {
  if (!exists(folder + "/oci-layout") && !exists(folder + "/manifest.json")) {
    return fail(Code::invalid_request,
                concat("the folder ", quote(folder), " is not an OCI layout"),
                "for a root file system, use: tar -C FOLDER -c . | carrel image import - NAME");
  }
  // Files that cannot be packed are not reported here. The daemon reports any that the image needs.
  return wire::pack_tree_in_child(folder);
}

Result<int> import_from(const std::string& path, wire::ImportImageCall call, bool json) {
  CARREL_TRY(Fd input, path == "-" ? Fd(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0))
                                   : open_path(path, O_RDONLY));
  if (::isatty(input.get()) != 0)
    return fail(Code::invalid_request, "the archive would be read from a terminal",
                "name a file, or pipe one in");
  struct stat status{};
  call.import.is_folder = ::fstat(input.get(), &status) == 0 && S_ISDIR(status.st_mode);
  if (call.import.is_folder) {
    CARREL_TRY(input, stream_layout(path));
  }
  return call_with_input({call, json}, std::move(input));
}

Result<Job> prepare_import(const Options& options) {
  wire::ImportImageCall call{.import = {.name = options.operands[1]}, .meter = meter_for(options)};
  CARREL_CHECK(new_image_name(call.import.name));
  CARREL_TRY(call.import.largest, options.largest_image());
  return [call, path = options.operands[0], json = options.json] {
    return import_from(path, call, json);
  };
}

constexpr auto kContentCommands = std::to_array<Subcommand>({
    {"env apply", "Store an environment file, or a new revision of it", "FILE", 1, 1,
     kTakesName | kTakesJson, false, prepare_apply, R"(
Prints its name, which -e and the HTTP API then take.
Examples:
  carrel env apply support.toml
  carrel env apply limits.toml --name default    for every conversation that names none
)"},
    {"env check", "Check an environment, and say what it gives", "[FILE|NAME]", 0, 1,
     kTakesEnvironment | kTakesName | kTakesJson, false, prepare_check, R"(
Stores nothing, and starts no sandbox.
Example:
  carrel env check support.toml
)"},
    {"image pull", "Fetch an image from a registry", "[REGISTRY/]NAME[:TAG]", 1, 1,
     kTakesPull | kTakesImage | kTakesJson, false, prepare_pull, R"(
Uses the login that `docker login` stored, and prints the digest.
Example:
  carrel image pull python:3.13-slim    then, in an environment file: image = "python:3.13-slim"
)"},
    {"image build", "Build an image from a Dockerfile", "DIR", 1, 1,
     kTakesBuild | kTakesEnvironment | kTakesQuiet | kTakesJson, false, prepare_build, R"(
Each step runs in a sandbox, which reaches only the hosts of --allow and of the environment. Missing
base images are pulled. Prints the digest.
Example:
  carrel image build . -t app --allow deb.debian.org
)"},
    {"image export", "Write an image as an OCI archive", "NAME [FILE]", 1, 2, kTakesOutput, false,
     prepare_export, R"(
With no FILE, or with -, it goes to standard output.
Example:
  carrel image export app app.tar
)"},
    {"image import", "Make an image from an archive", "TAR NAME", 2, 2, kTakesImage | kTakesJson,
     false, prepare_import, R"(
TAR is a root file system, the output of `docker save`, or an OCI layout, which may be a folder. It may
be compressed, and - is standard input. Prints the digest.
Examples:
  carrel image import rootfs.tar.gz base
  docker save app:1.2 | carrel image import - app:1.2
)"},
});

}  // namespace

std::span<const Subcommand> content_commands() { return kContentCommands; }

}  // namespace carrel::cli

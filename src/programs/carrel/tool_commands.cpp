#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/home.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"
#include "model/environment/bundle.h"
#include "programs/carrel/commands.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/content_program.h"
#include "programs/carrel/target.h"
#include "programs/carrel/tool_login.h"
#include "protocol/tree.h"

namespace carrel::cli {

// The commands for bundles and tools.
namespace {

Result<Job> prepare_tools(const Options& options) {
  CARREL_TRY(Target target, choose_target(options, options.conversation));
  if (!options.operands.empty() &&
      (options.operands[0] == "login" || options.operands[0] == "logout"))
    return prepare_tool_login(options, std::move(target));
  // The arguments get half of the request's limit, because an environment file may travel with
  // them.
  constexpr size_t kMostMebibytes = (wire::kLargestRequest >> 20U) / 2;
  CARREL_TRY(wire::ToolCommand command,
             wire::parse_tool_command(options.operands, options.json, kMostMebibytes));
  return call_daemon({wire::ToolsCall{std::move(target), std::move(command)}, options.json});
}

// Packs the whole folder into a temporary file before anything is sent, so that nothing is stored
// if a file cannot be read.
Result<Fd> packed(const std::string& folder) {
  if (!exists(concat(folder, "/", kBundleManifest))) {
    return fail(Code::invalid_request,
                concat("there is no ", quote(concat(folder, "/", kBundleManifest))),
                R"(name a bundle's folder; its bundle.toml needs at least: name = "lint")");
  }
  auto file =
      open_path(environment_variable("TMPDIR").value_or("/var/tmp"), O_TMPFILE | O_RDWR, 0600);
  if (!file) file = Fd(::memfd_create("bundle", MFD_CLOEXEC));
  CARREL_CHECK(wire::pack_tree(folder, [&](std::string_view bytes) -> Result<> {
    if (const int error = write_fully(file->get(), bytes)) return fail_errno("pack", folder, error);
    return {};
  }));
  ::lseek(file->get(), 0, SEEK_SET);
  return file;
}

Result<Job> prepare_push(const Options& options) {
  const wire::PushBundleCall call{options.tag.value_or("latest")};
  if (!is_plain_name(call.tag))
    return fail(Code::invalid_request, concat(quote(call.tag), " is not a tag"),
                std::string(kPlainNameRule));
  return [call, folder = options.operands.front(), json = options.json]() -> Result<int> {
    CARREL_TRY(Fd input, packed(folder));
    return call_with_input({call, json}, std::move(input));
  };
}

Result<> read_from_store(const std::string& path, const wire::ByteSink& sink) {
  CARREL_TRY(Call call, Call::open({wire::StoreFileCall{path}}));
  for (;;) {
    CARREL_TRY(const wire::Frame frame, call.next());
    if (frame.kind == wire::Kind::result) return {};
    CARREL_CHECK(sink(frame.payload));
    call.consumed(frame);
  }
}

// Resolves a reference to a digest. Callers do this once, so that a tag that moves meanwhile cannot
// mix two builds.
Result<std::string> digest_behind(const BundleReference& reference) {
  std::string text = reference.digest;
  const auto take = [&](std::string_view bytes) {
    text += bytes;
    return Result<>();
  };
  if (text.empty()) CARREL_CHECK(read_from_store(bundle_files::tag(reference), take));
  if (is_digest(trim(text))) return std::string(trim(text));
  return fail(Code::protocol_error, "the store gave no digest");
}

Result<Job> prepare_sign(const Options& options) {
  CARREL_TRY(const BundleReference reference, parse_bundle_reference(options.operands.front()));
  return [reference, key = options.key, json = options.json]() -> Result<int> {
    CARREL_TRY(const std::string digest, digest_behind(reference));
    CARREL_TRY(const Home home, Home::locate());
    if (!key) CARREL_CHECK(home.prepare());
    CARREL_TRY(wire::MadeSignature signature,
               ask_content_program<wire::MadeSignature>(
                   {std::string(key ? wire::kSign : wire::kSignWithOwnKey),
                    key.value_or(home.signing_key()), signed_statement(reference.name, digest)}));
    return call_daemon(
        {wire::SignBundleCall{BundleReference{.name = reference.name, .digest = digest}.text(),
                              std::move(signature)},
         json})();
  };
}

Result<> export_file(const std::string& folder, const std::string& path,
                     const std::optional<std::string>& text = std::nullopt) {
  const std::string place = concat(folder, "/", path);
  CARREL_CHECK(make_directories(parent_of(place), 0755));
  CARREL_TRY(const Fd parent, open_path(parent_of(place), O_RDONLY | O_DIRECTORY));
  CARREL_TRY(PendingFile file, PendingFile::create(parent.get(), name_of(place), 0644));
  const auto write = [&](std::string_view bytes) -> Result<> {
    if (const int error = write_fully(file.fd(), bytes)) return fail_errno("write", place, error);
    return {};
  };
  CARREL_CHECK(text ? write(*text) : read_from_store(path, write));
  return file.commit();
}

Result<Job> prepare_export(const Options& options) {
  CARREL_TRY(const BundleReference reference, parse_bundle_reference(options.operands.front()));
  return [reference, folder = options.operands[1], json = options.json]() -> Result<int> {
    CARREL_TRY(const std::string digest, digest_behind(reference));
    for (const std::string_view suffix :
         {bundle_files::kArchiveSuffix, bundle_files::kSignaturesSuffix})
      CARREL_CHECK(export_file(folder, bundle_files::content(reference.name, digest, suffix)));
    // Write the tag last, so that a reader never finds a tag without its build.
    if (!reference.tag.empty())
      CARREL_CHECK(export_file(folder, bundle_files::tag(reference), digest + "\n"));
    CARREL_CHECK(print(json ? concat(R"({"name":)", json_string(reference.name), R"(,"digest":)",
                                     json_string(digest), "}\n")
                            : digest + "\n"));
    return 0;
  };
}

Result<Job> prepare_interpreter_install(const Options& options) {
  return call_daemon(
      {wire::InstallInterpreterCall{
           uses_server() ? std::vector<std::string>() : download_variables(), meter_for(options)},
       options.json});
}

constexpr auto kToolCommands = std::to_array<Subcommand>({
    {"tools", "List an environment's tools and those that are missing, or call one",
     "[call TOOL [ARGUMENTS] | login KEY | logout KEY]", 0, 3,
     kTakesSandbox | kTakesEnvironment | kTakesJson, false, prepare_tools, R"(
ARGUMENTS is a JSON object, or - for standard input. A call exits with 1 if it was refused, failed or
met a denial. Inside a sandbox, the same command is `carrel-guest tools`.

`login` signs in to an MCP server at a URL, with OAuth. The daemon keeps the tokens, and renews them.

Examples:
  carrel tools -e support.toml
  carrel tools -e support.toml call lint_check '{"path": "README.md"}'
  carrel tools -e support.toml login tracker
)"},
    {"bundle push", "Store a folder as a bundle of tools", "FOLDER", 1, 1, kTakesTag | kTakesJson,
     false, prepare_push, R"(
The folder's bundle.toml gives the name. Prints the digest, which is the same for the same content.

Example:
  carrel bundle push ./lint --tag 1.2    then, in an environment file: bundles.lint = "lint:1.2"
)"},
    {"bundle sign", "Sign a bundle's name and content", "NAME[:TAG]", 1, 1,
     kTakesSigning | kTakesJson, false, prepare_sign, R"(
Prints the public key, for bundle_store.trusted_keys. The private key never leaves this machine.

Example:
  carrel bundle sign lint:1.2
)"},
    {"bundle export", "Write a bundle as files that any web server can serve", "NAME[:TAG] FOLDER",
     2, 2, kTakesJson, false, prepare_export, R"(
Example:
  carrel bundle export lint:1.2 /srv/tools    then bundle_store.url is that folder's URL
)"},
    {"interpreter install", "Download Python and the kernels for notebook cells", "", 0, 0,
     kTakesQuiet | kTakesJson, false, prepare_interpreter_install, R"(
Pinned packages from conda-forge become the read-only bundle code-interpreter: Python with ipykernel,
numpy, pandas, matplotlib and SciPy, and Deno for JavaScript and TypeScript.
CARREL_CONDA_FORGE names a mirror. `carrel bundle rm code-interpreter` removes it.

Example:
  carrel interpreter install
)"},
});

}  // namespace

std::span<const Subcommand> tool_commands() { return kToolCommands; }

}  // namespace carrel::cli

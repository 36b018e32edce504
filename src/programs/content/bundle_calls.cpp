#include <fcntl.h>
#include <sys/stat.h>
#include <cstdio>
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/crypto/signing.h"
#include "lib/json/schema.h"
#include "model/plan/layout.h"
#include "programs/content/bundle_tree.h"
#include "programs/content/calls.h"
#include "programs/content/http_client.h"
#include "programs/content/packages.h"
#include "protocol/tree.h"

namespace carrel::content {

namespace {

constexpr std::string_view kBundleDraft = "bundle";

std::string stored_path(std::string_view digest) {
  return concat(layout::kBundles, "/", bundle_folder(digest));
}

Result<Fd> download_bundle(const Work& work, const wire::AddBundle& call) {
  CARREL_TRY(Fd file, open_path(work.draft("download"), O_RDWR | O_CREAT | O_EXCL, 0600));
  uint64_t size = 0;
  HttpRequest request{.url = call.url,
                      .sink = [&](long /*status*/, std::string_view bytes) -> Result<> {
                        size += bytes.size();
                        if (size > kLargestBundle)
                          return fail(Code::too_large, "its archive is over the limit of 4 GiB");
                        if (const int error = write_fully(file.get(), bytes))
                          return fail_errno("write its archive", {}, error);
                        return {};
                      }};
  if (!call.token.empty()) request.headers.push_back("Authorization: Bearer " + call.token);
  CARREL_TRY(const HttpResponse response, HttpClient().send(request));
  if (response.status != 200) {
    return fail(
        response.status == 0 || response.worth_retrying ? Code::tool_unavailable : Code::not_found,
        concat("its archive could not be fetched: ",
               response.status == 0 ? printable(response.body)
                                    : concat("the store answered ", response.status)));
  }
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

Result<> fill_bundle(Work& work, const wire::AddBundle& call, const Fd& root) {
  if (!call.packages.empty()) {
    CARREL_CHECK(install_packages(work, call.packages, root));
    return replace_file(concat(work.draft(kBundleDraft), "/", kBundleManifest),
                        concat("name = \"", call.name, "\"\n"), 0644);
  }
  if (call.is_folder) {
    CARREL_CHECK(wire::unpack_tree_from(work.draft(kBundleDraft), ".", wire::kContentInput));
    return {};
  }
  Fd downloaded;
  if (!call.url.empty()) {
    CARREL_TRY(downloaded, download_bundle(work, call));
  }
  std::string buffer(size_t{256} << 10U, '\0');
  Result<> unpacked =
      unpack_bundle(source_of(downloaded ? downloaded.get() : wire::kContentInput, buffer), root);
  // The archive readers' hints assume an image, so replace them with a hint about bundles.
  if (!unpacked &&
      (unpacked.error().hint.contains("image") || unpacked.error().hint.contains("docker")))
    unpacked.error().hint = "send a whole tar of the bundle's files: tar -C FOLDER -cz .";
  return unpacked;
}

Result<> check_program(const Fd& root, const std::vector<std::string>& command) {
  const std::string& program = command.front();
  if (program.starts_with('/')) return {};
  struct stat status{};
  const bool found = !program.contains("..") &&
                     ::fstatat(root.get(), program.c_str(), &status, 0) == 0 &&
                     S_ISREG(status.st_mode);
  if (found ? (status.st_mode & S_IXUSR) != 0 : !program.contains('/')) return {};
  return fail(Code::invalid_request,
              concat("the command ", quote(program),
                     found ? " is not executable" : " is not in the bundle"),
              found ? "use chmod +x, or put its interpreter first"
                    : "give its path from the bundle's folder");
}

Result<> check_manifest(const Fd& root, const std::string& wanted_name) {
  const auto file = open_at(root.get(), std::string(kBundleManifest), O_RDONLY | O_NOFOLLOW);
  if (!file)
    return fail(Code::invalid_request, "it has no file bundle.toml at its top",
                R"(add one, with at least: name = "lint")");
  CARREL_TRY(const std::string text, read_to_end(file->get(), kLargestManifest));
  CARREL_TRY(const Manifest manifest, parse_manifest(text));
  if (!wanted_name.empty() && manifest.name != wanted_name) {
    return fail(Code::invalid_request,
                concat("its content is that of the bundle ", quote(manifest.name), ", not ",
                       quote(wanted_name)),
                "use the name that its bundle.toml gives");
  }
  for (const DeclaredTool& tool : manifest.tools) {
    if (const Result<Schema> schema = Schema::parse(tool.input_schema); !schema) {
      return fail(Code::invalid_request,
                  concat("bundle.toml: the input_schema of ", quote(tool.name), ": ",
                         schema.error().message),
                  schema.error().hint);
    }
    CARREL_CHECK(check_program(root, tool.command));
  }
  return manifest.server ? check_program(root, manifest.server->command) : Result<>();
}

Result<std::string> signing_key(const std::string& file, bool may_make) {
  if (may_make && !exists(file)) {
    CARREL_TRY(const std::string made, new_signing_key());
    const std::string draft = concat(file, ".", random_id());
    CARREL_CHECK(replace_file(draft, made, 0600));
    // Never replace the file: if two processes race to make a key, both must use the same one.
    if (::renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, file.c_str(), RENAME_NOREPLACE) != 0)
      ::unlink(draft.c_str());
  }
  return read_file(file, 65536);
}

}  // namespace

Result<wire::StoredBundle> perform(Work& work, const wire::CheckBundle& call) {
  const auto root = open_path(stored_path(call.digest), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  const auto found = root ? survey_bundle(work, *root, false) : std::unexpected(root.error());
  if (found && found->digest == call.digest) return found;
  return fail(Code::invalid_request,
              "its stored files are damaged or were tampered with, and no longer match its digest",
              "push it again");
}

Result<wire::StoredBundle> perform(Work& work, const wire::AddBundle& call) {
  CARREL_TRY(const Fd root, work.make_draft(kBundleDraft));
  CARREL_CHECK(fill_bundle(work, call, root));
  // Leave out .git, which differs between clones of the same files and would change the digest.
  if (call.digest.empty()) CARREL_CHECK(remove_tree(work.draft(kBundleDraft) + "/.git"));
  CARREL_TRY(wire::StoredBundle made, survey_bundle(work, root, true));
  if (!call.digest.empty() && made.digest != call.digest) {
    return fail(Code::invalid_request,
                concat("its content is damaged or was tampered with: it has the digest ",
                       short_digest(made.digest), ", not ", short_digest(call.digest)));
  }
  CARREL_CHECK(check_manifest(root, call.name));
  if (perform(work, wire::CheckBundle{made.digest})) return made;
  const std::string place = stored_path(made.digest);
  ::unlink(concat(place, bundle_files::kArchiveSuffix).c_str());
  if (::fchmod(root.get(), 0755) != 0 ||
      ::renameat2(AT_FDCWD, work.draft(kBundleDraft).c_str(), AT_FDCWD, place.c_str(),
                  exists(place) ? RENAME_EXCHANGE : 0) != 0) {
    const auto failure = fail_errno("store the bundle");
    // Another process may have stored the same bundle meanwhile.
    if (!perform(work, wire::CheckBundle{made.digest})) return failure;
  }
  // A downloaded bundle needs no sync, because it can be fetched again if a power cut damages it.
  if (call.url.empty()) CARREL_CHECK(sync_file_system(place));
  return made;
}

Result<wire::StoredBundle> perform(Work& work, const wire::PackBundle& call) {
  CARREL_TRY(const Fd root, open_path(stored_path(call.digest), O_RDONLY | O_DIRECTORY));
  CARREL_CHECK(work.make_draft(kBundleDraft));
  const std::string draft = work.draft("archive");
  CARREL_TRY(const Fd file, open_path(draft, O_WRONLY | O_CREAT | O_EXCL, 0600));
  CARREL_CHECK(pack_bundle(root, file.get()));
  if (::fsync(file.get()) != 0 ||
      ::rename(draft.c_str(),
               concat(stored_path(call.digest), bundle_files::kArchiveSuffix).c_str()) != 0)
    return fail_errno("store the archive");
  return wire::StoredBundle{call.digest};
}

Result<wire::MadeSignature> sign_with(const std::string& key_file, bool may_make,
                                      std::string_view message) {
  CARREL_TRY(const std::string key, signing_key(key_file, may_make));
  CARREL_TRY(const Signature made, sign(key, message));
  return wire::MadeSignature{made.key, made.value};
}

}  // namespace carrel::content

#include "programs/content/packages.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <thread>

#include <filesystem>
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/environment/bundle.h"
#include "model/environment/tool_settings.h"
#include "programs/content/bundle_tree.h"
#include "programs/content/http_client.h"
#include "programs/content/reader.h"

namespace carrel::content {
namespace {

constexpr int kDownloadAttempts = 4;

// One attempt to download a package into `file` and verify its hash, before anything is unpacked.
// Returns nullopt on success, or an Error as the value if another attempt may succeed.
Result<std::optional<Error>> try_download(Work& work, HttpClient& client,
                                          const wire::Package& package, const Fd& file,
                                          const std::string& step) {
  const std::string algorithm = package.integrity.substr(0, package.integrity.find('-'));
  Hash hash(algorithm);
  uint64_t size = 0;
  if (::ftruncate(file.get(), 0) != 0 || ::lseek(file.get(), 0, SEEK_SET) != 0)
    return fail_errno("write a download");
  const HttpRequest request{
      .url = package.url, .sink = [&](long /*status*/, std::string_view bytes) -> Result<> {
        size += bytes.size();
        if (size > kLargestBundle)
          return fail(Code::too_large, concat(package.url, " is over the limit of 4 GiB"));
        if (const int error = write_fully(file.get(), bytes))
          return fail_errno("write a download", {}, error);
        hash.add(bytes);
        work.progress(step, size, 0);
        return {};
      }};
  CARREL_TRY(const HttpResponse response, client.send(request));
  if (response.status == 200 &&
      concat(algorithm, "-", to_base64(hash.bytes())) == package.integrity)
    return std::nullopt;
  if (response.status == 200)
    return fail(Code::io_error, concat(package.url, " is not the pinned package: its hash differs"),
                "nothing was installed; check the mirror or the proxy, if you use one");
  Error error{Code::io_error,
              concat("cannot download ", package.url, ": ",
                     response.status == 0 ? printable(response.body)
                                          : concat("the server answered ", response.status)),
              "nothing was installed; check the network, or name mirrors with "
              "NPM_CONFIG_REGISTRY and CARREL_CONDA_FORGE"};
  if (response.status == 0 || response.worth_retrying) return error;
  return std::unexpected(error);
}

Result<> download(Work& work, HttpClient& client, const wire::Package& package, const Fd& file,
                  const std::string& step) {
  for (int attempt = 1;; ++attempt) {
    CARREL_TRY(const std::optional<Error> passing, try_download(work, client, package, file, step));
    if (!passing) break;
    if (attempt == kDownloadAttempts) return std::unexpected(*passing);
    std::this_thread::sleep_for(attempt * std::chrono::milliseconds(300));
  }
  ::lseek(file.get(), 0, SEEK_SET);
  return {};
}

// A .conda file is a zip, which holds the package's files as pkg-*.tar.zst.
Result<> unpack_conda(const wire::Package& package, const Fd& file, const Fd& root) {
  std::string buffer(size_t{256} << 10U, '\0');
  Reader zip(source_of(file.get(), buffer));
  ::archive_read_support_format_zip_streamable(zip.get());
  CARREL_CHECK(zip.open());
  for (;;) {
    CARREL_TRY(archive_entry* const entry, zip.next_entry());
    if (entry == nullptr) return damaged(concat(package.url, " holds no files"));
    if (std::string_view(::archive_entry_pathname(entry)).starts_with("pkg-")) break;
  }
  const Source inner = [&]() -> Result<std::string_view> {
    CARREL_TRY(const Reader::Block block, zip.next_block());
    return block.bytes;
  };
  return unpack_bundle(inner, root, [&](const std::string& path) {
    return matches_any(package.keep, path) ? concat(package.folder, "/", path) : "";
  });
}

Result<> unpack_npm(const wire::Package& package, const Fd& file, const Fd& root) {
  std::string buffer(size_t{256} << 10U, '\0');
  // Strip the top folder whatever its name: it is usually "package", but not always.
  return unpack_bundle(source_of(file.get(), buffer), root, [&](const std::string& path) {
    return path.contains('/') ? package.folder + path.substr(path.find('/')) : "";
  });
}

Result<> store_packed(const wire::Package& package, const Fd& file, const Fd& root) {
  const std::string path = path_of(root.get(), package.folder);
  CARREL_CHECK(make_directories(parent_of(path), 0755));
  std::error_code error;
  std::filesystem::copy_file(path_of(file.get()), path, error);
  return error ? fail_errno("store", package.folder, error.value()) : Result<>();
}

}  // namespace

Result<> install_packages(Work& work, std::span<const wire::Package> packages, const Fd& root) {
  CARREL_TRY(const Fd file, open_path(work.draft("download"), O_RDWR | O_CREAT | O_EXCL, 0600));
  HttpClient client;
  for (size_t i = 0; i < packages.size(); ++i) {
    const wire::Package& package = packages[i];
    const std::string step =
        concat("package ", i + 1, " of ", packages.size(), ", ", name_of(package.url));
    work.progress(step, 0, 0);
    CARREL_CHECK(download(work, client, package, file, step));
    CARREL_CHECK(name_of(package.folder) == name_of(package.url) ? store_packed(package, file, root)
                 : package.url.ends_with(".conda")               ? unpack_conda(package, file, root)
                                                                 : unpack_npm(package, file, root));
  }
  work.progress("checking and storing the files", 0, 0);
  return {};
}

}  // namespace carrel::content

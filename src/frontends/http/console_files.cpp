#include "frontends/http/console_files.h"

#include <fcntl.h>
#include "frontends/http/port_hosts.h"
#include "lib/base/files.h"
#include "lib/crypto/crypto.h"

namespace carrel::frontends::http {

namespace {

constexpr size_t kLargestAsset = size_t{16} << 20U;
constexpr std::string_view kNonceMark = "__NONCE__";

constexpr auto kAssetTypes = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{".html", "text/html; charset=utf-8"},
     {".js", "text/javascript; charset=utf-8"},
     {".css", "text/css; charset=utf-8"},
     {".svg", "image/svg+xml"},
     {".png", "image/png"},
     {".woff2", "font/woff2"},
     {".txt", "text/plain; charset=utf-8"}});

bool is_asset_path(std::string_view path) {
  return !path.starts_with('/') && std::ranges::all_of(split(path, '/'), is_plain_name);
}

// The nonce is for the styles that the terminal and the editor make.
std::string policy_with(std::string_view nonce,
                        const std::optional<std::string>& domain_of_previews) {
  return concat(
      "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-", nonce,
      "'; img-src 'self' blob: data:; font-src 'self'; connect-src 'self'; frame-src 'self'",
      domain_of_previews ? " *." + *domain_of_previews : "",
      "; base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
}

}  // namespace

Result<std::string> console_folder() {
  CARREL_TRY(const std::string self, read_link(AT_FDCWD, "/proc/self/exe"));
  std::string folder = parent_of(self) + "/console";
  if (exists(folder + "/index.html")) return folder;
  return fail(Code::not_found, concat("the console's files are missing from ", quote(folder)),
              "install the whole package, or run `./dev build`");
}

Handled reply_with_console_file(Exchange* x, std::string path) {
  if (path.empty()) path = "index.html";
  const bool is_page = path == "index.html";
  CARREL_CO_TRY(const std::string folder, console_folder());
  const std::string file = concat(folder, "/", path);
  const auto* type = std::ranges::find_if(
      kAssetTypes, [&](const auto& each) { return path.ends_with(each.first); });
  if (type == kAssetTypes.end() || !is_asset_path(path) || !exists(file))
    co_return fail(Code::not_found, concat("the console has no file ", quote(path)),
                   "load the page again");
  const bool is_packed =
      !is_page && x->head().lists("accept-encoding", "gzip") && exists(file + ".gz");
  const auto job = [&] { return read_file(is_packed ? file + ".gz" : file, kLargestAsset); };
  CARREL_CO_TRY(std::string bytes, co_await x->shared().parser.run(job));
  const std::string nonce = to_hex(random_bytes(16));
  for (size_t at = 0; is_page && (at = bytes.find(kNonceMark, at)) != std::string::npos;)
    bytes.replace(at, kNonceMark.size(), nonce);
  if (is_packed) x->response.add_header("Content-Encoding", "gzip");
  if (path.starts_with("assets/"))
    x->response.add_header("Cache-Control", "public, max-age=31536000, immutable");
  x->response.add_header("Vary", "Accept-Encoding");
  x->response.add_header("Content-Security-Policy", policy_with(nonce, domain_of_ports(*x)));
  x->response.add_header("Cross-Origin-Opener-Policy", "same-origin");
  x->response.add_header("Cross-Origin-Resource-Policy", "same-origin");
  x->response.add_header("Referrer-Policy", "no-referrer");
  co_return co_await x->response.reply_text(std::move(bytes), type->second);
}

}  // namespace carrel::frontends::http

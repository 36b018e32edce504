#include <fcntl.h>
#include <linux/openat2.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "programs/content/builder.h"
#include "programs/content/calls.h"
#include "programs/content/layer_writer.h"
#include "programs/content/manifest.h"
#include "protocol/tree.h"

namespace carrel::content {
namespace {

constexpr std::string_view kUnpacked = "unpacked";

// The blobs of an unpacked OCI layout, or of an unpacked `docker save` archive.
class Folder final : public Blobs {
 public:
  explicit Folder(int root) : root_(root) {}

  // `docker save` stores a repeated layer as a link, so links are followed, but only within the
  // folder.
  Result<Fd> open(const std::string& path) const {
    Fd file =
        open_resolved(root_, path, O_RDONLY | O_NONBLOCK, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    struct stat status{};
    if (file && ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode)) return file;
    return damaged(concat("the archive lacks the file ", quote(path)));
  }

  Result<std::string> read(const std::string& path) const {
    CARREL_TRY(const Fd file, open(path));
    auto text = read_to_end(file.get(), kLargestDocument);
    if (!text) return damaged(concat(quote(path), ": ", text.error().message));
    return text;
  }

  Result<std::string> manifest(const Descriptor& wanted) override { return read(path_for(wanted)); }
  Result<Fd> blob(const Descriptor& wanted, const std::string& /*label*/) override {
    return open(path_for(wanted));
  }

 private:
  static std::string path_for(const Descriptor& wanted) {
    return "blobs/sha256/" + wanted.digest.substr(wanted.digest.find(':') + 1);
  }

  int root_;
};

Result<const json::object*> choose_saved(const json::array& images, const std::string& name) {
  if (images.size() == 1) return images[0].if_object();
  std::vector<std::string> all;
  for (const json::value& each : images) {
    const std::vector<std::string> tags = texts_at(each.if_object(), "RepoTags");
    if (names_image(tags, name)) return each.if_object();
    all.insert(all.end(), tags.begin(), tags.end());
  }
  return ambiguous_image(all);
}

Result<Image> import_saved(Work& work, const Folder& folder, const json::array& images,
                           const std::string& name) {
  CARREL_TRY(const json::object* saved, choose_saved(images, name));
  const std::vector<std::string> layers = texts_at(saved, "Layers");
  const std::string path = text_at(saved, "Config");
  CARREL_TRY(const std::string text, folder.read(path));
  // The configuration file is usually named after its digest. If it is, verify the digest.
  if (const std::string named = "sha256:" + name_of(path).substr(0, 64); is_digest(named)) {
    CARREL_CHECK(check_digest("the configuration", digest_of(text), named));
  }
  CARREL_TRY(Configuration configuration, parse_configuration(text, layers.size()));
  Builder builder(work);
  for (size_t i = 0; i < layers.size(); ++i) {
    CARREL_CHECK(builder.add_layer(configuration.layer_digests[i], layer_label(i, layers.size()),
                                   [&] { return folder.open(layers[i]); }));
  }
  return builder.finish(digest_of(text), std::move(configuration.variables),
                        std::move(configuration.settings));
}

// Returns nullopt if the folder is neither an OCI layout nor the output of `docker save`.
std::optional<Result<Image>> import_described(Work& work, int root, const wire::ImportImage& call) {
  Folder folder(root);
  work.allow(call.largest);
  const auto saved = parse_json(folder.read("manifest.json").value_or(""), "manifest.json");
  if (const json::array* images = saved ? saved->if_array() : nullptr;
      images != nullptr && !images->empty() &&
      string_at(images->front().if_object(), "Config") != nullptr) {
    return import_saved(work, folder, *images, call.name);
  }
  if (folder.open("oci-layout")) {
    Result<std::string> index = folder.read("index.json");
    if (!index) return std::unexpected(index.error());
    return build_from_manifest(work, folder, std::move(*index), call.name);
  }
  return std::nullopt;
}

// Catches two mistakes: an image archive with a broken manifest, and a tar with an extra top-level
// folder. Either would otherwise pass for a root file system in which no command can be found.
Result<> check_is_root(const Stack& stack) {
  CARREL_TRY(const auto names, list_directory(stack.top()));
  if (names.empty()) return damaged("the archive is empty");
  if (!stack.find("bin") && !stack.find("usr")) {
    if (stack.find("manifest.json") || stack.find("index.json") || stack.find("repositories")) {
      return damaged(
          "the archive looks like an image's, but has no usable manifest.json or oci-layout");
    }
    for (const char* inner : {"/bin/sh", "/usr/bin", "/oci-layout"}) {
      if (names.size() > 1 || !stack.find(names[0] + inner)) continue;
      return fail(Code::invalid_request,
                  concat("all of the archive is inside the folder ", quote(names[0])),
                  "make it from that folder's contents: tar -C FOLDER -c .");
    }
  }
  return {};
}

Result<Image> import_folder(Work& work, const wire::ImportImage& call) {
  CARREL_TRY(const Fd root, work.make_draft(kUnpacked));
  work.progress("reading the layout", 0, 0);
  CARREL_CHECK(wire::unpack_tree_from(work.draft(kUnpacked), ".", wire::kContentInput));
  if (auto image = import_described(work, root.get(), call)) return std::move(*image);
  return damaged("the folder is not an OCI layout");
}

}  // namespace

Result<Image> perform(Work& work, const wire::ImportImage& call) {
  if (call.is_folder) return import_folder(work, call);
  // The input may be a stream that can be read only once, so unpack it as a root file system first,
  // and find out afterwards whether it is one.
  work.allow(call.largest);
  Stack stack;
  CARREL_TRY(Fd root, work.make_draft(kUnpacked));
  stack.push(std::move(root));
  CARREL_TRY(const Unpacked unpacked,
             unpack_layer(work, stack, wire::kContentInput, "unpacking the archive"));
  if (auto image = import_described(work, stack.top(), call)) return std::move(*image);
  CARREL_CHECK(check_is_root(stack));
  if (!unpacked.has_end_marker)
    return damaged("the archive is cut short: it lacks the blocks that end a tar");
  Builder builder(work);
  CARREL_CHECK(builder.adopt_layer(unpacked.digest, kUnpacked, unpacked.size));
  return builder.finish(unpacked.digest, {}, {});
}

}  // namespace carrel::content

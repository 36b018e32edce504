// Writes an image as an OCI archive, with its layers merged into one.
#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/json/json.h"
#include "programs/content/calls.h"
#include "programs/content/tar_writer.h"

namespace carrel::content {
namespace {

constexpr std::string_view kManifestType = "application/vnd.oci.image.manifest.v1+json";

Result<> add_tree(const Work& work, TarWriter& tar, overlays::MergedFolder& folder,
                  const std::string& prefix, Owner around) {
  CARREL_TRY(const std::vector<std::string> names, folder.names());
  for (const std::string& name : names) {
    TarWriter::Entry entry{.path = prefix + name};
    const int holder = folder.holder_of(name);
    if (::fstatat(holder, name.c_str(), &entry.status, AT_SYMLINK_NOFOLLOW) != 0)
      return fail_errno("read", entry.path);
    // With one host id, a link can hold no record of its owner.
    const bool is_unknown = S_ISLNK(entry.status.st_mode) && !work.ids().whole_range;
    entry.owner = is_unknown ? around : work.owner_of(holder, name, entry.status);
    CARREL_CHECK(tar.add(entry, holder, name));
    if (!S_ISDIR(entry.status.st_mode)) continue;
    CARREL_CHECK(folder.descend(name));
    CARREL_CHECK(add_tree(work, tar, folder, entry.path + "/",
                          entry.owner.uid != 0 ? entry.owner : Owner()));
    CARREL_CHECK(folder.ascend());
  }
  return {};
}

Result<> write_files(const Work& work, const Image& image, const Fd& output) {
  std::vector<std::string> layers = image.layers;
  if (image.settings && image.settings->has_top_layer) layers.pop_back();
  CARREL_TRY(const Stack stack, open_stack(layer_folders(layers)));
  CARREL_TRY(TarWriter tar, TarWriter::open(output.get()));
  overlays::MergedFolder top = merged_top(stack);
  CARREL_CHECK(add_tree(work, tar, top, "", {}));
  return tar.close();
}

std::string configuration_of(const Image& image, const std::string& layer_digest) {
  const ImageSettings settings = image.settings.value_or(ImageSettings());
  const json::value stored = parse_json(settings.configuration, "").value_or(json::value());
  json::object config = stored.is_object() ? stored.get_object() : json::object();
  config["Env"] = array_of(image.variables);
  if (!settings.user.empty()) config["User"] = settings.user;
  if (!settings.directory.empty()) config["WorkingDir"] = settings.directory;
  json::object document;
  document["os"] = "linux";
  document["architecture"] = name_of(own_platform());
  document["config"] = std::move(config);
  document["rootfs"] = {{"type", "layers"}, {"diff_ids", array_of({layer_digest})}};
  return json_text(document);
}

std::string blob_path(std::string_view digest) {
  return concat("blobs/sha256/", digest.substr(digest.find(':') + 1));
}

json::object descriptor_of(std::string_view type, const std::string& digest, uint64_t size) {
  return {{"mediaType", type}, {"digest", digest}, {"size", size}};
}

}  // namespace

Result<wire::StoredBundle> perform(Work& work, const wire::ExportImage& call) {
  CARREL_TRY(const Fd folder, work.make_draft("export"));
  CARREL_TRY(const Fd layer, open_at(folder.get(), "layer", O_RDWR | O_CREAT, 0644));
  CARREL_CHECK(write_files(work, call.image, layer));
  CARREL_TRY(const wire::StoredBundle files, digest_of_file(layer.get()));
  const std::string config = configuration_of(call.image, files.digest);
  json::object document{{"schemaVersion", 2}, {"mediaType", kManifestType}};
  document["config"] =
      descriptor_of("application/vnd.oci.image.config.v1+json", digest_of(config), config.size());
  document["layers"].emplace_array().emplace_back(
      descriptor_of("application/vnd.oci.image.layer.v1.tar", files.digest, files.size));
  const std::string manifest = json_text(document);
  json::object named = descriptor_of(kManifestType, digest_of(manifest), manifest.size());
  if (const auto reference = parse_image_reference(call.name);
      reference && !is_digest(call.name) && !reference->tag.empty()) {
    const std::string whole =
        concat(reference->registry, "/", reference->repository, ":", reference->tag);
    named["annotations"] = {{"io.containerd.image.name", whole},
                            {"org.opencontainers.image.ref.name", whole}};
  }
  json::object index{{"schemaVersion", 2}};
  index["manifests"].emplace_array().emplace_back(std::move(named));

  CARREL_TRY(TarWriter tar, TarWriter::open(wire::kContentInput));
  CARREL_CHECK(tar.add_text("oci-layout", R"({"imageLayoutVersion":"1.0.0"})"));
  CARREL_CHECK(tar.add_text("index.json", json_text(index)));
  for (const char* path : {"blobs", "blobs/sha256"}) CARREL_CHECK(tar.add_folder(path, {}));
  for (const std::string* text : {&manifest, &config})
    CARREL_CHECK(tar.add_text(blob_path(digest_of(*text)), *text));
  TarWriter::Entry entry{.path = blob_path(files.digest)};
  if (::fstat(layer.get(), &entry.status) != 0) return fail_errno("read", "the layer");
  CARREL_CHECK(tar.add(entry, folder.get(), "layer"));
  CARREL_CHECK(tar.close());
  return wire::StoredBundle{digest_of(manifest), files.size};
}

}  // namespace carrel::content

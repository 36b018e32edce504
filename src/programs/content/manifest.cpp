#include "programs/content/manifest.h"

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/environment/environment.h"
#include "programs/content/builder.h"

namespace carrel::content {
namespace {

constexpr int kDeepestIndex = 4;
static_assert(kLargestImageVariables + (2 * kLargestImageConfiguration) < wire::kLargestReport);

std::string platform_of(const json::object* holder) {
  return concat(text_at(holder, "os"), "/", text_at(holder, "architecture"));
}

std::unexpected<Error> wrong_platform(const std::vector<std::string>& offered) {
  return fail(Code::image_unavailable,
              concat("the image is for ", printable(join(offered, ", ")), ", and this machine is ",
                     own_platform()),
              "use an image that was built for this machine");
}

Result<json::object> parse_document(std::string_view text, std::string_view what) {
  auto value = parse_json(text, what);
  if (!value || !value->is_object()) return damaged(concat(what, " is not a JSON object"));
  return std::move(value->get_object());
}

Result<Descriptor> parse_descriptor(const json::object* object) {
  const json::value* size = object != nullptr ? object->if_contains("size") : nullptr;
  Descriptor descriptor{.digest = text_at(object, "digest")};
  if (!is_digest(descriptor.digest) || size == nullptr || !size->is_int64() ||
      size->get_int64() < 0) {
    return damaged(concat("the manifest refers to ", quote(descriptor.digest),
                          ", without a sha256 digest and a size"));
  }
  descriptor.size = static_cast<uint64_t>(size->get_int64());
  return descriptor;
}

std::vector<std::string> labels_of(const json::object* entry) {
  const json::object* annotations = object_at(entry, "annotations");
  std::vector<std::string> labels{text_at(annotations, "org.opencontainers.image.ref.name"),
                                  text_at(annotations, "io.containerd.image.name")};
  std::erase(labels, "");
  return labels;
}

Result<Descriptor> choose_manifest(const json::array& entries, const std::string& name) {
  std::vector<const json::object*> fitting;
  std::vector<std::string> platforms;
  std::vector<std::string> labels;
  for (const json::value& each : entries) {
    const json::object* platform = object_at(each.if_object(), "platform");
    if (platform != nullptr && platform_of(platform) != own_platform()) {
      // Signatures and attestations are listed as "unknown".
      if (text_at(platform, "os") != "unknown") platforms.push_back(platform_of(platform));
      continue;
    }
    fitting.push_back(each.if_object());
    for (std::string& label : labels_of(each.if_object())) labels.push_back(std::move(label));
  }
  if (entries.empty()) return damaged("the index lists no image");
  if (fitting.empty()) return wrong_platform(platforms);
  const auto unlike_first = [&](const json::object* entry) {
    return labels_of(entry) != labels_of(fitting[0]) &&
           text_at(entry, "digest") != text_at(fitting[0], "digest");
  };
  if (std::ranges::any_of(fitting, unlike_first)) {
    std::erase_if(fitting,
                  [&](const json::object* entry) { return !names_image(labels_of(entry), name); });
    if (fitting.empty()) return ambiguous_image(labels);
  }
  // Choose the lowest variant (none sorts before "v3"), which runs on every processor of the
  // architecture.
  return parse_descriptor(std::ranges::min(fitting, {}, [](const json::object* entry) {
    return text_at(object_at(entry, "platform"), "variant");
  }));
}

Result<Fd> verified_blob(Work& work, Blobs& blobs, const Descriptor& wanted,
                         const std::string& label) {
  if (wanted.size > work.largest() && wanted.size > kLargestDocument) return work.too_large();
  CARREL_TRY(Fd file, blobs.blob(wanted, label));
  CARREL_TRY(const wire::StoredBundle found, digest_of_file(file.get()));
  if (found.size < wanted.size) {
    return damaged(concat(label, " is cut short, at ", found.size, " of ", wanted.size,
                          " bytes, so its digest is wrong"));
  }
  CARREL_CHECK(check_digest(label, found.digest, wanted.digest));
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

Result<Image> build(Work& work, Blobs& blobs, const json::object& manifest, std::string digest) {
  const json::array* layers = array_at(&manifest, "layers");
  if (layers == nullptr) {
    return fail(Code::image_unavailable,
                "the manifest is not that of an OCI or Docker version 2 image",
                "convert it with `skopeo copy --format oci`");
  }
  CARREL_TRY(const Descriptor described, parse_descriptor(object_at(&manifest, "config")));
  if (described.size > kLargestDocument) return damaged("the configuration is over 8 MiB");
  CARREL_TRY(const Fd file, verified_blob(work, blobs, described, "the configuration"));
  CARREL_TRY(const std::string text, read_to_end(file.get(), kLargestDocument));
  CARREL_TRY(Configuration configuration, parse_configuration(text, layers->size()));
  Builder builder(work);
  for (size_t i = 0; i < layers->size(); ++i) {
    CARREL_TRY(const Descriptor layer, parse_descriptor((*layers)[i].if_object()));
    const std::string label = layer_label(i, layers->size());
    CARREL_CHECK(builder.add_layer(configuration.layer_digests[i], label,
                                   [&] { return verified_blob(work, blobs, layer, label); }));
  }
  return builder.finish(std::move(digest), std::move(configuration.variables),
                        std::move(configuration.settings));
}

ImageSettings settings_of(const json::object* config) {
  json::object rest = config != nullptr ? *config : json::object();
  for (const char* key : {"Env", "User", "WorkingDir"}) rest.erase(key);
  // No sandbox needs these, so an image is not refused for their size.
  if (json_text(rest).size() > kLargestImageConfiguration) rest.erase("Labels");
  if (json_text(rest).size() > kLargestImageConfiguration) rest.clear();
  const auto short_text = [&](std::string_view key) {
    const std::string text = text_at(config, key);
    return text.substr(0, std::min<size_t>(text.find('\0'), 1024));
  };
  const std::string directory = short_text("WorkingDir");
  return {short_text("User"), directory.empty() ? "" : plain_path("/" + directory),
          json_text(rest)};
}

}  // namespace

Result<Configuration> parse_configuration(std::string_view text, size_t layer_count) {
  CARREL_TRY(const json::object document, parse_document(text, "the image's configuration"));
  if (!text_at(&document, "architecture").empty() && platform_of(&document) != own_platform()) {
    return wrong_platform({platform_of(&document)});
  }
  Configuration configuration{texts_at(object_at(&document, "rootfs"), "diff_ids"),
                              texts_at(object_at(&document, "config"), "Env"),
                              settings_of(object_at(&document, "config"))};
  if (layer_count >= kMostLayers) return too_many_layers();
  if (configuration.layer_digests.size() != layer_count ||
      !std::ranges::all_of(configuration.layer_digests, is_digest)) {
    return damaged(concat("the configuration does not give a sha256 digest for each of the ",
                          layer_count, " layers"));
  }
  // To Docker, a name without "=" means that the variable is not set.
  std::erase_if(configuration.variables,
                [](const std::string& each) { return !each.contains('='); });
  for (const std::string_view variable : configuration.variables) {
    const size_t equals = variable.find('=');
    const Result<> usable = check_variable(variable.substr(0, equals), variable.substr(equals + 1));
    if (!usable) return damaged("the image's Env: " + usable.error().message);
  }
  if (join(configuration.variables, "    ").size() > kLargestImageVariables) {
    return fail(Code::too_large, "the image's Env is over the limit of 128 KiB",
                "nothing was stored; shorten it");
  }
  return configuration;
}

Result<> check_digest(std::string_view what, const std::string& actual, const std::string& wanted) {
  if (actual == wanted) return {};
  return damaged(concat(what, " has the digest ", actual, ", and should have ", printable(wanted)));
}

std::string layer_label(size_t index, size_t count) {
  return concat("layer ", index + 1, " of ", count);
}

bool names_image(const std::vector<std::string>& labels, const std::string& name) {
  const auto wanted = parse_image_reference(name);
  return wanted && std::ranges::any_of(labels, [&](const std::string& label) {
           const auto given = parse_image_reference(label);
           return label == wanted->tag || (given && given->name() == wanted->name());
         });
}

std::unexpected<Error> ambiguous_image(const std::vector<std::string>& labels) {
  return fail(Code::invalid_request,
              concat("the archive holds several images: ", quote(join(labels, ", "))),
              "import it under one of those names or tags, or export only one");
}

Result<Image> build_from_manifest(Work& work, Blobs& blobs, std::string document,
                                  const std::string& name) {
  for (int depth = 0; depth < kDeepestIndex; ++depth) {
    CARREL_TRY(const json::object parsed, parse_document(document, "the manifest"));
    const json::array* entries = array_at(&parsed, "manifests");
    if (entries == nullptr) return build(work, blobs, parsed, digest_of(document));
    CARREL_TRY(const Descriptor chosen, choose_manifest(*entries, name));
    CARREL_TRY(document, blobs.manifest(chosen));
    CARREL_CHECK(check_digest("the manifest", digest_of(document), chosen.digest));
  }
  return damaged("the image's indexes are nested too deeply");
}

}  // namespace carrel::content

#include "programs/content/builder.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/plan/layout.h"
#include "programs/content/layer_writer.h"
#include "programs/content/top_layer.h"

namespace carrel::content {
namespace {

std::string stored(std::string_view name, std::string_view suffix = {}) {
  return concat(layout::kLayers, "/", name, suffix);
}

Result<> write_note(const std::string& path, std::string_view text) {
  CARREL_TRY(const Fd file, open_path(path, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  if (const int error = write_fully(file.get(), text)) return fail_errno("write", path, error);
  return {};
}

}  // namespace

void NewLayers::add(std::string draft, std::string name, uint64_t size) {
  layers_.push_back({std::move(draft), std::move(name), size});
}

Result<> NewLayers::publish() const {
  for (const Layer& layer : layers_) {
    if (exists(stored(layer.name))) continue;
    CARREL_CHECK(write_note(stored(layer.name, layout::kSizeSuffix), concat(layer.size)));
    CARREL_CHECK(write_note(stored(layer.name, layout::kUnsyncedSuffix), boot_id()));
    // EEXIST is no error: another import stored the same content first.
    if (::renameat2(AT_FDCWD, layer.draft.c_str(), AT_FDCWD, stored(layer.name).c_str(),
                    RENAME_NOREPLACE) != 0 &&
        errno != EEXIST) {
      return fail_errno("store", stored(layer.name));
    }
  }
  return {};
}

std::string layer_name(std::string_view digest) {
  return std::string(digest.substr(digest.find(':') + 1, kLayerNameLength));
}

std::unexpected<Error> too_many_layers() {
  return fail(Code::too_large,
              concat("the image is over the limit of ", kMostLayers - 1, " layers"),
              "nothing was stored; flatten it, as `docker export` does, and import that");
}

void Builder::extend_chain(std::string_view digest) {
  chain_ = chain_.empty() ? std::string(digest) : digest_of(concat(chain_, " ", digest));
  image_.layers.push_back(layer_name(chain_));
}

Result<bool> Builder::reuse() {
  const std::string& name = image_.layers.back();
  if (!exists(stored(name))) return false;
  CARREL_TRY(Fd folder, open_path(stored(name), O_RDONLY | O_DIRECTORY));
  stack_.push(std::move(folder));
  const uint64_t size =
      parse_unsigned(read_file(stored(name, layout::kSizeSuffix)).value_or("")).value_or(0);
  CARREL_CHECK(work_.spend(size));
  image_.size += size;
  return true;
}

Result<std::string> Builder::begin_layer() {
  CARREL_TRY(Fd folder, work_.make_draft(image_.layers.back()));
  stack_.push(std::move(folder));
  return work_.draft(image_.layers.back());
}

Result<> Builder::add_layer(const std::string& digest, const std::string& label,
                            const Fetch& fetch) {
  extend_chain(digest);
  CARREL_TRY(const bool reused, reuse());
  if (reused) {
    work_.progress(label + " is here already", 0, 0);
    return {};
  }
  CARREL_TRY(const Fd input, fetch());
  CARREL_TRY(std::string draft, begin_layer());
  auto unpacked = unpack_layer(work_, stack_, input.get(), "unpacking " + label);
  if (!unpacked) unpacked.error().message.insert(0, label + ": ");
  CARREL_CHECK(unpacked);
  if (unpacked->digest != digest) {
    return damaged(concat(label, " has the digest ", unpacked->digest,
                          " once decompressed, but the image says ", printable(digest)));
  }
  image_.size += unpacked->size;
  new_layers_.add(std::move(draft), image_.layers.back(), unpacked->size);
  return {};
}

Result<> Builder::adopt_layer(const std::string& digest, std::string_view draft, uint64_t size) {
  extend_chain(digest);
  CARREL_TRY(Fd folder, open_path(work_.draft(draft), O_RDONLY | O_DIRECTORY));
  stack_.push(std::move(folder));
  image_.size += size;
  new_layers_.add(work_.draft(draft), image_.layers.back(), size);
  return {};
}

Result<> Builder::continue_from(const Image& files) {
  CARREL_TRY(stack_, open_stack(layer_folders(files.layers)));
  image_.layers = files.layers;
  image_.size = files.size;
  chain_ = concat("built ", join(files.layers, " "));
  return {};
}

Result<Image> Builder::finish(std::string digest, std::vector<std::string> variables,
                              ImageSettings settings) {
  const bool keeps_user = has_own_user(stack_, settings);
  extend_chain(digest_of(concat(kTopLayerVersion, keeps_user ? " with its own user" : "")));
  CARREL_TRY(const bool reused, reuse());
  if (!reused) {
    CARREL_TRY(std::string draft, begin_layer());
    CARREL_CHECK(write_top_layer(work_, stack_, keeps_user));
    new_layers_.add(std::move(draft), image_.layers.back(), 0);
  }
  image_.digest = std::move(digest);
  image_.variables = std::move(variables);
  settings.has_top_layer = true;
  image_.settings = std::move(settings);
  note_accounts(stack_, image_);
  const std::string shell = find_shell(stack_);
  image_.has_bash = shell.ends_with("bash");
  // Insert SHELL first, so that the image's own Env overrides it.
  if (parent_of(shell) != "/bin")
    image_.variables.insert(image_.variables.begin(), "SHELL=" + shell);
  CARREL_CHECK(new_layers_.publish());
  return image_;
}

}  // namespace carrel::content

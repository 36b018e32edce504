#include "programs/content/build_calls.h"

#include <fcntl.h>

#include <ranges>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "programs/content/builder.h"
#include "programs/content/calls.h"
#include "programs/content/layer_copy.h"
#include "programs/content/top_layer.h"
#include "protocol/tree.h"

namespace carrel::content {
namespace {

// Removes what was made only to be mounted on, and the step has left as it was.
void remove_mount_point(const Work& work, const Fd& upper, const Stack& below,
                        const std::string& target) {
  for (std::string path = below.resolve(target).value_or(".");
       path != "." && !path.empty() && !below.find(path); path = parent_of(path)) {
    const Fd folder = open_without_links(upper.get(), parent_of(path), O_PATH | O_DIRECTORY);
    struct stat status{};
    const std::string name = name_of(path);
    if (::fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        work.owner_of(folder.get(), name, status) != Owner())
      return;
    const bool is_file = status.st_mode == (S_IFREG | 0444U) && status.st_size == 0;
    if ((!is_file && status.st_mode != (S_IFDIR | 0755U)) ||
        ::unlinkat(folder.get(), name.c_str(), is_file ? 0 : AT_REMOVEDIR) != 0)
      return;
  }
}

// With one host id, the guest has recorded only the owners that differ from the step's user. A
// set-group-id folder gives its own group to what is made in it.
Result<> record_maker(const Work& work, const Stack& below, const std::string& folder,
                      Owner maker) {
  const std::string place = concat(work.draft(kStepLayer), "/", folder);
  struct stat status{};
  if (::lstat(place.c_str(), &status) != 0) return fail_errno("read", folder);
  const Owner owner = recorded_owner(place).value_or(Owner());
  const bool is_writable = owner.uid == maker.uid || maker.uid == 0 ||
                           (status.st_mode & S_IWOTH) != 0 ||
                           (owner.gid != 0 && (status.st_mode & S_IWGRP) != 0);
  const Owner given{maker.uid, (status.st_mode & S_ISGID) != 0 ? owner.gid : maker.gid};
  for (const std::string& name : names_in(place)) {
    const std::string path = folder + name;
    if (::lstat((place + name).c_str(), &status) != 0) return fail_errno("read", path);
    const bool is_folder = S_ISDIR(status.st_mode);
    if (is_writable && given != Owner() && !recorded_owner(place + name, false) &&
        !((is_folder || maker.uid == 0) && below.find(path))) {
      if (const int error = record_owner(place + name, given, false))
        return fail_errno("set the owner of", path, error);
    }
    if (is_folder) CARREL_CHECK(record_maker(work, below, path + "/", maker));
  }
  return {};
}

}  // namespace

Result<Image> store_step(const Work& work, Image parent, const Stack& stack,
                         const std::string& content, uint64_t size) {
  CARREL_TRY(const std::vector<std::string> names, list_directory(stack.top()));
  note_accounts(stack, parent);
  if (names.empty()) return parent;
  if (parent.layers.size() + 1 >= kMostLayers)
    return fail(Code::too_large,
                concat("the image is over the limit of ", kMostLayers - 1, " layers"),
                "join some of its steps");
  // The digest covers the layer's content and not the step's inputs, so the steps after a COPY stay
  // cached when other files of the context change.
  parent.digest = digest_of(concat(parent.digest, " ", content));
  parent.layers.push_back(layer_name(parent.digest));
  parent.size += size;
  NewLayers added;
  added.add(work.draft(kStepLayer), parent.layers.back(), size);
  CARREL_CHECK(added.publish());
  return parent;
}

Result<wire::StoredBundle> perform(Work& work, const wire::UnpackContext& /*call*/) {
  CARREL_CHECK(work.make_draft(wire::kContextFolder));
  Sha256 hash;
  std::string buffer(size_t{256} << 10U, '\0');
  const auto read = [&]() -> Result<std::string_view> {
    CARREL_TRY(const size_t count, read_some(wire::kContentInput, buffer.data(), buffer.size()));
    hash.add({buffer.data(), count});
    return std::string_view(buffer.data(), count);
  };
  CARREL_CHECK(wire::unpack_tree(work.draft(wire::kContextFolder), ".", read));
  return wire::StoredBundle{hash.digest()};
}

Result<Image> perform(Work& work, const wire::CommitStep& call) {
  CARREL_TRY(const Fd upper,
             open_at(wire::kContentInput, std::string(layout::kRootLayer), O_RDONLY | O_DIRECTORY));
  CARREL_TRY(Stack stack, open_stack(layer_folders(call.parent.layers)));
  for (const std::string& target : call.mount_targets | std::views::reverse)
    remove_mount_point(work, upper, stack, target);
  Sha256 hash;
  hash.add(concat(call.user.uid, ":", call.user.gid));
  CARREL_TRY(const uint64_t size,
             copy_to_draft(work, overlays::MergedFolder({&upper, 1}), kStepLayer, {.hash = &hash}));
  if (!work.ids().whole_range) CARREL_CHECK(record_maker(work, stack, "", call.user));
  CARREL_TRY(Fd layer, open_path(work.draft(kStepLayer), O_RDONLY | O_DIRECTORY));
  stack.push(std::move(layer));
  return store_step(work, call.parent, stack, hash.digest(), size);
}

Result<Image> perform(Work& work, const wire::FinishImage& call) {
  Builder builder(work);
  CARREL_CHECK(builder.continue_from(call.image));
  return builder.finish(call.image.digest, call.image.variables,
                        call.image.settings.value_or(ImageSettings()));
}

}  // namespace carrel::content

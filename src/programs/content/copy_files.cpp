// A Dockerfile's COPY and ADD. The files go through a tar, so that the one unpacker makes the
// layer.
#include <fcntl.h>
#include <fnmatch.h>

#include <set>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/content/build_calls.h"
#include "programs/content/calls.h"
#include "programs/content/layer_writer.h"
#include "programs/content/tar_writer.h"

namespace carrel::content {
namespace {

using overlays::MergedFolder;

std::string beneath(const std::string& folder, std::string_view name) {
  return folder.empty() ? std::string(name) : concat(folder, "/", name);
}

bool has_folder(const Stack& stack, const std::string& path) {
  const auto found = stack.find(path);
  return path.empty() || (found && S_ISDIR(found->status.st_mode));
}

Result<std::string> resolved(const Stack& stack, const std::string& path) {
  if (std::optional<std::string> real = stack.resolve(path)) return std::move(*real);
  return fail_errno("follow", path, ELOOP);
}

MergedFolder folder_at(const Stack& stack, const std::string& real) {
  return real.empty() ? merged_top(stack) : merged_top(stack).enter(real);
}

// The paths that a glob matches, as it spells them.
Result<std::vector<std::string>> matches_of(const Stack& stack, const std::string& glob) {
  std::vector<std::string> paths{""};
  for (const std::string_view part : split(glob, '/')) {
    std::vector<std::string> longer;
    for (const std::string& path : paths) {
      CARREL_TRY(const std::string real, resolved(stack, path));
      if (!has_folder(stack, real)) continue;
      CARREL_TRY(const std::vector<std::string> names, folder_at(stack, real).names());
      for (const std::string& name : names) {
        if ((name == part || ::fnmatch(std::string(part).c_str(), name.c_str(), 0) == 0) &&
            stack.find(beneath(real, name)))
          longer.push_back(beneath(path, name));
      }
    }
    paths = std::move(longer);
  }
  return paths;
}

class FileCopier {
 public:
  FileCopier(Work& work, const wire::CopyFiles& call, const Stack& image, TarWriter& tar)
      : work_(work), call_(call), image_(image), tar_(tar) {}

  Result<> run() {
    CARREL_TRY(destination_, resolved(image_, call_.destination));
    CARREL_TRY(const Stack from, open_stack(call_.folders));
    std::vector<std::string> paths;
    for (const std::string& source : call_.sources) {
      CARREL_TRY(const std::vector<std::string> found, matches_of(from, source));
      if (found.empty() && source.find_first_of("*?[") == std::string::npos)
        return not_found(source);
      paths.insert(paths.end(), found.begin(), found.end());
    }
    const size_t count = paths.size() + call_.documents.size();
    if (call_.sources.empty() && count == 0) return make_folder(destination_);
    is_into_folder_ = call_.destination.ends_with('/') || has_folder(image_, destination_);
    if (count > 1 && !is_into_folder_)
      return fail(Code::build_failed,
                  "there are several sources, so the destination must be a folder",
                  "end it with a slash");
    for (const std::string& path : paths) CARREL_CHECK(copy_source(from, path));
    for (const NamedText& each : call_.documents) {
      CARREL_TRY(const std::string place, place_for(each.name));
      CARREL_CHECK(tar_.add_text(place, each.value, call_.mode.value_or(0644),
                                 call_.owner.value_or(Owner())));
    }
    return {};
  }

 private:
  std::unexpected<Error> not_found(const std::string& source) const {
    return fail(Code::build_failed, concat("there is no ", quote(source), " to copy"),
                call_.keeps_owners
                    ? "name a path from the root of that stage or image"
                    : "name a path in the context, which .dockerignore does not leave out");
  }

  Result<> make_folder(const std::string& path) {
    if (path == "." || has_folder(image_, path) || !made_.insert(path).second) return {};
    if (image_.find(path))
      return fail(Code::build_failed, concat(quote("/" + path), " is a file, and not a folder"),
                  "choose another destination");
    CARREL_CHECK(make_folder(parent_of(path)));
    return tar_.add_folder(path, call_.owner.value_or(Owner()));
  }

  Result<std::string> place_for(const std::string& name) {
    CARREL_CHECK(make_folder(is_into_folder_ ? destination_ : parent_of(destination_)));
    return is_into_folder_ ? beneath(destination_, name) : destination_;
  }

  Result<> copy_source(const Stack& from, const std::string& path) {
    CARREL_TRY(const std::string real, resolved(from, path));
    if (has_folder(from, real)) return copy_contents(from, real, call_.keeps_owners);
    const auto found = from.find(real);
    if (!found) return not_found(path);
    if (call_.unpacks_archives && S_ISREG(found->status.st_mode)) {
      CARREL_TRY(const std::optional<Stack> unpacked, unpack(*found));
      if (unpacked) return copy_contents(*unpacked, "", true);
    }
    CARREL_TRY(const std::string place, place_for(name_of(path)));
    MergedFolder folder = folder_at(from, real.contains('/') ? parent_of(real) : "");
    return copy_entry(folder, name_of(real), place, call_.keeps_owners);
  }

  // Returns nullopt for a file that is no tar.
  Result<std::optional<Stack>> unpack(const Stack::Found& file) {
    CARREL_TRY(const Fd input, open_path(path_of(file.file.get()), O_RDONLY));
    CARREL_TRY(Fd folder, work_.make_draft(random_id()));
    Stack stack;
    stack.push(std::move(folder));
    const Result<Unpacked> unpacked = unpack_layer(work_, stack, input.get(), "unpacking");
    if (!unpacked && is_out_of_space(unpacked.error())) return std::unexpected(unpacked.error());
    if (names_in(path_of(stack.top())).empty()) return std::nullopt;
    CARREL_CHECK(unpacked);
    return stack;
  }

  Result<> copy_contents(const Stack& from, const std::string& real, bool keeps_owners) {
    CARREL_CHECK(make_folder(destination_));
    MergedFolder folder = folder_at(from, real);
    return copy_children(folder, destination_, keeps_owners);
  }

  Result<> copy_children(MergedFolder& folder, const std::string& place, bool keeps_owners) {
    CARREL_TRY(const std::vector<std::string> names, folder.names());
    for (const std::string& name : names)
      CARREL_CHECK(copy_entry(folder, name, beneath(place, name), keeps_owners));
    return {};
  }

  Result<> copy_entry(MergedFolder& folder, const std::string& name, const std::string& place,
                      bool keeps_owners) {
    TarWriter::Entry entry{.path = place};
    const int holder = folder.holder_of(name);
    if (::fstatat(holder, name.c_str(), &entry.status, AT_SYMLINK_NOFOLLOW) != 0)
      return fail_errno("read", name);
    entry.owner =
        call_.owner.value_or(keeps_owners ? work_.owner_of(holder, name, entry.status) : Owner());
    if (call_.mode && !S_ISLNK(entry.status.st_mode))
      entry.status.st_mode = (entry.status.st_mode & S_IFMT) | *call_.mode;
    if (!S_ISDIR(entry.status.st_mode)) return tar_.add(entry, holder, name);
    // A folder goes where the image's link of that name leads, as /bin leads to /usr/bin.
    if (const auto real = image_.resolve(place); real && has_folder(image_, *real))
      entry.path = *real;
    if (!entry.path.empty()) CARREL_CHECK(tar_.add(entry, holder, name));
    CARREL_CHECK(folder.descend(name));
    CARREL_CHECK(copy_children(folder, entry.path, keeps_owners));
    return folder.ascend();
  }

  Work& work_;
  const wire::CopyFiles& call_;
  const Stack& image_;
  TarWriter& tar_;
  // Without links, and without a slash at either end.
  std::string destination_;
  bool is_into_folder_ = false;
  std::set<std::string> made_;
};

}  // namespace

Result<Image> perform(Work& work, const wire::CopyFiles& call) {
  work.allow(kDefaultLargestImage);
  CARREL_TRY(Stack stack, open_stack(layer_folders(call.parent.layers)));
  CARREL_TRY(Fd layer, work.make_draft(kStepLayer));
  CARREL_TRY(const Fd file, open_path(work.draft("files.tar"), O_RDWR | O_CREAT, 0600));
  CARREL_TRY(TarWriter tar, TarWriter::open(file.get()));
  CARREL_CHECK(FileCopier(work, call, stack, tar).run());
  CARREL_CHECK(tar.close());
  ::lseek(file.get(), 0, SEEK_SET);
  stack.push(std::move(layer));
  CARREL_TRY(const Unpacked unpacked, unpack_layer(work, stack, file.get(), "copying"));
  return store_step(work, call.parent, stack, tar.digest(), unpacked.size);
}

}  // namespace carrel::content

#include "programs/content/git/objects.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "overlays/git_files.h"
#include "programs/content/git/file_versions.h"

namespace carrel::git {
namespace {

constexpr std::string_view kImport = "take over the sandbox's git objects";
// The number at which git itself keeps fetched objects in a pack.
constexpr size_t kMostLooseObjects = 100;

bool is_object_file(const overlays::MergedFolder& folder, const std::string& folder_name,
                    const std::string& name) {
  if (folder_name != "pack")
    return folder_name.size() == 2 && overlays::is_object_id(folder_name + name);
  const std::string stem = name.substr(0, name.find('.'));
  return stem.starts_with("pack-") && overlays::is_object_id(stem.substr(5)) &&
         (name == stem + ".pack" || name == stem + ".idx") &&
         folder.look(stem + ".pack").is_file() && folder.look(stem + ".idx").is_file();
}

Result<> write_pack(git_packbuilder* builder) {
  if (::git_packbuilder_object_count(builder) == 0) return {};
  return check(::git_packbuilder_write(builder, nullptr, 0, nullptr, nullptr), kImport);
}

}  // namespace

Result<std::vector<std::string>> link_objects(const overlays::Overlay& overlay,
                                              const std::string& git_folder, const Fd& to) {
  const std::string top = overlays::child_path(git_folder, "objects");
  const overlays::MergedFolder objects = overlay.written(top);
  std::vector<std::string> paths;
  for (const std::string& group : objects.names().value_or(std::vector<std::string>())) {
    const overlays::MergedFolder folder = objects.enter(group);
    for (const std::string& name : folder.names().value_or(std::vector<std::string>())) {
      if (!is_object_file(folder, group, name) || !folder.look(name).is_file()) continue;
      const std::string path = concat(group, "/", name);
      if ((::mkdirat(to.get(), group.c_str(), 0700) != 0 && errno != EEXIST) ||
          ::linkat(folder.holder_of(name), name.c_str(), to.get(), path.c_str(), 0) != 0)
        return fail_errno("read the git object", path);
      // A running sandbox may have put something else there in the meantime.
      if (!overlays::look(to.get(), path).is_file())
        return fail_errno("read the git object", path, EINVAL);
      paths.push_back(concat(top, "/", path));
    }
  }
  return paths;
}

Result<> import_all(git_repository* repository, const std::string& from, bool is_partial) {
  CARREL_TRY(const auto theirs, make<ObjectStore>(kImport, ::git_odb_open, from.c_str()));
  CARREL_TRY(const auto ours, make<ObjectStore>(kImport, ::git_repository_odb, repository));
  std::vector<git_oid> ids;
  const auto take = [](const git_oid* id, void* list) {
    static_cast<std::vector<git_oid>*>(list)->push_back(*id);
    return 0;
  };
  CARREL_CHECK(check(::git_odb_foreach(theirs.get(), take, &ids), kImport));
  std::erase_if(ids, [&](const git_oid& id) {
    return ::git_odb_exists_ext(ours.get(), &id, GIT_ODB_LOOKUP_NO_REFRESH) != 0;
  });
  if (ids.size() > kMostLooseObjects || (is_partial && !ids.empty())) {
    CARREL_CHECK(check(::git_odb_add_disk_alternate(ours.get(), from.c_str()), kImport));
    CARREL_TRY(const auto builder, make<PackBuilder>(kImport, ::git_packbuilder_new, repository));
    for (const git_oid& id : ids)
      CARREL_CHECK(check(::git_packbuilder_insert(builder.get(), &id, nullptr), kImport));
    CARREL_CHECK(write_pack(builder.get()));
    if (!is_partial) return {};
    return replace_file(concat(::git_repository_path(repository), "objects/pack/pack-",
                               ::git_packbuilder_name(builder.get()), ".promisor"),
                        "", 0644);
  }
  for (git_oid& id : ids) {
    // Reading checks the content against the id.
    CARREL_TRY(const auto object, make<Object>(kImport, ::git_odb_read, theirs.get(), &id));
    CARREL_CHECK(check(
        ::git_odb_write(&id, ours.get(), ::git_odb_object_data(object.get()),
                        ::git_odb_object_size(object.get()), ::git_odb_object_type(object.get())),
        kImport));
  }
  return {};
}

Result<> import_history(git_repository* repository, std::span<const git_oid> tips) {
  CARREL_TRY(const auto builder, make<PackBuilder>(kImport, ::git_packbuilder_new, repository));
  std::vector<git_oid> commits;
  for (git_oid id : tips) {
    while (const auto tag = make<Tag>("", ::git_tag_lookup, repository, &id)) {
      CARREL_CHECK(check(::git_packbuilder_insert(builder.get(), &id, nullptr), kImport));
      id = *::git_tag_target_id(tag->get());
    }
    if (make<Commit>("", ::git_commit_lookup, repository, &id)) {
      commits.push_back(id);
    } else {
      CARREL_CHECK(check(::git_packbuilder_insert_recur(builder.get(), &id, nullptr), kImport));
    }
  }
  CARREL_TRY(const Walk walk, walk_commits_without_ref(repository, commits));
  CARREL_CHECK(check(::git_packbuilder_insert_walk(builder.get(), walk.get()), kImport));
  return write_pack(builder.get());
}

}  // namespace carrel::git

#include <set>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "programs/content/git/git_folder.h"

namespace carrel::git {
namespace {

using Refs = std::map<std::string, std::string>;

// Git packs refs and unpacks them again, so they are compared by their values and not as files.
class RefCarrier {
 public:
  RefCarrier(const GitFolder& folder, git_repository* repository,
             std::span<const std::string> in_use)
      : folder_(folder),
        repository_(repository),
        in_use_(in_use),
        packed_base_(overlays::parse_packed_refs(folder.read_base("packed-refs").value_or(""))),
        packed_ours_(overlays::parse_packed_refs(folder.read_ours("packed-refs").value_or(""))) {}

  Result<std::vector<std::string>> run() {
    const std::vector<std::string> loose = folder_.written("refs");
    std::set<std::string> names(loose.begin(), loose.end());
    for (const Refs* packed : {&packed_base_, &packed_ours_}) {
      for (const auto& [name, id] : packed_base_ != packed_ours_ ? *packed : Refs())
        names.insert(name);
    }
    // A replacement would change what the user's git shows for a commit.
    std::erase_if(names, [](const std::string& name) {
      return !overlays::is_ref_name(name) || name.starts_with("refs/replace/");
    });
    // Deletions come first, since a branch "a" may have become "a/b".
    for (const bool deleting : {true, false}) {
      for (const std::string& name : names) {
        if (ours(name).empty() == deleting) CARREL_CHECK(carry(name));
      }
    }
    for (const std::string& name : names) CARREL_CHECK(folder_.drop(name));
    CARREL_CHECK(folder_.drop("packed-refs"));
    return std::move(conflicts_);
  }

 private:
  static std::string value_in(const std::optional<std::string>& loose, const Refs& packed,
                              const std::string& name) {
    return loose ? std::string(trim(*loose)) : packed.contains(name) ? packed.at(name) : "";
  }
  std::string ours(const std::string& name) const {
    return value_in(folder_.read_ours(name), packed_ours_, name);
  }
  std::string theirs(const std::string& name) const {
    return overlays::read_ref([this](const std::string& path) { return folder_.read_theirs(path); },
                              name);
  }

  bool is_sound(const std::string& value) const {
    if (value.starts_with(overlays::kSymbolicRef))
      return overlays::is_ref_name(value.substr(overlays::kSymbolicRef.size()));
    const git_oid id = parse_id(value);
    const auto objects = make<ObjectStore>("", ::git_repository_odb, repository_);
    return overlays::is_object_id(value) && objects && ::git_odb_exists(objects->get(), &id) != 0;
  }

  bool descends(const std::string& newer, const std::string& older) const {
    const std::array ids{parse_id(newer), parse_id(older)};
    return overlays::is_object_id(older) &&
           ::git_graph_descendant_of(repository_, ids.data(), &ids[1]) == 1;
  }

  // Whether the sandbox's git has merely moved a branch of the host's into packed-refs. Git logs
  // each real move of a branch.
  bool was_only_packed(const std::string& name) const {
    if (!name.starts_with("refs/heads/") || folder_.read_ours(name) || ours(name).empty() ||
        (!folder_.is_written(name) && !packed_base_.contains(name)))
      return false;
    const std::string log = "logs/" + name;
    if (!folder_.is_written(log)) return exists(folder_.on_host("logs"));
    const std::string text = folder_.read_ours(log).value_or("");
    const std::vector<std::string_view> moves = split(text, '\n');
    return !moves.empty() && folder_.read_theirs(log).value_or("").contains(moves.back());
  }

  Result<> carry(const std::string& name) {
    const std::string wanted = ours(name);
    const std::string base = value_in(folder_.read_base(name), packed_base_, name);
    if (wanted == base || (!overlays::is_object_id(base) && was_only_packed(name))) return {};
    const std::string found = theirs(name);
    // The sandbox has only packed this ref, and the host has moved it.
    if (!folder_.is_written(name) && !wanted.empty() && descends(found, wanted)) return {};
    if (wanted == found || (!wanted.empty() && !is_sound(wanted))) return {};
    const bool is_in_use = std::ranges::count(in_use_, name) > 0;
    const std::string_view obstacle =
        is_in_use ? "which another worktree has checked out" : "which has moved on the host";
    if (wanted.empty()) {
      if (found == base && !is_in_use)
        return check(::git_reference_remove(repository_, name.c_str()), "delete " + quote(name));
      folder_.remark(
          concat("the sandbox deleted ", quote(name), ", ", obstacle, ", so it was kept"));
      return {};
    }
    const auto loses_nothing = [&] {
      return !is_in_use && theirs(name) == found &&
             (found == base || found.empty() || descends(wanted, found));
    };
    CARREL_TRY(const bool written, folder_.write(name, wanted + "\n", loses_nothing));
    if (written || name.starts_with("refs/remotes/")) return {};
    conflicts_.push_back(name);
    const std::string spare =
        concat("refs/heads/carrel/", name.substr(name.rfind('/') + 1), "-", wanted.substr(0, 7));
    if (!overlays::is_object_id(wanted)) return {};
    CARREL_CHECK(folder_.write(spare, wanted + "\n"));
    folder_.remark(concat(is_in_use ? concat("the sandbox moved ", quote(name), ", ", obstacle)
                                    : "both the host and the sandbox moved " + quote(name),
                          ", so the sandbox's commits are on the branch ",
                          quote(spare.substr(sizeof "refs/heads"))));
    return {};
  }

  const GitFolder& folder_;
  git_repository* repository_;
  std::span<const std::string> in_use_;
  Refs packed_base_;
  Refs packed_ours_;
  std::vector<std::string> conflicts_;
};

}  // namespace

Result<std::vector<std::string>> carry_refs(const GitFolder& folder, git_repository* repository,
                                            std::span<const std::string> in_use) {
  return RefCarrier(folder, repository, in_use).run();
}

}  // namespace carrel::git

#include "programs/content/changes/tags.h"

#include "lib/base/text.h"
#include "overlays/git_files.h"
#include "programs/content/git/file_versions.h"

namespace carrel::changes {
namespace {

using git::make;
constexpr std::string_view kTags = "refs/tags/";
constexpr std::string_view kReadTags = "read the sandbox's tags";

// Maps each id to the names of the host's tags that have it.
std::multimap<std::string, std::string> tags_of_host(const git::Location& location) {
  std::multimap<std::string, std::string> tags;
  const auto add = [](const char* name, git_oid* id, void* found) {
    static_cast<decltype(tags)*>(found)->emplace(git::format_id(*id), name + kTags.size());
    return 0;
  };
  if (const Result<git::Repository> host = git::open_repository(location))
    ::git_tag_foreach(host->get(), add, &tags);
  return tags;
}

bool is_tag_name(const std::string& name) {
  int is_valid = 0;
  git::start();
  return !name.contains('\0') && ::git_tag_name_is_valid(&is_valid, name.c_str()) == 0 &&
         is_valid != 0;
}

// The commits that the sandbox has made or worked on, as far as the host lacks them.
Result<std::set<std::string>> own_commits(const SandboxRepository& repository,
                                          git_repository* with_objects) {
  std::set<std::string> commits = repository.refs().checked_out;
  std::vector<git_oid> tips;
  for (const auto& [name, tip] : repository.new_tips()) tips.push_back(git::parse_id(tip));
  CARREL_TRY(const git::Walk walk, git::walk_commits_without_ref(with_objects, tips));
  for (git_oid id{}; ::git_revwalk_next(&id, walk.get()) == 0;) commits.insert(git::format_id(id));
  return commits;
}

}  // namespace

std::vector<Tag> find_new_tags(const SandboxRepository& repository) {
  const std::map<std::string, std::string>& written = repository.refs().tags;
  if (written.empty()) return {};
  const auto on_host = tags_of_host(repository.location());
  std::vector<Tag> tags;
  for (const auto& [name, id] : written) {
    const auto is_its_copy = [&](const auto& tag) {
      return tag.second == name || tag.second.ends_with("-" + name);
    };
    const auto [first, last] = on_host.equal_range(id);
    if (overlays::is_object_id(id) && is_tag_name(name) && std::none_of(first, last, is_its_copy))
      tags.push_back({name, id});
  }
  return tags;
}

Result<> keep_own_tags(std::vector<Tag>& tags, const SandboxRepository& repository,
                       git_repository* with_objects) {
  if (tags.empty()) return {};
  CARREL_TRY(const std::set<std::string> own, own_commits(repository, with_objects));
  CARREL_TRY(const auto of_host,
             make<git::ObjectStore>(kReadTags, ::git_odb_open,
                                    (repository.location().common_folder + "/objects").c_str()));
  std::vector<Tag> kept;
  for (Tag& tag : tags) {
    const git_oid id = git::parse_id(tag.id);
    const auto object =
        make<git::ParsedObject>("", ::git_object_lookup, with_objects, &id, GIT_OBJECT_ANY);
    if (!object) continue;
    if (const auto commit =
            make<git::ParsedObject>("", ::git_object_peel, object->get(), GIT_OBJECT_COMMIT)) {
      const git_oid* tagged = ::git_object_id(commit->get());
      if (!own.contains(git::format_id(*tagged)) &&
          ::git_odb_exists_ext(of_host.get(), tagged, GIT_ODB_LOOKUP_NO_REFRESH) == 0)
        continue;
    }
    kept.push_back(std::move(tag));
  }
  tags = std::move(kept);
  return {};
}

Result<> create_tags(std::span<const Tag> tags, git_repository* host, const std::string& prefix,
                     std::vector<std::string>& remarks) {
  // Git prefers a tag to a branch or a commit of the same name, so none may get such a name.
  const auto create = [&](const Tag& tag, const std::string& name) -> Result<git::Reference> {
    if (make<git::ParsedObject>("", ::git_revparse_single, host, name.c_str()))
      return fail(Code::conflict, concat("the name ", quote(name), " is taken"));
    const git_oid id = git::parse_id(tag.id);
    return make<git::Reference>("make the tag " + quote(name), ::git_reference_create, host,
                                concat(kTags, name).c_str(), &id, 0, "carrel apply --branch");
  };
  std::vector<std::string> copied;
  for (const Tag& tag : tags) {
    if (create(tag, tag.name)) {
      copied.push_back(tag.name);
      continue;
    }
    std::string name = concat(prefix, "-", tag.name);
    if (!create(tag, name)) {
      name = concat(prefix, "-", tag.id.substr(0, 10), "-", tag.name);
      CARREL_CHECK(create(tag, name));
    }
    remarks.push_back(
        concat("the name ", quote(tag.name), " is taken, so the sandbox's tag is ", quote(name)));
  }
  if (!copied.empty()) remarks.push_back("these tags were copied: " + first_names(copied));
  return {};
}

}  // namespace carrel::changes

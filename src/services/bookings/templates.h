#pragma once

#include <list>

#include "services/bookings/template_build.h"
#include "services/tokens/tokens.h"

namespace carrel::bookings {

// Builds E2B's templates. A template is a tenant's snapshots that are named NAME:TAG.
class Templates {
 public:
  Templates(ConversationServices& core, Sandboxes& sandboxes, cluster::Membership& membership,
            Tokens& tokens)
      : core_(core),
        sandboxes_(sandboxes),
        membership_(membership),
        tokens_(tokens),
        disk_(core.deps.loop),
        ended_(core.deps.loop) {}

  // Fails with owned_by() if another node runs the tenant's builds. Call this before the next five.
  Task<Result<>> locate(std::string tenant);

  // Makes a build, which waits for its archives and then for start(). `name` may end in :TAG.
  Result<std::shared_ptr<TemplateBuild>> request(const Authority& who, std::string name,
                                                 std::vector<std::string> tags);
  // Finds only the builds that were requested with the caller's token.
  Result<std::shared_ptr<TemplateBuild>> find(const Authority& who, const std::string& id) const;
  // Whether each of the caller's waiting builds of that template has the archive.
  Result<bool> has_archive(const Authority& who, const std::string& name,
                           const std::string& hash) const;
  // Gives an archive to those builds. `read` yields its pieces, and then an empty one.
  using Reader = std::function<Task<Result<std::string_view>>()>;
  Task<Result<>> receive_archive(Who who, std::string name, std::string hash, Reader read);
  // Runs the build in the background, or fails it if `recipe` is an error.
  Result<> start(const std::shared_ptr<TemplateBuild>& build, Result<Recipe> recipe);

  // The template's snapshots, newest first.
  std::vector<Booked> tags_of(const Authority& who, const std::string& name) const;
  // `source` must be a snapshot with a name.
  Task<Result<>> assign_tags(Who who, Booked source, std::vector<std::string> tags);
  // A tag that the template lacks is no error.
  Task<Result<>> remove_tags(Who who, std::string name, std::vector<std::string> tags);

  // Call this at a steady interval.
  void check_time();
  // Returns when every build has ended.
  Task<> close();

 private:
  std::vector<std::shared_ptr<TemplateBuild>> waiting_builds(const Authority& who,
                                                             const std::string& name) const;
  Result<> check_room_for_archives(const std::string& tenant);
  Task<> run(std::shared_ptr<TemplateBuild> build, Recipe recipe);

  ConversationServices& core_;
  Sandboxes& sandboxes_;
  cluster::Membership& membership_;
  Tokens& tokens_;
  Worker disk_;
  // By tenant, oldest first.
  std::map<std::string, std::list<std::shared_ptr<TemplateBuild>>> builds_;
  std::list<std::weak_ptr<Archive>> archives_;
  size_t running_ = 0;
  Event ended_;
  bool is_closed_ = false;
};

// The two halves of NAME:TAG.
std::string name_part(std::string_view tagged);
std::string tag_part(std::string_view tagged);
// A snapshot that no build made has an id of the same form, which the SDKs require.
std::string build_id_of(const Booked& snapshot);

}  // namespace carrel::bookings

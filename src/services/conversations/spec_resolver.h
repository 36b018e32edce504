#pragma once

#include "services/conversations/dependencies.h"

namespace carrel {

// What a call's sandbox is, or would be, made from.
struct ResolvedSpec {
  ChosenEnvironment chosen;
  std::shared_ptr<const Image> image;
  std::string image_name;
  // The digest that the environment's image has now. A conversation with files may be on an older
  // one.
  std::string newest_digest;
  // The conversation's stored additions, and those of this call.
  std::vector<Addition> additions;
  Boundary boundary;
  std::shared_ptr<const Booking> booking;
  Account user = default_account();
  // Set for a step of a build.
  std::optional<std::vector<BuildMount>> build;
  std::function<void(const std::string&)> on_progress;
  std::function<void(std::function<void()>)> when_abandoned;

  // The environment's services, and then that of the booking's template if it has one.
  std::vector<Service> services() const;
};

// Combines a call's target with its conversation and environment, and refuses what could not run.
// It allocates and changes nothing.
class SpecResolver {
 public:
  explicit SpecResolver(const ConversationDependencies& deps) : deps_(deps) {}

  // `existing` is null for a new conversation, which gets `booking`.
  Task<Result<ResolvedSpec>> resolve(Who who, Target target, const Conversation* existing,
                                     std::shared_ptr<const Booking> booking = nullptr);
  Task<Result<ResolvedBundles>> bundles_for(const ResolvedSpec* spec);
  // The newest revision of a conversation's environment, whoever asks.
  Task<Result<ChosenEnvironment>> environment_of(const Conversation* conversation);
  // The environment's boundary, with the conversation's own mounts.
  Task<Result<Boundary>> boundary_of(const Conversation* conversation);
  // Adds to a notice of lost files that mounted ones are unchanged, if the conversation has any.
  Task<NoticeText> mention_mounts(const Conversation* conversation, NoticeText notice_text);

 private:
  const ConversationDependencies& deps_;
};

}  // namespace carrel

#pragma once

#include "db/executor.h"
#include "model/conversation/conversation.h"
#include "services/jobs/job.h"

namespace carrel::db {

class JobQueries : public Queries {
 public:
  using Queries::Queries;

  // Only a conversation's newest jobs are kept.
  static constexpr size_t kMostKept = 100;

  Task<Result<>> add_job(ConversationKey key, jobs::Job job);
  Task<Result<>> update_job(ConversationKey key, jobs::Job job);
  // Oldest first.
  Task<Result<std::vector<jobs::Job>>> list_jobs(ConversationKey key);
};

}  // namespace carrel::db

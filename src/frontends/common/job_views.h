#pragma once

#include "lib/json/json.h"
#include "services/jobs/job.h"

namespace carrel::frontends {

json::object job_json(const jobs::Job& job);

}  // namespace carrel::frontends

#pragma once

#include "archives/work.h"

// One function for each call of wire/content_calls.h.
namespace carrel::archives {

Result<Image> perform(Work& work, const wire::PullImage& call);
Result<Image> perform(Work& work, const wire::ImportImage& call);
Result<Image> perform(Work& work, const wire::CommitImage& call);
Result<Image> perform(Work& work, const wire::CopyDisk& call);

}  // namespace carrel::archives

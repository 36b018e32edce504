#pragma once

#include <string>
#include "lib/base/result.h"

namespace carrel::archives {

// Objects in an S3 store, by their URLs. libcurl signs the requests, with the AWS_ variables. Each
// is tried a few times.

// In parts if it is large. The store checks each against its hash.
Result<> put_object(const std::string& url, int file);
Result<> get_object(const std::string& url, int file);
// It succeeds if there is none.
Result<> delete_object(const std::string& url);

}  // namespace carrel::archives

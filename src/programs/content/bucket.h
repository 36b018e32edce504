#pragma once

#include <string>
#include "lib/base/result.h"

namespace carrel::content {

// Objects in an S3 store, named by their URLs. libcurl signs the requests, with
// find_bucket_credentials(). Each request is tried up to three times.

// Uploads `file`, in parts if it is large. The store checks each part against its hash.
Result<> put_object(const std::string& url, int file);
Result<> get_object(const std::string& url, int file);
// Succeeds if the object does not exist.
Result<> delete_object(const std::string& url);

}  // namespace carrel::content

#pragma once

#include <string>

#include "programs/content/http_client.h"

namespace carrel::content {

struct BucketCredentials {
  std::string key_id;
  std::string secret;
  std::string session_token;
  // They are a role's, so asking again gives new ones.
  bool is_renewable = false;
};

// Takes the credentials from the first source that the AWS_ variables name, in the order of
// Amazon's SDKs: keys, a web identity, and a container's agent. Without any, they are empty. `url`
// is that of an object in the bucket.
Result<BucketCredentials> find_bucket_credentials(HttpClient& client, const std::string& url);

std::string bucket_region();

// Returns the text of the first element `name`, or an empty string.

}  // namespace carrel::content

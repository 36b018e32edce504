#pragma once

#include "frontends/e2b/request.h"

namespace carrel::frontends::e2b {

struct Template {
  std::string environment;
  std::string image;
  std::optional<Booked> snapshot;
};

// Resolves `name` as `base`, a snapshot of the caller's tenant, an environment or an image, in that
// order.
Task<Result<Template>> find_template(const Request* r, std::string name);

// Normalises [TENANT/]NAME[:TAG] to NAME:TAG.
std::string snapshot_name(const Authority& who, std::string_view given);
std::string snapshot_id(const Booked& snapshot);

}  // namespace carrel::frontends::e2b

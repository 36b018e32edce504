#pragma once

#include "frontends/e2b/request.h"

namespace carrel::frontends::e2b {

struct Template {
  std::string environment;
  std::string image;
  std::optional<Booked> snapshot;
  // A sandbox from it gets these, unless its own request sets them.
  std::vector<NamedText> variables;
};

// Resolves `name` as `base`, a snapshot of the caller's tenant, an environment or an image, in that
// order.
Task<Result<Template>> find_template(const Request* r, std::string name);

// Adds to `terms` what a sandbox gets from its template.
Result<> apply_template(const Template& found, Booking& terms);

std::string without_tenant(const Authority& who, std::string_view given);
// Normalises [TENANT/]NAME[:TAG] to NAME:TAG.
std::string snapshot_name(const Authority& who, std::string_view given);
std::string snapshot_id(const Booked& snapshot);

}  // namespace carrel::frontends::e2b

#pragma once

#include <set>

#include "lib/base/fd.h"
#include "lib/base/result.h"
#include "model/environment/build_request.h"
#include "model/text/docker_ignore.h"

namespace carrel::cli {

// The files of a folder that a build gets: those that it reads, and that are not ignored.
class BuildContext {
 public:
  // `wanted` are paths in the folder, as BuildNeeds has them. What a mount hides is left out.
  static Result<BuildContext> survey(const BuildSettings& settings,
                                     const std::vector<std::string>& wanted, const ImageNeed& need);

  // Changes whenever one of the files does.
  const std::string& stamp() const { return stamp_; }
  // Returns a pipe that yields the files, in the format of protocol/tree.h.
  Result<Fd> stream() const;

 private:
  Result<> add(const std::string& path, const DockerIgnore& ignore);

  std::string folder_;
  std::set<std::string> hidden_;
  std::set<std::string> paths_;
  std::string stamp_;
};

}  // namespace carrel::cli

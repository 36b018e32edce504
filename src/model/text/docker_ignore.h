#pragma once

#include <string>
#include <vector>

namespace carrel {

// The rules of a .dockerignore. Paths start at the context, without "./".
class DockerIgnore {
 public:
  explicit DockerIgnore(std::string_view text);

  bool excludes(std::string_view path) const;
  // Whether an exception could bring back something in an excluded folder.
  bool may_include_within(std::string_view folder) const;

 private:
  struct Rule {
    std::vector<std::string> parts;
    bool is_exception = false;
  };

  std::vector<Rule> rules_;
};

}  // namespace carrel

#pragma once

#include <map>

#include "core/authority.h"
#include "store/store.h"

namespace carrel {

struct SecretView {
  std::string name;
  int64_t updated_ms = 0;
  // False if the key that it was sealed with is gone.
  bool readable = true;
};

// Secrets, sealed in the database under a key that is in a file of its own. No call shows a value.
class Secrets {
 public:
  Secrets(Loop& loop, store::Store& store, std::string key_file)
      : loop_(loop), store_(store), key_file_(std::move(key_file)), changing_(loop) {}

  Task<Result<>> open();

  Task<Result<SecretView>> set(const Authority* who, std::string name, std::string value);
  Result<std::vector<SecretView>> list(const Authority& who) const;
  Task<Result<>> remove(const Authority* who, std::string name);

  // The header's value, with its secrets put in. `used` gets each of those.
  Result<std::string> expand(const Injection& injection,
                             std::vector<std::string>* used = nullptr) const;
  Result<> check(const Network& network) const;

  // For the daemon's own secrets, whose names are not plain ones.
  std::optional<std::string> find_own(const std::string& name) const;
  Task<Result<>> keep(std::string name, std::string value);

 private:
  struct Entry {
    std::optional<std::string> value;
    int64_t updated_ms = 0;
  };

  Loop& loop_;
  store::Store& store_;
  std::string key_file_;
  std::map<std::string, Entry> entries_;
  Mutex changing_;
};

}  // namespace carrel

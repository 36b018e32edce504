#pragma once

#include <map>

#include "egress/secret_queries.h"
#include "lib/base/masking.h"
#include "model/policy/authority.h"

namespace carrel {

struct SecretView {
  std::string name;
  int64_t updated_ms = 0;
  // False if the key that sealed the secret is gone.
  bool readable = true;
};

// Returns an empty string if the file does not exist.
Result<std::string> read_secret_key(const std::string& file);

// Secrets, sealed in the database under a key that is in a file of its own. No call shows a value.
class Secrets {
 public:
  // With `is_shared`, the key file is never created here: the operator gives the same file to every
  // node.
  Secrets(Loop& loop, db::Executor& database, std::string key_file, bool is_shared = false)
      : loop_(loop),
        queries_(database),
        key_file_(std::move(key_file)),
        is_shared_(is_shared),
        changing_(loop) {}

  // Loads the secrets. Call this again after another node has changed any.
  Task<Result<>> open();

  Task<Result<SecretView>> set(const Authority* who, std::string name, std::string value);
  Result<std::vector<SecretView>> list(const Authority& who) const;
  Task<Result<>> remove(const Authority* who, std::string name);

  // Returns `text` with its secret references replaced. `place` names the setting in an error. The
  // value of each secret is appended to `used`.
  Result<std::string> expand_text(std::string_view text, std::string_view place,
                                  std::vector<std::string>* used = nullptr) const;
  Result<std::string> expand_header(std::string_view text, std::string_view place,
                                    std::vector<std::string>* used = nullptr) const;
  Result<std::string> expand(const Injection& injection,
                             std::vector<std::string>* used = nullptr) const;
  // Adds the masks of the secrets that `settings` name. Whoever was given a secret keeps its mask,
  // since the secret may be changed or removed while they still have the old value.
  void add_masks(const Templates& settings, std::vector<Mask>& masks) const;
  Result<> check(const Network& network) const;
  Result<> check(const ToolSettings& tools) const;

  // These three are for the daemon's own secrets, whose names fail is_plain_name() and so are
  // hidden from users.
  std::optional<std::string> find_own(const std::string& name) const;
  Task<Result<>> keep(std::string name, std::string value);
  Task<Result<>> forget(std::string name);
  // Like keep(), but returns false if the value is no longer `earlier`, here or at another node.
  Task<Result<bool>> replace(std::string name, std::string earlier, std::string value);
  bool is_shared() const { return is_shared_; }
  // These two return one of the daemon's own keys, which own_key() creates at first use. Nodes that
  // share a key file all derive the same key from that file.
  std::optional<std::string> find_own_key(const std::string& name) const;
  Task<Result<std::string>> own_key(std::string name);

 private:
  struct Entry {
    std::optional<std::string> value;
    int64_t updated_ms = 0;
    Mask mask{value.value_or("")};
  };

  Result<std::string> derive(std::string_view name) const;

  Loop& loop_;
  db::SecretQueries queries_;
  std::string key_file_;
  bool is_shared_;
  std::map<std::string, Entry> entries_;
  Mutex changing_;
  Mutex making_key_{loop_};
};

}  // namespace carrel

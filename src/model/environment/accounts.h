#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/result.h"

namespace carrel {

inline constexpr uint32_t kUserId = 1000;

// An entry of /etc/passwd or /etc/group. For a group, only `name` and `id` are meaningful. Carrel
// parses these files itself, because they are a sandbox's and not the C library's.
struct Account {
  std::string name;
  uint32_t id = 0;
  uint32_t group = 0;
  std::string home;
  std::string shell;
  std::vector<uint32_t> other_groups;
  bool operator==(const Account&) const = default;
  CARREL_FIELDS(name, id, group, home, shell, other_groups)
};

// The account `user`, which Carrel adds to every image.
Account default_account();

std::vector<Account> parse_accounts(std::string_view text);
// Returns an empty text if the file cannot be read.
std::string read_account_file(const std::string& path);
// Returns the id in decimal if no account has it.
std::string name_for(const std::vector<Account>& accounts, uint32_t id);

// Takes USER[:GROUP], each a name or a number, as Docker does. A number needs no entry.
Result<Account> find_account(std::string_view wanted, std::string_view passwd,
                             std::string_view groups);

// Under a daemon with one host id, this attribute holds a file's owner as UID:GID. Subordinate ids
// are not used in its place, because what root wrote in a mount or the state folder would then
// belong to ids whose files the user can neither edit nor delete.
inline constexpr const char* kOwnerAttribute = "user.carrel.owner";

struct Owner {
  uint32_t uid = 0;
  uint32_t gid = 0;
  bool operator==(const Owner&) const = default;
  CARREL_FIELDS(uid, gid)
};

std::optional<Owner> recorded_owner(const std::string& path, bool follows = true);
// Root needs no record, and gets one only with `even_root`. Returns 0 or an errno value.
int record_owner(const std::string& path, Owner owner, bool follows = true, bool even_root = false);

}  // namespace carrel

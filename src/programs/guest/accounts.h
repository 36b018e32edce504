#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace carrel::guest {

// An entry of /etc/passwd or /etc/group. For a group, only `name` and `id` are meaningful. The
// guest parses these files itself, because it is statically linked and cannot use the C library's
// lookup.
struct Account {
  std::string name;
  uint32_t id = 0;
  uint32_t group = 0;
  std::string home;
  std::string shell;
};

// Returns an empty list if the file cannot be read.
std::vector<Account> read_accounts(const std::string& file);
// Returns the id in decimal if no account has it.
std::string name_for(const std::vector<Account>& accounts, uint32_t id);

}  // namespace carrel::guest

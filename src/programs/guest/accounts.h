#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace carrel::guest {

// A line of /etc/passwd. Of one of /etc/group, the name and the id. The guest is static, and so
// cannot ask the C library.
struct Account {
  std::string name;
  uint32_t id = 0;
  uint32_t group = 0;
  std::string home;
  std::string shell;
};

// None if the file cannot be read.
std::vector<Account> read_accounts(const std::string& file);
// The number itself if it has no name.
std::string name_for(const std::vector<Account>& accounts, uint32_t id);

}  // namespace carrel::guest

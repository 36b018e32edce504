#include "programs/guest/accounts.h"
#include <fcntl.h>
#include <algorithm>
#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::guest {

std::vector<Account> read_accounts(const std::string& file) {
  const auto opened = open_path(file, O_RDONLY | O_NONBLOCK);
  const std::string text = opened ? read_to_end(opened->get(), size_t{4} << 20U).value_or("") : "";
  std::vector<Account> accounts;
  for (std::string_view line : split(text, '\n')) {
    std::array<std::string_view, 7> fields;
    for (std::string_view& field : fields) {
      field = line.substr(0, line.find(':'));
      line.remove_prefix(std::min(field.size() + 1, line.size()));
    }
    const auto id = parse_unsigned(fields[2]);
    if (!id) continue;
    accounts.push_back({std::string(fields[0]), static_cast<uint32_t>(*id),
                        static_cast<uint32_t>(parse_unsigned(fields[3]).value_or(*id)),
                        std::string(fields[5]), std::string(fields[6])});
  }
  return accounts;
}

std::string name_for(const std::vector<Account>& accounts, uint32_t id) {
  const auto found = std::ranges::find(accounts, id, &Account::id);
  return found != accounts.end() ? found->name : concat(id);
}

}  // namespace carrel::guest

#include "model/environment/accounts.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"

namespace carrel {
namespace {

std::array<std::string_view, 7> fields_of_account(std::string_view line) {
  std::array<std::string_view, 7> fields;
  for (std::string_view& field : fields) {
    field = line.substr(0, line.find(':'));
    line.remove_prefix(std::min(field.size() + 1, line.size()));
  }
  return fields;
}

Result<Account> find_entry(std::string_view wanted, std::string_view table, std::string_view kind) {
  const std::optional<uint64_t> number = wanted == "root" ? 0 : parse_unsigned(wanted);
  Account found{.name = std::string(wanted), .home = number == 0 ? "/root" : "/"};
  const std::vector<Account> all = parse_accounts(table);
  const auto entry = std::ranges::find_if(
      all, [&](const Account& each) { return each.name == wanted || each.id == number; });
  if (entry != all.end()) found = *entry;
  if (entry == all.end() && !number)
    return fail(Code::invalid_request, concat("there is no ", kind, " ", quote(wanted)),
                concat("make the ", kind, " in the image first, or give a number"));
  if (number.value_or(found.id) >= kIdCount)
    return fail(Code::invalid_request,
                concat("the id of the ", kind, " ", quote(wanted), " is over ", kIdCount - 1),
                "a sandbox has no higher ids; give it a lower one");
  found.id = static_cast<uint32_t>(number.value_or(found.id));
  return found;
}

}  // namespace

Account default_account() { return {"user", kUserId, kUserId, "/home/user"}; }

std::vector<Account> parse_accounts(std::string_view text) {
  std::vector<Account> accounts;
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = fields_of_account(line);
    const auto id = parse_unsigned(fields[2]);
    if (!id) continue;
    accounts.push_back({std::string(fields[0]), static_cast<uint32_t>(*id),
                        static_cast<uint32_t>(parse_unsigned(fields[3]).value_or(*id)),
                        std::string(fields[5]), std::string(fields[6])});
  }
  return accounts;
}

std::string read_account_file(const std::string& path) {
  // A workload may have put a FIFO at this path.
  const auto opened = open_path(path, O_RDONLY | O_NONBLOCK);
  return opened ? read_to_end(opened->get(), size_t{4} << 20U).value_or("") : "";
}

std::string name_for(const std::vector<Account>& accounts, uint32_t id) {
  const auto found = std::ranges::find(accounts, id, &Account::id);
  return found != accounts.end() ? found->name : concat(id);
}

Result<Account> find_account(std::string_view wanted, std::string_view passwd,
                             std::string_view groups) {
  const size_t colon = wanted.find(':');
  CARREL_TRY(Account account, find_entry(wanted.substr(0, colon), passwd, "user"));
  if (colon != std::string_view::npos && colon + 1 < wanted.size()) {
    CARREL_TRY(const Account group, find_entry(wanted.substr(colon + 1), groups, "group"));
    account.group = group.id;
    return account;
  }
  CARREL_CHECK(find_entry(concat(account.group), "", "group"));
  // The list travels in a small message.
  constexpr size_t kMostGroups = 64;
  for (const std::string_view line : split(groups, '\n')) {
    const auto fields = fields_of_account(line);
    const uint64_t id = parse_unsigned(fields[2]).value_or(kIdCount);
    if (id < kIdCount && std::ranges::count(split(fields[3], ','), account.name) > 0 &&
        account.other_groups.size() < kMostGroups)
      account.other_groups.push_back(static_cast<uint32_t>(id));
  }
  return account;
}

std::optional<Owner> recorded_owner(const std::string& path, bool follows) {
  std::array<char, 32> buffer{};
  const ssize_t size = (follows ? ::getxattr : ::lgetxattr)(path.c_str(), kOwnerAttribute,
                                                            buffer.data(), buffer.size());
  if (size <= 0) return std::nullopt;
  const auto fields = fields_of_account({buffer.data(), static_cast<size_t>(size)});
  const auto uid = parse_unsigned(fields[0]);
  const auto gid = parse_unsigned(fields[1]);
  if (!uid || !gid) return std::nullopt;
  return Owner{static_cast<uint32_t>(*uid), static_cast<uint32_t>(*gid)};
}

int record_owner(const std::string& path, Owner owner, bool follows, bool even_root) {
  if (owner == Owner() && !even_root && !recorded_owner(path, follows)) return 0;
  const std::string text = concat(owner.uid, ":", owner.gid);
  const int result = (follows ? ::setxattr : ::lsetxattr)(path.c_str(), kOwnerAttribute,
                                                          text.data(), text.size(), 0);
  // The kernel allows such an attribute only on files and folders, and not on every file system.
  return result == 0 || errno == EPERM || errno == ENOTSUP ? 0 : errno;
}

}  // namespace carrel

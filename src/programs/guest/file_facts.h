#pragma once

#include <span>
#include <string>
#include <vector>
#include "lib/base/result.h"
#include "model/environment/accounts.h"
#include "protocol/file_records.h"

namespace carrel::guest {

// Collects files' metadata. Owner and group names are read from /etc once, at construction.
class FileDescriber {
 public:
  Result<wire::FileFacts> describe(const std::string& path) const;

 private:
  std::vector<Account> users_ = parse_accounts(read_account_file("/etc/passwd"));
  std::vector<Account> groups_ = parse_accounts(read_account_file("/etc/group"));
};

// Replaces all of the file's labels. Labels are extended attributes, so they stay with a file when
// it is moved or its sandbox is copied.
Result<> replace_labels(int file, std::span<const NamedText> labels, const std::string& path);

}  // namespace carrel::guest

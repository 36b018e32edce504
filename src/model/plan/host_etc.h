#pragma once

#include <map>
#include <string>

// Decides what the image `host` may have of the machine's /etc.
namespace carrel {

// Takes md5sum's output, and returns the digests by path.
std::map<std::string, std::string> parse_digests(std::string_view lines);

// The MD5 digest of each file under /etc as its package shipped it, by path. The texts are dpkg's
// status file and ucf's hash file.
std::map<std::string, std::string> shipped_digests(std::string_view dpkg_status,
                                                   std::string_view ucf_hashes);

// Keeps the entries for Debian's and Ubuntu's own archives. Any other address may hold a token.
std::string public_apt_sources(std::string_view text, bool is_deb822);

// The lines of /etc/passwd or /etc/group for the accounts that packages have made, with no
// password and no member.
std::string system_accounts(std::string_view text, bool are_groups);

}  // namespace carrel

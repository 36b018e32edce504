#pragma once

#include "model/plan/plan.h"
#include "protocol/notes.h"

namespace carrel::guest {

// Keeps the files in /run/carrel with which programs trust the daemon and find the user's settings.
// A write fails only if a workload has filled /run, and is tried again with the next rules.
class ClientFiles {
 public:
  ClientFiles(const GuestSetup& setup, Owner user) : setup_(setup), user_(user) {}

  void adopt(const wire::Rules& rules);
  // Call this when the sandbox starts.
  void remove_earlier_links() const;

 private:
  bool write_authority(const std::string& authority) const;
  bool write_settings(const std::map<std::string, std::string>& files,
                      std::span<const Zone> zones) const;

  const GuestSetup& setup_;
  Owner user_;
  GitSettings git_;
  std::string authority_;
  std::map<std::string, std::string> files_;
};

}  // namespace carrel::guest

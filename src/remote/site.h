#pragma once

#include <memory>
#include <set>
#include <string>
#include "providers/provider.h"
#include "remote/ssh.h"
#include "wire/host_calls.h"

namespace carrel::remote {

// A connection to the place where this install keeps its sandboxes on another machine. It carries
// them all.
class Site : public std::enable_shared_from_this<Site> {
 public:
  // `bundles` is the folder of our own.
  static Task<Result<std::shared_ptr<Site>>> connect(Loop* loop, ProviderSettings settings,
                                                     std::string install, std::string bundles,
                                                     Cancellation* cancellation);
  Site(Loop& loop, std::shared_ptr<Ssh> ssh, std::string bundles);

  const std::string& id() const { return id_; }
  bool alive() const { return !link_->ended(); }
  Task<Result<>> take_charge(std::vector<std::string> disks, size_t pool_size);

  std::shared_ptr<Channel> call(const wire::HostCall& request) {
    return link_->open(wire::encode(request));
  }
  Task<Result<std::string>> ask(wire::HostCall request);
  // Does nothing if the site has it.
  Task<Result<>> send_bundle(std::string folder);

  void check_pulse() { link_->check_pulse(); }
  void end(const std::string& cause) { link_->end(cause); }

 private:
  Loop& loop_;
  std::shared_ptr<Ssh> ssh_;
  std::string own_bundles_;
  std::shared_ptr<Link> link_;
  std::shared_ptr<Channel> in_touch_;
  std::string id_;
  std::set<std::string> bundles_;
  std::map<std::string, Mutex> sending_;
};

}  // namespace carrel::remote

#pragma once

#include <list>
#include <map>
#include <string>

#include "lib/async/loop.h"

namespace carrel {

// An amount that many callers share. Each belongs to a group, and perhaps to a member of that, and
// neither can take all of it.
class SharedQuota {
 public:
  struct Sizes {
    size_t in_all = 0;
    size_t for_group = 0;
    size_t for_member = 0;
  };
  struct Holder {
    std::string group;
    // Empty for none.
    std::string member;
    auto operator<=>(const Holder&) const = default;
  };

  // Gives its amount back when it is destroyed. The quota must outlive it.
  class Lease {
   public:
    Lease() = default;
    Lease(Lease&& other) noexcept { *this = std::move(other); }
    Lease& operator=(Lease&& other) noexcept;
    ~Lease() { shrink_to(0); }

    size_t amount() const { return amount_; }
    void shrink_to(size_t amount) noexcept;

   private:
    friend class SharedQuota;
    SharedQuota* quota_ = nullptr;
    Holder holder_;
    size_t amount_ = 0;
  };

  explicit SharedQuota(Loop& loop) : loop_(loop) {}
  void resize(Sizes sizes) { sizes_ = sizes; }
  size_t taken() const { return taken_; }

  std::optional<Lease> try_take(const Holder& holder, size_t amount);
  // Callers whose amounts fit are served in the order of asking. Unset at the deadline.
  Task<std::optional<Lease>> take(Holder holder, size_t amount, Clock::time_point deadline);
  // Ends every wait, now and later.
  void close();

 private:
  struct Waiter {
    const Holder* holder;
    size_t amount;
    Event served;
    std::optional<Lease> lease;
  };

  void give_back(const Holder& holder, size_t amount);

  Loop& loop_;
  Sizes sizes_;
  size_t taken_ = 0;
  // A group's total is under its name with no member.
  std::map<Holder, size_t> taken_by_;
  std::list<Waiter> waiters_;
  bool is_closed_ = false;
};

}  // namespace carrel

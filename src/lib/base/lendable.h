#pragma once

#include <memory>

namespace carrel {

// A cached value that knows whether anyone outside its cache is using it. Only the pointers that
// lend() gave count, so the cache may copy it freely.
template <class T>
class Lendable {
 public:
  Lendable() = default;
  explicit Lendable(std::shared_ptr<T> value) : value_(std::move(value)) {}

  std::shared_ptr<T> lend() const {
    std::shared_ptr<T> loan = loans_.lock();
    if (!loan) loans_ = loan = std::shared_ptr<T>(value_.get(), [kept = value_](T* /*lent*/) {});
    return loan;
  }
  bool is_lent() const { return !loans_.expired(); }

  explicit operator bool() const { return value_ != nullptr; }
  T& operator*() const { return *value_; }
  T* operator->() const { return value_.get(); }

 private:
  std::shared_ptr<T> value_;
  mutable std::weak_ptr<T> loans_;
};

}  // namespace carrel

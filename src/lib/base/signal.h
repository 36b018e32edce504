#pragma once

#include <functional>
#include <vector>

namespace carrel {

// An event with any number of subscribers, called in the order in which they subscribed. A
// subscriber must outlive the last emit().
template <class... Arguments>
class Signal {
 public:
  void subscribe(std::function<void(Arguments...)> subscriber) {
    subscribers_.push_back(std::move(subscriber));
  }
  void emit(Arguments... arguments) const {
    for (const auto& subscriber : subscribers_) subscriber(arguments...);
  }

 private:
  std::vector<std::function<void(Arguments...)>> subscribers_;
};

}  // namespace carrel

#pragma once

#include <map>

#include "lib/async/loop.h"

namespace carrel {

// A mutex for each key. It exists only while someone holds it or waits for it.
class KeyedMutex {
 public:
  using Mutexes = std::map<std::string, Mutex>;
  struct Unlock {
    Mutexes* all;
    Mutexes::iterator entry;
    void operator()(Mutex* mutex) const {
      Mutex::Unlock()(mutex);
      if (mutex->is_free()) all->erase(entry);
    }
  };
  using Lock = std::unique_ptr<Mutex, Unlock>;

  explicit KeyedMutex(Loop& loop) : loop_(loop) {}

  Task<Lock> lock(std::string key) {
    const auto entry = mutexes_.try_emplace(std::move(key), loop_).first;
    Mutex::Lock held = co_await entry->second.lock();
    co_return Lock(held.release(), Unlock{&mutexes_, entry});
  }
  bool is_free(const std::string& key) const { return !mutexes_.contains(key); }

 private:
  Loop& loop_;
  Mutexes mutexes_;
};

}  // namespace carrel

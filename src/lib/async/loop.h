#pragma once

// clang-format off
#include <utility>  // Boost 1.81's awaitable.hpp uses std::exchange without including this.
#include <boost/asio/awaitable.hpp>
// clang-format on

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "lib/base/fd.h"
#include "lib/base/system.h"

namespace boost::asio {
class io_context;
}

// The daemon's one event loop, and the few things that a coroutine can wait for. The rest of Asio
// stays in loop.cpp, because every file that includes it takes seconds longer to compile.
//
// g++ 12 destroys some temporaries of a co_await expression twice. Give an aggregate, or a lambda
// that captures by value, a name before passing it to a coroutine. It also runs both arms of a ?:
// that is awaited.
namespace carrel {

template <class T = void>
using Task = boost::asio::awaitable<T>;
using Action = std::move_only_function<void()>;

class Loop;

// Something that coroutines wait to be told about. Check the condition again after waking.
class Event {
 public:
  explicit Event(Loop& loop) : loop_(&loop) {}
  Task<> wait() { return wait_until(std::nullopt); }
  Task<> wait_until(std::optional<Clock::time_point> deadline);
  void notify();

 private:
  struct Waiter;
  Loop* loop_;
  std::vector<std::shared_ptr<Waiter>> waiters_;
};

class Loop {
 public:
  Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  // Runs until `main` and every spawned task have finished.
  void run(Task<> main);

  // The loop owns the task: it waits for it before run() returns, and logs an exception from it.
  // The task runs up to its first wait before this returns.
  void spawn(Task<> task);
  // Safe from any thread.
  void post(Action action);
  void after(Clock::duration delay, Action action);

  // Lets all else that is ready run first.
  Task<> yield();
  Task<> sleep_until(Clock::time_point time);
  Task<> sleep(Clock::duration time) { return sleep_until(Clock::now() + time); }

  // Calls `action` on each SIGTERM, SIGINT or SIGHUP, until forget_signals().
  void on_termination_signal(std::function<void()> action);
  void forget_signals();

  boost::asio::io_context& context();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Runs an action after a delay, unless it is destroyed first.
class Timer {
 public:
  Timer(Loop& loop, Clock::duration delay, Action action);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

class Mutex {
 public:
  struct Unlock {
    void operator()(Mutex* mutex) const;
  };
  using Lock = std::unique_ptr<Mutex, Unlock>;

  explicit Mutex(Loop& loop) : released_(loop) {}
  // Granted in the order of asking.
  Task<Lock> lock();
  // Nobody holds it, and nobody waits for it.
  bool is_free() const { return next_ticket_ == serving_; }

 private:
  uint64_t next_ticket_ = 0;
  uint64_t serving_ = 0;
  Event released_;
};

// A task that runs beside its caller, who must join it before anything that it uses has gone.
class SideTask {
 public:
  SideTask(Loop& loop, Task<> task);
  Task<> join() const;

 private:
  struct State;
  static Task<> run(std::shared_ptr<State> state, Task<> task);
  std::shared_ptr<State> state_;
};

// A descriptor that coroutines can wait on. Closing it wakes them.
class WatchedFd {
 public:
  WatchedFd(Loop& loop, Fd fd);
  WatchedFd(const WatchedFd&) = delete;
  WatchedFd& operator=(const WatchedFd&) = delete;
  ~WatchedFd();

  int get() const;
  Task<> readable();
  Task<> writable();
  void close();
  Fd release();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A thread for work that waits on the disk. It runs its jobs in order, and finishes them all before
// it is destroyed.
class Worker {
 public:
  explicit Worker(Loop& loop);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  void post(Action job);

  // `job` may capture by reference: the caller is suspended until it has run.
  template <class Job>
  Task<std::invoke_result_t<Job>> run(Job job) {
    std::optional<std::invoke_result_t<Job>> outcome;
    Action wrapped = [&] { outcome.emplace(job()); };
    co_await execute(std::move(wrapped));
    co_return std::move(outcome).value();
  }

 private:
  Task<> execute(Action job);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace carrel

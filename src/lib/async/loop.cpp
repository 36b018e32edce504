#include "lib/async/loop.h"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "lib/async/log.h"

namespace carrel {

namespace asio = boost::asio;
using boost::system::error_code;

namespace {

constexpr auto kWithoutThrowing = asio::as_tuple(asio::use_awaitable);

void log_exception(const std::exception_ptr& thrown) {
  if (!thrown) return;
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& exception) {
    log_error(std::string("a task failed: ") + exception.what());
  }
}

}  // namespace

struct Loop::State {
  asio::io_context context{1};
  std::optional<asio::signal_set> signals;
  bool signals_forgotten = false;
};

Loop::Loop() : state_(std::make_unique<State>()) {}
Loop::~Loop() = default;

asio::io_context& Loop::context() { return state_->context; }

void Loop::run(Task<> main) {
  spawn(std::move(main));
  state_->context.restart();
  state_->context.run();
}

void Loop::spawn(Task<> task) { asio::co_spawn(state_->context, std::move(task), log_exception); }

void Loop::post(Action action) { asio::post(state_->context, std::move(action)); }

void Loop::after(Clock::duration delay, Action action) {
  auto timer = std::make_shared<asio::steady_timer>(state_->context, delay);
  timer->async_wait([timer, action = std::move(action)](error_code) mutable { action(); });
}

Task<> Loop::yield() { co_await asio::post(state_->context, asio::use_awaitable); }

Task<> Loop::sleep_until(Clock::time_point time) {
  asio::steady_timer timer(state_->context, time);
  co_await timer.async_wait(kWithoutThrowing);
}

void Loop::on_termination_signal(std::function<void()> action) {
  if (!state_->signals) state_->signals.emplace(state_->context, SIGTERM, SIGINT, SIGHUP);
  state_->signals->async_wait([this, action = std::move(action)](error_code error, int) {
    if (error || state_->signals_forgotten) return;
    on_termination_signal(action);
    action();
  });
}

// The signal handlers stay installed, so that a second signal cannot cut the clean-up short.
void Loop::forget_signals() {
  state_->signals_forgotten = true;
  if (state_->signals) state_->signals->cancel();
}

struct Timer::State {
  asio::steady_timer timer;
  Action action;
};

Timer::Timer(Loop& loop, Clock::duration delay, Action action)
    : state_(
          std::make_shared<State>(asio::steady_timer(loop.context(), delay), std::move(action))) {
  state_->timer.async_wait([weak = std::weak_ptr(state_)](error_code) {
    if (const auto state = weak.lock()) state->action();
  });
}

Timer::~Timer() = default;

struct Event::Waiter {
  Action resume;
  void wake(Loop& loop) {
    if (resume) loop.post(std::exchange(resume, nullptr));
  }
};

Task<> Event::wait_until(std::optional<Clock::time_point> deadline) {
  const auto waiter = std::make_shared<Waiter>();
  std::optional<asio::steady_timer> timer;
  if (deadline) {
    std::erase_if(waiters_, [](const auto& earlier) { return !earlier->resume; });
    timer.emplace(loop_->context(), *deadline).async_wait([waiter, loop = loop_](error_code) {
      waiter->wake(*loop);
    });
  }
  waiters_.push_back(waiter);
  const auto suspend = [&waiter](auto handler) { waiter->resume = std::move(handler); };
  co_await asio::async_initiate<decltype(asio::use_awaitable), void()>(suspend,
                                                                       asio::use_awaitable);
}

void Event::notify() {
  for (const auto& waiter : waiters_) waiter->wake(*loop_);
  waiters_.clear();
}

Task<Mutex::Lock> Mutex::lock() {
  const uint64_t ticket = next_ticket_++;
  while (serving_ != ticket) co_await released_.wait();
  co_return Lock(this);
}

void Mutex::Unlock::operator()(Mutex* mutex) const {
  ++mutex->serving_;
  mutex->released_.notify();
}

struct SideTask::State {
  Event changed;
  bool finished = false;
};

SideTask::SideTask(Loop& loop, Task<> task) : state_(std::make_shared<State>(Event(loop))) {
  loop.spawn(run(state_, std::move(task)));
}

Task<> SideTask::run(std::shared_ptr<State> state, Task<> task) {
  try {
    co_await std::move(task);
  } catch (...) {
    log_exception(std::current_exception());
  }
  state->finished = true;
  state->changed.notify();
}

Task<> SideTask::join() const {
  while (!state_->finished) co_await state_->changed.wait();
}

struct WatchedFd::State {
  asio::posix::stream_descriptor descriptor;
};

WatchedFd::WatchedFd(Loop& loop, Fd fd)
    : state_(
          std::make_unique<State>(asio::posix::stream_descriptor(loop.context(), fd.release()))) {}
WatchedFd::~WatchedFd() = default;

int WatchedFd::get() const { return state_->descriptor.native_handle(); }

Task<> WatchedFd::readable() {
  co_await state_->descriptor.async_wait(asio::posix::descriptor_base::wait_read, kWithoutThrowing);
}

Task<> WatchedFd::writable() {
  co_await state_->descriptor.async_wait(asio::posix::descriptor_base::wait_write,
                                         kWithoutThrowing);
}

void WatchedFd::close() { release(); }

Fd WatchedFd::release() {
  return Fd(state_->descriptor.is_open() ? state_->descriptor.release() : -1);
}

struct Worker::State {
  explicit State(Loop& owner) : loop(owner) {}
  Loop& loop;
  std::optional<asio::thread_pool> thread;

  bool has_thread() {
    try {
      if (!thread) thread.emplace(1);
    } catch (const std::exception&) {
      return false;
    }
    return true;
  }
};

Worker::Worker(Loop& loop) : state_(std::make_unique<State>(loop)) { state_->has_thread(); }
Worker::~Worker() {
  if (state_->thread) state_->thread->join();
}

// At the limit of threads, to hold up the loop is better than to leave a caller waiting for ever.
void Worker::post(Action job) {
  if (!state_->has_thread()) return job();
  asio::post(*state_->thread, std::move(job));
}

Task<> Worker::execute(Action job) {
  const auto suspend = [&](auto handler) {
    post([&job, &loop = state_->loop, handler = std::move(handler)]() mutable {
      job();
      loop.post(std::move(handler));
    });
  };
  co_await asio::async_initiate<decltype(asio::use_awaitable), void()>(suspend,
                                                                       asio::use_awaitable);
}

}  // namespace carrel

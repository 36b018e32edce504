#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "lib/base/system.h"

// A run that fails throws, so no figure ever comes from one.
namespace carrel::bench {

template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

struct Program {
  std::vector<std::string> argv;
  std::vector<std::string> variables;
};

// A descriptor of -1 stands for /dev/null.
pid_t start(const Program& program, int input = -1, int output = -1);
void finish(pid_t pid);
void run(const Program& program);
std::string output_of(const Program& program);

double milliseconds_of(const std::function<void()>& work);
// Zero for a rank above 50 among fewer than 100 values.
double percentile(std::vector<double> values, size_t rank);

struct Timings {
  double ours_ms = 0;
  double peer_ms = 0;
  // Zero where there are too few runs to tell.
  double our_p99_ms = 0;
  double peer_p99_ms = 0;
};

// Takes turns between the two, so that both meet the same machine. `prepare` runs, untimed, before
// each.
Timings compare(const std::function<void()>& ours, const std::function<void()>& peer, int rounds,
                std::chrono::milliseconds gap, const std::function<void()>& prepare = {});

// For a client that does its own timing, and prints the four figures.
Timings timings_printed_by(const Program& client);

// A field of a file such as /proc/PID/status.
uint64_t kibibytes(pid_t pid, std::string_view file, std::string_view key);
uint64_t kibibytes(const std::string& file, std::string_view key);
std::vector<pid_t> with_descendants(pid_t pid);

}  // namespace carrel::bench

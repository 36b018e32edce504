#include "measure.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <sstream>
#include <thread>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::bench {

double percentile(std::vector<double> values, size_t rank) {
  if (rank > 50 && values.size() < 100) return 0;
  std::ranges::sort(values);
  return values[(values.size() - 1) * rank / 100];
}

double milliseconds_of(const std::function<void()>& work) {
  const auto started = Clock::now();
  work();
  return std::chrono::duration<double, std::milli>(Clock::now() - started).count();
}

pid_t start(const Program& program, int input, int output) {
  static const Fd nothing = must(open_path("/dev/null", O_RDWR));
  // Not spawn_program(): its extra work would be added to both sides and flatter every ratio.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input < 0 ? nothing.get() : input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output < 0 ? nothing.get() : output, STDOUT_FILENO);
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, program.argv[0].c_str(), &actions, nullptr, c_strings(program.argv).data(),
                  c_strings(program.variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::runtime_error(fail_errno("start", program.argv[0], error).error().message);
  return pid;
}

void finish(pid_t pid) {
  int status = 0;
  if (::waitpid(pid, &status, 0) != pid || status != 0)
    throw std::runtime_error("a measured program failed");
}

void run(const Program& program) { finish(start(program)); }

std::string output_of(const Program& program) {
  Pipe pipe = must(make_pipe());
  const pid_t pid = start(program, -1, pipe.write.get());
  pipe.write.reset();
  std::string output = must(read_to_end(pipe.read.get(), 64 << 20U));
  finish(pid);
  return output;
}

Timings compare(const std::function<void()>& ours, const std::function<void()>& peer, int rounds,
                std::chrono::milliseconds gap, const std::function<void()>& prepare) {
  const auto timed = [&](const std::function<void()>& work) {
    if (prepare) prepare();
    std::this_thread::sleep_for(gap);
    return milliseconds_of(work);
  };
  std::vector<double> our_times;
  std::vector<double> peer_times;
  const int warm_up = std::max(1, rounds / 20);
  for (int round = -warm_up; round < rounds; ++round) {
    const double our_time = timed(ours);
    const double peer_time = timed(peer);
    if (round < 0) continue;
    our_times.push_back(our_time);
    peer_times.push_back(peer_time);
  }
  return {percentile(our_times, 50), percentile(peer_times, 50), percentile(our_times, 99),
          percentile(peer_times, 99)};
}

Timings timings_printed_by(const Program& client) {
  std::istringstream said(output_of(client));
  Timings timings;
  if (said >> timings.ours_ms >> timings.peer_ms >> timings.our_p99_ms >> timings.peer_p99_ms)
    return timings;
  throw std::runtime_error("the client printed no figures");
}

uint64_t kibibytes(pid_t pid, std::string_view file, std::string_view key) {
  return kibibytes(concat("/proc/", pid, "/", file), key);
}

uint64_t kibibytes(const std::string& file, std::string_view key) {
  std::string text = must(read_file(file));
  for (size_t at = text.find(" kB"); at != std::string::npos; at = text.find(" kB", at))
    text.erase(at, 3);
  const auto value = keyed_number(text, key);
  if (!value) throw std::runtime_error(concat("no ", key, " in ", file));
  return *value;
}

std::vector<pid_t> with_descendants(pid_t pid) {
  std::vector<pid_t> all{pid};
  for (size_t next = 0; next < all.size(); ++next) {
    const std::string children =
        must(read_file(concat("/proc/", all[next], "/task/", all[next], "/children")));
    for (const std::string_view child : split(children, ' '))
      all.push_back(std::stoi(std::string(child)));
  }
  return all;
}

}  // namespace carrel::bench

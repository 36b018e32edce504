#include <pty.h>
#include <sys/wait.h>

#include <csignal>

#include <fcntl.h>
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "rows.h"

namespace carrel::bench {
namespace {

using namespace std::chrono_literals;

// A program on a terminal, in which `cat` runs.
class EchoingTerminal {
 public:
  explicit EchoingTerminal(const Program& program) {
    const winsize size{.ws_row = 40, .ws_col = 120};
    int master = -1;
    pid_ = ::forkpty(&master, nullptr, nullptr, &size);
    if (pid_ < 0) throw std::runtime_error("could not open a terminal");
    if (pid_ == 0) {
      ::execve(program.argv[0].c_str(), c_strings(program.argv).data(),
               c_strings(program.variables).data());
      ::_exit(1);
    }
    master_ = Fd(master);
    wait_for("$ ");
    write_fully(master_.get(), "stty raw -echo; echo REA''DY; cat\r");
    wait_for("READY");
  }
  EchoingTerminal(const EchoingTerminal&) = delete;
  EchoingTerminal& operator=(const EchoingTerminal&) = delete;
  ~EchoingTerminal() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  void echo() {
    write_fully(master_.get(), "z");
    wait_for("z");
  }

 private:
  void wait_for(std::string_view text) {
    std::array<char, 4096> buffer{};
    for (std::string seen; !seen.contains(text);) {
      const ssize_t count = ::read(master_.get(), buffer.data(), buffer.size());
      if (count <= 0) throw std::runtime_error("a terminal closed after: " + seen);
      seen.append(buffer.data(), static_cast<size_t>(count));
    }
  }

  pid_t pid_ = 0;
  Fd master_;
};

}  // namespace

void project(const std::string& program) {
  const Install install(program, {});
  const std::string home = install.home() + "-user";
  run(on_host({"/bin/sh", "-ec", R"sh(mkdir "$0"; cd "$0"
    mkdir -p .nvm/versions/node/v22/bin .pyenv/shims .cargo/bin .rustup/toolchains app; cd app
    git init -q; for i in $(seq 50); do mkdir d$i; seq 20 | split -l 1 - d$i/; done; echo A=1 >.env
    git add d*; git -c user.name=Bench -c user.email=bench@example.test commit -qm all)sh",
               home}));
  Program first = install.carrel({"exec", "--project", home + "/app", "--", "true"});
  first.variables.push_back("HOME=" + home);
  first.variables.push_back(concat("PATH=", home, "/.nvm/versions/node/v22/bin:", home,
                                   "/.pyenv/shims:", home, "/.cargo/bin:/usr/bin:/bin"));
  // Each first start prints its summary.
  const Fd errors(::dup(STDERR_FILENO));
  const AtExit restore([&] { ::dup2(errors.get(), STDERR_FILENO); });
  ::dup2(must(open_path("/dev/null", O_WRONLY)).get(), STDERR_FILENO);
  bool is_made = false;
  const auto make = [&] {
    run(first);
    is_made = true;
  };
  const auto remove = [&] {
    if (std::exchange(is_made, false)) run(install.carrel({"rm", home + "/app"}));
  };
  const Timings firsts = compare(make, running(bubblewrap()), 100, 20ms, remove);
  report("first exec --project", "bubblewrap", firsts, 2);
  must(remove_tree(home));
}

void attach(const std::string& program) {
  const Install install(program, {"TERM=xterm"});
  Program tmux = on_host({"/usr/bin/tmux", "-S", install.home() + "/tmux", "-f", "/dev/null",
                          "new-session", "PS1='$ ' sh", ";", "set", "destroy-unattached", "on"});
  tmux.variables.emplace_back("TERM=xterm");
  EchoingTerminal ours(install.carrel({"shell", "-c", "c"}));
  EchoingTerminal peer(tmux);
  report("a key's echo", "tmux", compare([&] { ours.echo(); }, [&] { peer.echo(); }, 1000, 5ms),
         1.5);
}

}  // namespace carrel::bench

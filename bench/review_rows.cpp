#include "lib/base/files.h"
#include "lib/base/text.h"
#include "rows.h"

namespace carrel::bench {
namespace {

using namespace std::chrono_literals;

// A repository of 20,000 files and 300 MiB, with a small C program in it.
class LargeRepository {
 public:
  explicit LargeRepository(const Install& install) : path_(install.home() + "-large") {
    run(on_host({"/usr/bin/git", "init", "-q", path_}));
    run(host(
        R"sh(for i in $(seq 200); do mkdir d$i; seq -f "$i %012g of some text" 52000 | split -l 520 - d$i/; done
      for i in $(seq 20); do
        { printf '#include <%s.h>\n' math pthread stdio stdlib string
          for j in $(seq 20); do echo "int f${i}_$j(char* s) { return printf(\"%f\", sin(atof(s) + strlen(s))); }"; done
        } >$i.c; done; echo 'int main(void) { return 0; }' >main.c; printf '*.o\na.out\n' >.gitignore
      git -c core.compression=1 -c core.bigFileThreshold=1 add -A
      git -c user.name=Bench -c user.email=bench@example.test -c gc.auto=0 commit -qm all
      sleep 1; git status >/dev/null; sync)sh"));
  }
  LargeRepository(const LargeRepository&) = delete;
  LargeRepository& operator=(const LargeRepository&) = delete;
  ~LargeRepository() {
    std::ignore = remove_tree(path_);
    std::ignore = remove_tree(path_ + "-copies");
  }

  const std::string& path() const { return path_; }
  std::string flag(std::string_view target_and_mode) const {
    return concat("--mount=", path_, ":", target_and_mode);
  }
  Program host(const std::string& text) const {
    return on_host({"/bin/sh", "-ec", concat("cd ", shell_word(path_), "; ", text)});
  }
  // Copies into a new folder each time, since ext4 is slow to use a freed inode again.
  Program copy() const {
    return host(concat("mkdir -p ", shell_word(path_), "-copies; cp -a . $(mktemp -dp ",
                       shell_word(path_), "-copies)"));
  }

 private:
  std::string path_;
};

constexpr const char* kChangeTen = "for i in $(seq 10); do echo more >>d$i/aa; done";

}  // namespace

void review(const std::string& program) {
  const Install install(program, {});
  const LargeRepository repository(install);
  const std::string flag = repository.flag("/workspace:review");
  report("fresh, with a review mount", "bubblewrap",
         compare(running(install.carrel({"exec", flag, "--", "true"})), running(bubblewrap()), 200,
                 20ms),
         1);
  const auto inside = [&](const std::string& text) {
    return running(install.carrel({"exec", "-c", "c", flag, "--", "sh", "-ec", text}));
  };
  const auto both = [&](const std::string& text, int rounds) {
    return compare(inside(text), running(repository.host(text)), rounds, 20ms);
  };
  report("git status in it", "on host", both("git status", 21), 1.15);
  report("compiling 21 files in it", "on host",
         both("gcc -O2 -c *.c; gcc *.o -lm; rm *.o a.out", 9), 1.15);

  inside(kChangeTen)();
  run(install.carrel({"sleep", "c"}));
  const Program diff = install.carrel({"diff", "c"});
  // The host gets other changes of the same size, so that both have ten files to show.
  run(repository.host("for i in $(seq 11 20); do echo more >>d$i/aa; done"));
  report("diff of 10 changed files", "git diff",
         compare(running(diff), running(repository.host("git diff")), 21, 20ms), 1);
}

void trees(const std::string& program) {
  const Install install(program, {});
  const LargeRepository repository(install);
  run(repository.host(R"(echo secret >.env; mkdir small
    for i in $(seq 200); do mkdir small/$i; seq 10000 | split -l 100 - small/$i/; done
    tar -cf small.tar small)"));
  const auto in_mount = [&](const std::string& mode, const std::string& hidden) {
    const std::string name = mode + (hidden.empty() ? "" : "-hiding");
    install.store_environment(
        name, concat("mounts = [{ source = '", repository.path(),
                     "', target = '/workspace', mode = '", mode, "', hide = [", hidden, "] }]"));
    return [&install, name](const std::string& text) {
      return running(install.carrel({"exec", "-c", name, "-e", name, "--", "sh", "-ec", text}));
    };
  };
  const std::string reading = "test $(grep -rl ' of some text' d* | wc -l) = 20000";
  // Into a new folder each time: ext4 is slow to use an inode again that it has just freed.
  const std::string unpacking = "tar --no-same-owner -C $(mktemp -dp .) -xf small.tar";
  for (const std::string mode : {"review", "rw"}) {
    const auto inside = in_mount(mode, "'.env'");
    inside("! cat .env 2>/dev/null")();
    report(concat("reading 20,000 files, ", mode).c_str(), "on host",
           compare(inside(reading), running(repository.host(reading)), 21, 20ms), 1.1);
  }
  for (const std::string mode : {"review", "rw"}) {
    report(concat("unpacking 20,000 files, ", mode).c_str(), "on host",
           compare(in_mount(mode, "")(unpacking), running(repository.host(unpacking)), 7, 20ms,
                   running(on_host({"/bin/sync"}))),
           1.25);
  }
}

void copies(const std::string& program) {
  const Install install(program, {});
  const LargeRepository repository(install);
  const auto sync = running(on_host({"/bin/sync"}));
  int count = 0;
  const auto fork_of = [&](const char* id) {
    return [&, id] { run(install.carrel({"fork", id, concat("fork-", ++count)})); };
  };
  run(install.carrel({"exec", "-c", "review", repository.flag("/workspace:review"), "--", "sh",
                      "-ec", kChangeTen}));
  run(install.carrel({"sleep", "review"}));
  report("fork, with it in a review mount", "cp -a",
         compare(fork_of("review"), running(repository.copy()), 3, 20ms, sync), 0.05);

  run(install.carrel(
      {"exec", "-c", "own", repository.flag("/mnt"), "--", "cp", "-a", "/mnt/.", "."}));
  run(install.carrel({"snapshot", "create", "own"}));
  const auto change = [&] {
    run(install.carrel({"exec", "-c", "own", "--", "sh", "-ec", kChangeTen}));
    sync();
  };
  report("second snapshot, of its own files", "cp -a",
         compare(running(install.carrel({"snapshot", "create", "own"})), running(repository.copy()),
                 3, 20ms, change),
         0.2);
  run(install.carrel({"sleep", "own"}));
  report("fork, with it in its own files", "cp -a",
         compare(fork_of("own"), running(repository.copy()), 3, 20ms, sync), 0.05);
}

}  // namespace carrel::bench

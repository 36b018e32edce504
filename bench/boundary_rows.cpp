#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <thread>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "rows.h"

namespace carrel::bench {
namespace {

using namespace std::chrono_literals;

// Answers one connection at a time on loopback: "/large" with 1 GiB, and all else with two bytes.
class Website {
 public:
  Website() : listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* any = reinterpret_cast<sockaddr*>(&address);
    if (!listener_ || ::bind(listener_.get(), any, size) != 0 ||
        ::listen(listener_.get(), 64) != 0 || ::getsockname(listener_.get(), any, &size) != 0)
      throw std::runtime_error("cannot listen");
    port_ = ntohs(address.sin_port);
    std::signal(SIGPIPE, SIG_IGN);
    thread_ = std::jthread([this] {
      while (const Fd connection{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)})
        answer(connection);
    });
  }
  Website(const Website&) = delete;
  Website& operator=(const Website&) = delete;
  ~Website() { ::shutdown(listener_.get(), SHUT_RDWR); }

  uint16_t port() const { return port_; }

 private:
  static void answer(const Fd& connection) {
    std::array<char, 4096> request{};
    const bool large = ::read(connection.get(), request.data(), request.size()) > 0 &&
                       std::string_view(request.data(), 10) == "GET /large";
    static const std::string mebibyte(size_t{1} << 20U, 'x');
    write_fully(connection.get(),
                concat("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: ",
                       large ? mebibyte.size() << 10U : 2, "\r\n\r\n", large ? "" : "ok"));
    for (int i = 0; large && i < 1024; ++i) write_fully(connection.get(), mebibyte);
  }

  Fd listener_;
  uint16_t port_ = 0;
  std::jthread thread_;
};

// A folder to mount, with a repository in it. It cannot be within the state folder.
class Project {
 public:
  explicit Project(const Install& install) : path_(install.home() + "-project") {
    run(on_host({"/usr/bin/git", "init", "-q", path_}));
  }
  Project(const Project&) = delete;
  Project& operator=(const Project&) = delete;
  ~Project() { std::ignore = remove_tree(path_); }

  std::string flag() const { return concat("--mount=", path_, ":/workspace:rw"); }
  Program host(const std::string& text) const {
    return on_host({"/bin/sh", "-ec", concat("cd ", shell_word(path_), "; ", text)});
  }

 private:
  std::string path_;
};

}  // namespace

void bounded(const std::string& program) {
  const Install install(program, {});
  const Project project(install);
  report(
      "fresh, with a mount and a host", "bubblewrap",
      compare(running(install.carrel({"exec", project.flag(), "--allow=app.test", "--", "true"})),
              running(bubblewrap()), 200, 20ms),
      0.8);
}

void egress(const std::string& program) {
  const Install install(program, {});
  const Website site;
  const std::string file = install.home() + "/egress.toml";
  must(replace_file(
      file,
      concat("[network]\nallow = ['app.test:", site.port(), "']\nhosts.'app.test' = '127.0.0.1'\n"),
      0600));
  run(install.carrel({"exec", "-c", "c", "-e", file, "--", "true"}));
  const auto both = [&](const std::string& before_host, const std::string& after_port) {
    const auto text = [&](std::string_view host) {
      return concat(before_host, host, ":", site.port(), after_port, " >/dev/null");
    };
    return compare(
        running(install.carrel({"exec", "-c", "c", "--", "sh", "-ec", text("app.test")})),
        running(on_host({"/bin/sh", "-ec", text("127.0.0.1")})), 9, 20ms);
  };
  report("1 GiB download", "direct", both("curl -fsS ", "/large"), 2);
  report("50 short requests, a curl each", "direct",
         both("for i in $(seq 50); do curl -fsS ", "; done"), 2);
  report("500 short requests, one curl", "direct", both("curl -fsS ", "/[1-500]"), 2);
}

void mounted(const std::string& program) {
  const Install install(program, {});
  const Project project(install);
  run(project.host(R"(for i in $(seq 20); do
    { printf '#include <%s.h>\n' math pthread stdio stdlib string
      for j in $(seq 20); do echo "int f${i}_$j(char* s) { return printf(\"%f\", sin(atof(s) + strlen(s))); }"; done
    } >$i.c; done; echo 'int main(void) { return 0; }' >main.c
    mkdir files; for i in $(seq 200); do mkdir files/$i; seq 10000 | split -l 100 - files/$i/; done; tar -cf files.tar files)"));
  run(install.carrel({"exec", "-c", "c", project.flag(), "--", "true"}));
  const auto both = [&](const std::string& text, const std::string& clear) {
    return compare(running(install.carrel({"exec", "-c", "c", "--", "sh", "-ec", text})),
                   running(project.host(text)), 9, 20ms, running(project.host(clear)));
  };
  report("compiling 21 files in a mount", "on host",
         both("gcc -O2 -c *.c; gcc *.o -lm", "rm -f *.o a.out"), 1.05);
  // Into a new folder each time: ext4 is slow to use an inode again that it has just freed.
  report("unpacking 20,000 files there", "on host",
         both("tar --no-same-owner -C $(mktemp -dp .) -xf files.tar", "sync"), 1.5);
}

}  // namespace carrel::bench

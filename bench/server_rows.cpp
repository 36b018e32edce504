#include <netinet/in.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "rows.h"

namespace carrel::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kConversation = "/v1/conversations/c";

// `carrel serve` on loopback, with a token and a running conversation.
class Server {
 public:
  explicit Server(const Install& install) {
    Pipe out = must(make_pipe());
    Program quiet = install.carrel({"serve", "--listen", "127.0.0.1:0"});
    quiet.argv.insert(quiet.argv.begin(),
                      {"/bin/sh", "-c", R"(exec "$@" 2>>"$CARREL_HOME/serve.log")", "sh"});
    pid_ = start(quiet, -1, out.write.get());
    out.write.reset();
    std::array<char, 128> line{};
    const std::string_view said =
        trim({line.data(), must(read_some(out.read.get(), line.data(), line.size()))});
    port_ = static_cast<uint16_t>(parse_unsigned(said.substr(said.rfind(':') + 1)).value());
    authorization_ =
        concat("Authorization: Bearer ", trim(output_of(install.carrel({"token", "create"}))));
    run(install.carrel({"exec", "-c", "c", "--", "true"}));
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() {
    ::kill(pid_, SIGTERM);
    ::waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }

  Program curl(std::string_view route, const std::vector<std::string>& options) const {
    Program program = on_host({"/usr/bin/curl", "-fsS", "-H", authorization_,
                               concat("http://127.0.0.1:", port_, kConversation, route)});
    program.argv.insert(program.argv.end(), options.begin(), options.end());
    return program;
  }

  // On a connection that is kept, as a backend's would be.
  void run_true() {
    if (!connection_) {
      connection_.reset(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
      const sockaddr_in address{AF_INET, htons(port_), {htonl(INADDR_LOOPBACK)}};
      if (!connection_ || ::connect(connection_.get(), reinterpret_cast<const sockaddr*>(&address),
                                    sizeof address) != 0) {
        throw std::runtime_error("cannot reach the server");
      }
    }
    constexpr std::string_view kBody = R"({"argv":["true"]})";
    write_fully(connection_.get(),
                concat("POST ", kConversation, "/exec HTTP/1.1\r\nHost: carrel\r\n", authorization_,
                       "\r\nContent-Length: ", kBody.size(), "\r\n\r\n", kBody));
    std::string response;
    std::array<char, 4096> buffer;
    while (!response.ends_with("}\n")) {
      const size_t count = must(read_some(connection_.get(), buffer.data(), buffer.size()));
      if (count == 0) throw std::runtime_error("the server ended");
      response.append(buffer.data(), count);
    }
    if (!response.contains(R"("exit_code":0)"))
      throw std::runtime_error("the call failed: " + response);
  }

 private:
  pid_t pid_ = 0;
  uint16_t port_ = 0;
  std::string authorization_;
  Fd connection_;
};

Program script(const Install& install, const std::string& text) {
  Program program = install.carrel({});
  program.variables.push_back("PATH=/usr/bin:/bin:" + parent_of(program.argv.front()));
  program.argv = {"/bin/sh", "-ec", "cd \"$CARREL_HOME\"; " + text};
  return program;
}

}  // namespace

void http(const std::string& program) {
  const Install install(program, {});
  Server server(install);
  report("command over HTTP", "true",
         compare([&] { server.run_true(); }, running(on_host({"/usr/bin/true"})), 1000, 0ms), 2);
}

void wake(const std::string& program) {
  for (const bool large : {false, true}) {
    const Install install(program, {});
    run(install.carrel(
        {"exec", "-c", "c", "--", "sh", "-ec",
         large ? "head -c 1G /dev/zero >big; seq 20000 | xargs touch" : "touch file"}));
    report(large ? "waking with 1 GiB and 20,000 files" : "waking with one file", "bubblewrap",
           compare(running(install.carrel({"exec", "-c", "c", "--json", "--", "true"})),
                   running(bubblewrap()), 100, 20ms, running(install.carrel({"sleep", "c"}))),
           1.5);
  }
}

void image(const std::string& program) {
  const Install install(program, {});
  const std::string& home = install.home();
  // Many small files, some large ones, and the host's own `true`, so that both sides run the same.
  run(script(install,
             "tar -C / -chf root.tar --hard-dereference usr/bin/true $(ldd /usr/bin/true | grep -o "
             "' */[^ ]*' | cut -d/ -f2-); "
             "tar -C / -rf root.tar usr/include usr/lib/gcc; echo 'image = \"base\"' >base.toml"));
  const Program import = install.carrel({"image", "import", "-q", home + "/root.tar", "base"});
  run(import);
  run(script(install, "carrel env apply base.toml --name base; sync"));
  report("fresh sandbox on an image", "on host",
         compare(running(install.carrel({"exec", "-e", "base", "--", "true"})),
                 running(install.carrel({"exec", "--", "true"})), 200, 20ms),
         1.2);
  const Program clear = script(
      install, "carrel image rm base 2>/dev/null || :; carrel gc; rm -rf tree; mkdir tree; sync");
  report("importing an image", "tar -x",
         compare(running(import),
                 running(on_host({"/bin/tar", "-C", home + "/tree", "-xf", home + "/root.tar"})), 7,
                 200ms, running(clear)),
         1.5);
  std::printf(
      "  the tar: %s",
      output_of(script(install,
                       "echo $(du -m root.tar | cut -f1) MiB, $(tar -tf root.tar | wc -l) entries"))
          .c_str());
}

void files(const std::string& program) {
  const Install install(program, {});
  const Server server(install);
  const std::string source = install.home() + "/source";
  const std::string copy = install.home() + "/copy";
  run(script(install, "head -c 1G /dev/urandom >source; carrel cp source c:/workspace/"));
  const Program clear = script(install, "rm -f copy; carrel exec -c c -- rm -f copy; sync");
  const uint64_t before = kibibytes(server.pid(), "status", "VmHWM:");
  for (const auto& [work, ours] : std::vector<std::pair<const char*, Program>>{
           {"1 GiB file in, with curl", server.curl("/files?path=copy", {"-T", source})},
           {"1 GiB file out, with curl", server.curl("/files?path=source", {"-o", copy})},
           {"1 GiB file in, with carrel cp", install.carrel({"cp", source, "c:/workspace/copy"})},
           {"1 GiB file out, with carrel cp",
            install.carrel({"cp", "c:/workspace/source", copy})}}) {
    report(work, "cp",
           compare(running(ours), running(on_host({"/bin/cp", source, copy})), 5, 20ms,
                   running(clear)),
           2);
  }
  std::printf("  the daemon's peak memory grew by %lu KiB\n",
              std::max(before, kibibytes(server.pid(), "status", "VmHWM:")) - before);
}

}  // namespace carrel::bench

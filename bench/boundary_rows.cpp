#include <netinet/in.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <atomic>
#include <csignal>
#include <random>
#include <thread>

#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "rows.h"

namespace carrel::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kInjectedKey = "sk-9fK2mQ7xT4bW1zL8pR5vN3cY6hJ0dG2s";

// Like an archive. One repeated byte would flatter the search for an echoed secret.
std::string random_mebibyte() {
  std::string bytes(size_t{1} << 20U, '\0');
  std::mt19937 random(std::random_device{}());
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

// Answers one connection at a time on loopback: "/large" with 1 GiB, and all else with two bytes.
// It speaks TLS if it is given a file that holds a key and its certificate.
class Website {
 public:
  explicit Website(const std::string& identity = "")
      : listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    if (!identity.empty()) {
      tls_.reset(SSL_CTX_new(TLS_server_method()));
      if (SSL_CTX_use_certificate_chain_file(tls_.get(), identity.c_str()) != 1 ||
          SSL_CTX_use_PrivateKey_file(tls_.get(), identity.c_str(), SSL_FILETYPE_PEM) != 1)
        throw std::runtime_error("cannot read " + identity);
    }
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
  int requests_with_key() const { return requests_with_key_; }

 private:
  void answer(const Fd& connection) {
    const std::unique_ptr<SSL, void (*)(SSL*)> tls(tls_ ? SSL_new(tls_.get()) : nullptr, SSL_free);
    if (tls && (SSL_set_fd(tls.get(), connection.get()) != 1 || SSL_accept(tls.get()) != 1)) return;
    const auto send = [&](std::string_view bytes) {
      if (tls) SSL_write(tls.get(), bytes.data(), static_cast<int>(bytes.size()));
      if (!tls) write_fully(connection.get(), bytes);
    };
    std::array<char, 4096> buffer{};
    const ssize_t size = tls ? SSL_read(tls.get(), buffer.data(), buffer.size())
                             : ::read(connection.get(), buffer.data(), buffer.size());
    const std::string_view request(buffer.data(), std::max<ssize_t>(size, 0));
    if (request.contains(kInjectedKey)) ++requests_with_key_;
    const bool large = request.starts_with("GET /large");
    static const std::string mebibyte = random_mebibyte();
    send(concat("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: ",
                large ? mebibyte.size() << 10U : 2, "\r\n\r\n", large ? "" : "ok"));
    for (int i = 0; large && i < 1024; ++i) send(mebibyte);
    if (tls) SSL_shutdown(tls.get());
  }

  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> tls_{nullptr, SSL_CTX_free};
  std::atomic<int> requests_with_key_ = 0;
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
  Website site;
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
         both("for i in $(seq 50); do curl -fsS ", "; done"), 1.8);
  report("500 short requests, one curl", "direct", both("curl -fsS ", "/[1-500]"), 1.8);
}

void tls(const std::string& program) {
  const std::string folder = "/var/tmp/carrel-bench-" + random_id();
  must(make_directories(folder, 0700));
  const AtExit remove([&] { std::ignore = remove_tree(folder); });
  run(on_host({"/bin/sh", "-ec", R"sh(cd "$0"; mkdir public
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=bench \
      -addext subjectAltName=DNS:app.test,IP:127.0.0.1 -keyout key.pem -out public/cert.pem 2>/dev/null
    cat public/cert.pem >>key.pem)sh",
               folder}));
  const std::string certificate = folder + "/public/cert.pem";
  const Install install(program, {"SSL_CERT_FILE=" + certificate});
  Website site(folder + "/key.pem");
  Program store = install.carrel({});
  store.argv = {"/bin/sh", "-ec", R"(printf %s "$1" | "$0" secret set key)", program,
                std::string(kInjectedKey)};
  run(store);
  const auto download = [&](std::string_view host, const std::string& trusted) {
    return concat("curl -fsS --cacert ", trusted, " https://", host, ":", site.port(),
                  "/large >/dev/null");
  };
  const auto both = [&](const std::string& name, const std::string& rules,
                        const std::string& trusted) {
    install.store_environment(
        name, concat("mounts = [{ source = '", folder,
                     "/public', target = '/public' }]\n[network]\nallow = ['app.test:", site.port(),
                     "']\nhosts.'app.test' = '127.0.0.1'\n", rules));
    run(install.carrel({"exec", "-c", name, "-e", name, "--", "true"}));
    return compare(
        running(
            install.carrel({"exec", "-c", name, "--", "sh", "-ec", download("app.test", trusted)})),
        running(on_host({"/bin/sh", "-ec", download("127.0.0.1", certificate)})), 9, 20ms);
  };
  report("1 GiB download over TLS", "direct", both("allowed", "", "/public/cert.pem"), 1.3);
  const std::string host = concat("host = 'app.test:", site.port(), "'");
  const Timings filtered =
      both("filtered",
           concat("rules = [{ ", host, ", methods = ['GET'], paths = ['/large'] }]\ninject = [{ ",
                  host, ", header = 'Authorization', value = 'Bearer ${secret:key}' }]\n"),
           "$SSL_CERT_FILE");
  if (site.requests_with_key() == 0) throw std::runtime_error("the header did not arrive");
  report("the same, with a rule and a header", "direct", filtered, 2.2);
}

void mounted(const std::string& program) {
  const Install install(program, {});
  const Project project(install);
  run(project.host(R"(for i in $(seq 20); do
    { printf '#include <%s.h>\n' math pthread stdio stdlib string
      for j in $(seq 20); do echo "int f${i}_$j(char* s) { return printf(\"%f\", sin(atof(s) + strlen(s))); }"; done
    } >$i.c; done; echo 'int main(void) { return 0; }' >main.c)"));
  run(install.carrel({"exec", "-c", "c", project.flag(), "--", "true"}));
  const auto both = [&](const std::string& text, const std::string& clear) {
    return compare(running(install.carrel({"exec", "-c", "c", "--", "sh", "-ec", text})),
                   running(project.host(text)), 9, 20ms, running(project.host(clear)));
  };
  report("compiling 21 files in a mount", "on host",
         both("gcc -O2 -c *.c; gcc *.o -lm", "rm -f *.o a.out"), 1.05);
}

}  // namespace carrel::bench

#pragma once

#include "egress/secrets.h"
#include "lib/net/tls.h"

namespace carrel {

// The install's certificate authority, which only its own sandboxes trust. It also provides both
// TLS contexts for intercepting a connection to a host that gets an injected header.
class Certificates {
 public:
  // `under_localhost` is a second authority, for clients on this machine. Its name constraints keep
  // it from vouching for any other host.
  enum class Names : uint8_t { any, under_localhost };
  Certificates(Loop& loop, Secrets& secrets, Names names = Names::any)
      : loop_(loop), secrets_(secrets), names_(names), preparing_(loop) {}

  // Creates the authority on first use. This call must succeed before any other member is used.
  Task<Result<>> prepare();

  // The authority's certificate, as PEM.
  const std::string& authority() const { return authority_; }
  // Returns a server context with a certificate for `host`, which the daemon presents to the
  // sandbox.
  Result<net::Tls> server_for(const std::string& host);
  // A server context that presents a certificate for the name under `localhost` that a client asks
  // for.
  const net::Tls& local_server() const { return local_server_; }
  // The client context that verifies the real host.
  const net::Tls& client() const { return client_; }

 private:
  struct Signer;
  struct Issued {
    net::Tls tls;
    int64_t time_ms = 0;
  };

  Loop& loop_;
  Secrets& secrets_;
  Names names_;
  Mutex preparing_;
  std::shared_ptr<Signer> signer_;
  std::string authority_;
  net::Tls client_;
  net::Tls local_server_;
  std::map<std::string, Issued> issued_;
};

}  // namespace carrel

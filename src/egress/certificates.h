#pragma once

#include "egress/secrets.h"
#include "lib/net/tls.h"

namespace carrel {

// The install's certificate authority, which only its own sandboxes trust, and both ends of the TLS
// of a host that gets a header.
class Certificates {
 public:
  Certificates(Loop& loop, Secrets& secrets) : loop_(loop), secrets_(secrets), preparing_(loop) {}

  // Makes the authority on first use. The rest needs this to have succeeded.
  Task<Result<>> prepare();

  // As PEM.
  const std::string& authority() const { return authority_; }
  // To stand in for that host.
  Result<net::Tls> server_for(const std::string& host);
  // To verify the real one.
  const net::Tls& client() const { return client_; }

 private:
  struct Signer;
  struct Issued {
    net::Tls tls;
    int64_t time_ms = 0;
  };

  Loop& loop_;
  Secrets& secrets_;
  Mutex preparing_;
  std::shared_ptr<Signer> signer_;
  std::string authority_;
  net::Tls client_;
  std::map<std::string, Issued> issued_;
};

}  // namespace carrel

#pragma once

#include <array>

namespace carrel {

// Where the distributions keep the certificate authorities that they trust.
inline constexpr std::array kSystemTrustFiles{"/etc/ssl/certs/ca-certificates.crt",
                                              "/etc/pki/tls/certs/ca-bundle.crt",
                                              "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem"};

}  // namespace carrel

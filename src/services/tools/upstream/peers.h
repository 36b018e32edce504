#pragma once

#include "egress/http_client.h"
#include "egress/secrets.h"
#include "sandbox/sandbox_handle.h"
#include "services/tools/upstream/logins.h"
#include "services/tools/upstream/peer.h"

namespace carrel::tools {

// A server runs on the host, in the sandbox or behind HTTP. Each factory is defined in the .cpp
// file of its name.

Result<std::shared_ptr<Peer>> host_peer(Loop& loop, const ToolServer& server,
                                        std::vector<std::string> variables);
// The server's variables as NAME=VALUE, with the current values of secrets.
Result<std::vector<std::string>> expand_variables(const ToolServer& server, const Secrets& secrets);
// `channel` is set to the channel id of the server's command.
std::shared_ptr<Peer> sandbox_peer(const ToolServer& server, SandboxHandle& sandbox,
                                   uint32_t& channel);
std::shared_ptr<Peer> http_peer(Loop& loop, const ToolServer& server, HttpClient& http_client,
                                const Secrets& secrets, Logins& logins);

// In http_peer.cpp. `place` names the setting in an error.
Result<net::Headers> expand_headers(const WebEndpoint& endpoint, const Secrets& secrets,
                                    std::string_view place);
// A header value for `text`, encoded in base64 unless it is plain ASCII.
std::string mirrored_value(std::string_view text);

}  // namespace carrel::tools

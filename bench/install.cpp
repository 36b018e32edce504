#include "install.h"

#include <sys/wait.h>

#include "base/files.h"
#include "base/text.h"

namespace carrel::bench {

Install::Install(std::string program, std::vector<std::string> settings)
    : program_(std::move(program)),
      home_("/var/tmp/carrel-bench-" + random_id()),
      variables_(std::move(settings)) {
  variables_.push_back("CARREL_HOME=" + home_);
  run(carrel({"exec", "--", "true"}));
}

Install::~Install() {
  try {
    run(carrel({"stop"}));
    must(remove_tree(home_));
  } catch (const std::exception& error) {
    write_fully(STDERR_FILENO, concat("could not clean up ", home_, ": ", error.what(), "\n"));
  }
}

Program Install::carrel(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), program_);
  return {std::move(arguments), variables_};
}

pid_t Install::daemon() const {
  return static_cast<pid_t>(keyed_number(output_of(carrel({"status"})), "pid").value_or(0));
}

McpSession::McpSession(const Install& install) {
  Pipe in = must(make_pipe());
  Pipe out = must(make_pipe());
  pid_ = start(install.carrel({"mcp", "-c", "mcp"}), in.read.get(), out.write.get());
  requests_ = std::move(in.write);
  responses_ = std::move(out.read);
  out.write.reset();
  request("initialize", R"({"protocolVersion":"2025-11-25","capabilities":{}})");
}

McpSession::~McpSession() {
  requests_.reset();
  ::waitpid(pid_, nullptr, 0);
}

void McpSession::run_true() {
  // With a progress token, as the real clients send.
  const std::string response =
      request("tools/call",
              R"({"name":"bash","arguments":{"command":"true"},"_meta":{"progressToken":1}})");
  if (!response.contains(R"("exit_code":0)"))
    throw std::runtime_error("the call failed: " + response);
}

std::string McpSession::request(std::string_view method, std::string_view params) {
  write_fully(requests_.get(), concat(R"({"jsonrpc":"2.0","id":)", ++last_id_, R"(,"method":")",
                                      method, R"(","params":)", params, "}\n"));
  std::string response;
  std::array<char, 4096> buffer;
  while (!response.ends_with('\n')) {
    const size_t count = must(read_some(responses_.get(), buffer.data(), buffer.size()));
    if (count == 0) throw std::runtime_error("carrel mcp ended");
    response.append(buffer.data(), count);
  }
  return response;
}

}  // namespace carrel::bench

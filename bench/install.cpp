#include "install.h"

#include <sys/wait.h>

#include "lib/base/files.h"
#include "lib/base/text.h"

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

void Install::store_environment(const std::string& name, std::string_view text) const {
  const std::string file = concat(home_, "/", name, ".toml");
  must(replace_file(file, text, 0600));
  run(carrel({"env", "apply", file, "--name", name}));
}

pid_t Install::daemon() const {
  return static_cast<pid_t>(keyed_number(output_of(carrel({"status"})), "pid").value_or(0));
}

McpSession::McpSession(const Program& server) {
  Pipe in = must(make_pipe());
  Pipe out = must(make_pipe());
  pid_ = start(server, in.read.get(), out.write.get());
  requests_ = std::move(in.write);
  responses_ = std::move(out.read);
  out.write.reset();
  request("initialize",
          R"({"protocolVersion":"2025-11-25","capabilities":{},)"
          R"("clientInfo":{"name":"carrel-bench","version":"1"}})",
          "serverInfo");
  write_fully(requests_.get(), R"({"jsonrpc":"2.0","method":"notifications/initialized"})"
                               "\n");
}

McpSession::~McpSession() {
  requests_.reset();
  ::waitpid(pid_, nullptr, 0);
}

std::string McpSession::request(std::string_view method, std::string_view params,
                                std::string_view wanted) {
  write_fully(requests_.get(), concat(R"({"jsonrpc":"2.0","id":)", ++last_id_, R"(,"method":")",
                                      method, R"(","params":)", params, "}\n"));
  std::string response = next_line();
  while (response.contains(R"("method":"notifications/)")) response = next_line();
  if (!response.contains(wanted)) throw std::runtime_error("the request failed: " + response);
  return response;
}

std::string McpSession::next_line() {
  std::array<char, 65536> buffer;
  size_t searched = 0;
  size_t end = 0;
  while ((end = unread_.find('\n', searched)) == std::string::npos) {
    searched = unread_.size();
    const size_t count = must(read_some(responses_.get(), buffer.data(), buffer.size()));
    if (count == 0) throw std::runtime_error("the MCP server ended");
    unread_.append(buffer.data(), count);
  }
  std::string line = std::exchange(unread_, unread_.substr(end + 1));
  line.resize(end);
  return line;
}

}  // namespace carrel::bench

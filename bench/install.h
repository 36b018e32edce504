#pragma once

#include "measure.h"

namespace carrel::bench {

// A Carrel with a state folder and a daemon of its own.
class Install {
 public:
  Install(std::string program, std::vector<std::string> settings);
  Install(const Install&) = delete;
  Install& operator=(const Install&) = delete;
  ~Install();

  Program carrel(std::vector<std::string> arguments) const;
  void store_environment(const std::string& name, std::string_view text) const;
  pid_t daemon() const;
  const std::string& home() const { return home_; }

 private:
  std::string program_;
  std::string home_;
  std::vector<std::string> variables_;
};

// A stdio MCP server that has been greeted.
class McpSession {
 public:
  explicit McpSession(const Program& server);
  McpSession(const McpSession&) = delete;
  McpSession& operator=(const McpSession&) = delete;
  ~McpSession();

  // Returns the response, which must contain `wanted`.
  std::string request(std::string_view method, std::string_view params, std::string_view wanted);

 private:
  std::string next_line();

  pid_t pid_ = 0;
  Fd requests_;
  Fd responses_;
  std::string unread_;
  int last_id_ = 0;
};

}  // namespace carrel::bench

#pragma once

#include "install.h"

namespace carrel::bench {

Program on_host(std::vector<std::string> argv);
Program bubblewrap();
std::function<void()> running(Program program);
// With a target of 0, there is none.
void report(const char* work, const char* peer, Timings timings, double target);

// In server_rows.cpp. Each takes the path of the CLI.
void http(const std::string& program);
void wake(const std::string& program);
void image(const std::string& program);
void files(const std::string& program);

// In boundary_rows.cpp.
void bounded(const std::string& program);
void egress(const std::string& program);
void tls(const std::string& program);
void mounted(const std::string& program);

// In review_rows.cpp.
void review(const std::string& program);
void trees(const std::string& program);
void copies(const std::string& program);

// In project_rows.cpp.
void project(const std::string& program);
void attach(const std::string& program);

// In tool_rows.cpp.
void gateway(const std::string& program);
void bundles(const std::string& program);
void listing(const std::string& program);

// In turn_rows.cpp.
void turns(const std::string& program);
void chunks(const std::string& program);

// In e2b_rows.cpp.
void e2b(const std::string& program);

// In peer_rows.cpp.
void peers(const std::string& program);

// In load_rows.cpp.
void density(const std::string& program);
void growth(const std::string& program);
void tenfold(const std::string& program);
void neighbours(const std::string& program);

// In ssh_rows.cpp.
void ssh(const std::string& program);

}  // namespace carrel::bench

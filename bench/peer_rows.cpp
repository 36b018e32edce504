// A fresh sandbox, beside other ways to get one.
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "rows.h"

namespace carrel::bench {
namespace {

using namespace std::chrono_literals;

// As little as bubblewrap's command line asks for: no cgroup, seccomp filter or writable layer.
Program crun_in(const std::string& bundle) {
  for (const char* folder : {"usr", "proc", "dev", "tmp"})
    must(make_directories(concat(bundle, "/rootfs/", folder), 0755));
  for (const char* name : {"bin", "lib", "lib64"}) {
    if (::symlink(concat("usr/", name).c_str(), concat(bundle, "/rootfs/", name).c_str()) != 0)
      throw std::runtime_error("cannot make crun's root");
  }
  const auto mapping = [](unsigned id) {
    return concat(R"([{"containerID":0,"size":1,"hostID":)", id, "}]");
  };
  const std::string settings = concat(
      R"({"ociVersion":"1.0.0","root":{"path":"rootfs","readonly":true},
"process":{"args":["/usr/bin/true"],"cwd":"/","noNewPrivileges":true,"user":{"uid":0,"gid":0}},
"mounts":[{"destination":"/usr","type":"bind","source":"/usr","options":["rbind","ro"]},
{"destination":"/proc","type":"proc","source":"proc"},
{"destination":"/dev","type":"tmpfs","source":"tmpfs"},
{"destination":"/tmp","type":"tmpfs","source":"tmpfs"}],
"linux":{"namespaces":[{"type":"user"},{"type":"mount"},{"type":"pid"},{"type":"network"},
{"type":"ipc"},{"type":"uts"},{"type":"cgroup"}],"uidMappings":)",
      mapping(::geteuid()), R"(,"gidMappings":)", mapping(::getegid()), "}}");
  must(replace_file(bundle + "/config.json", settings, 0644));
  return on_host({"/usr/bin/crun", "--root", bundle + "/state", "--cgroup-manager=disabled", "run",
                  "--bundle", bundle, "bench"});
}

}  // namespace

void peers(const std::string& program) {
  const Install install(program, {});
  const auto ours = running(install.carrel({"exec", "--", "true"}));
  report("fresh sandbox", "crun",
         compare(ours, running(crun_in(install.home() + "/crun")), 200, 20ms), 0);

  const std::string folder = parent_of(program) + "/mcp";
  const std::string node = folder + "/new-node/bin/node";
  const std::string work = install.home() + "/srt";
  must(make_directories(work, 0755));
  must(replace_file(work + "/settings.json",
                    R"({"network":{"allowedDomains":[],"deniedDomains":[]},)"
                    R"("filesystem":{"denyRead":[],"allowWrite":[],"denyWrite":[]}})",
                    0644));
  const auto in_work = [&](std::vector<std::string> argv) {
    argv.insert(argv.begin(), {"/usr/bin/env", "--chdir", work, "HOME=" + work, node});
    return on_host(std::move(argv));
  };
  const Program command =
      in_work({folder + "/node_modules/@anthropic-ai/sandbox-runtime/dist/cli.js", "--settings",
               "settings.json", "true"});
  report("fresh sandbox", "srt", compare(ours, running(command), 21, 20ms), 0);

  // As a library, it is set up once, as Carrel's daemon is.
  Program library = in_work({folder + "/bench/srt_client.mjs", "settings.json", program});
  library.variables.push_back("CARREL_HOME=" + install.home());
  report("  both started from Node", "srt's library", timings_printed_by(library), 0);

  report("fresh sandbox", "codex sandbox",
         compare(ours,
                 running(on_host({"/usr/bin/env", "--chdir", work, "HOME=" + work,
                                  folder + "/codex", "sandbox", "--", "true"})),
                 100, 20ms),
         0);
}

}  // namespace carrel::bench

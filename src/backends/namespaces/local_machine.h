#pragma once

#include "backends/interface/runtime.h"
#include "backends/namespaces/disks.h"
#include "backends/namespaces/launcher_client.h"
#include "backends/namespaces/watchdog.h"

namespace carrel::local {

// A sandbox on this machine's kernel, started and ended through the launcher.
class LocalMachine final : public Machine {
 public:
  struct Context {
    Loop& loop;
    std::shared_ptr<LauncherClient> launcher;
    Disks& disks;
    const MachineFacts& facts;
    bool pass_descriptors;
  };

  // Returns without waiting for the sandbox to start. If the launch fails, the stream closes and
  // ended() returns the reason.
  static Result<std::unique_ptr<LocalMachine>> launch(Context context,
                                                      const SandboxLayout& sandbox_layout,
                                                      std::shared_ptr<Fd> volume);

  struct Life;
  LocalMachine(std::shared_ptr<Life> life, Fd stream)
      : life_(std::move(life)), stream_(std::move(stream)) {}
  ~LocalMachine() override;

  bool alive() const;
  // Waits up to a second for the guest to greet or exit. False if the guest has closed its stream.
  Task<bool> has_started();

  const std::shared_ptr<Watchdog::Subject>& subject() const;

  Fd take_stream() override { return std::move(stream_); }
  bool passes_descriptors() const override;
  std::string disk() const override;
  Task<Result<>> keep_disk() override;
  void set_owner(const std::string& owner) override { subject()->sandbox.owner = owner; }
  Task<Result<>> enforce(Limits asked) override;
  Kills watchdog_kills() const override { return subject()->kills; }
  uint64_t count_oom_kills() const override;
  Task<Result<>> mount(MountPlan plan) override;
  Task<Result<>> open_usr() override;
  Task<Result<>> reopen_usr() override;
  void watch_folders(const std::vector<std::string>& folders,
                     const FolderListener& listener) override;
  Task<Result<Refreshed>> refresh(std::vector<OverlayMount> overlays) override;
  Task<bool> has_written_to(std::vector<OverlayMount> overlays) override;
  Task<Result<wire::ChangeReport>> on_changes(wire::ChangesCall call) override;
  Task<Result<>> attach(std::string digest, std::string target) override;
  void end() override;
  Task<Result<std::string>> ended() override;

 private:
  OverlayFolders overlay_folders() const;
  static Task<> clean_up_after(std::shared_ptr<Life> life);

  std::shared_ptr<Life> life_;
  Fd stream_;
  // What the workloads' own cgroups have. They get those once an environment sets or lifts a limit.
  Limits enforced_;
  bool has_own_groups_ = false;
  // The targets under /sys that show those groups.
  std::set<std::string> views_;
};

}  // namespace carrel::local

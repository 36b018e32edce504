#pragma once

#include "backends/interface/disk_store.h"
#include "backends/interface/runtime.h"
#include "ipc/link.h"
#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel {

// A place where a test can hold a coroutine up, and learn that one has arrived.
class Gate {
 public:
  explicit Gate(Loop& loop) : changed_(loop) {}

  void shut() { is_shut_ = true; }
  void open() {
    is_shut_ = false;
    changed_.notify();
  }
  Task<> pass() {
    ++waiting_;
    changed_.notify();
    while (is_shut_) co_await changed_.wait();
    --waiting_;
  }
  Task<> reached() {
    while (waiting_ == 0) co_await changed_.wait();
  }

 private:
  Event changed_;
  bool is_shut_ = false;
  size_t waiting_ = 0;
};

// Its guest greets, and then answers nothing.
class FakeMachine final : public Machine {
 public:
  FakeMachine(Loop& loop, std::string disk) : ending(loop), disk_(std::move(disk)) {
    SocketPair pair = make_bulk_socket_pair().value();
    stream_ = std::move(pair.ours);
    guest_ = Link::start(loop, std::move(pair.theirs), {.role = wire::Role::callee});
  }
  ~FakeMachine() override { guest_->end("it was dropped"); }

  Fd take_stream() override { return std::move(stream_); }
  bool passes_descriptors() const override { return false; }
  std::string disk() const override { return disk_; }
  Task<Result<>> keep_disk() override { co_return Result<>(); }
  Task<Result<>> enforce(Limits /*limits*/) override { co_return Result<>(); }
  Task<Result<>> mount(MountPlan /*plan*/) override { co_return Result<>(); }
  Task<Result<>> attach(std::string /*digest*/, std::string /*target*/) override {
    co_return Result<>();
  }
  void end() override { guest_->end("it was ended"); }
  Task<Result<std::string>> ended() override {
    co_await ending.pass();
    co_return "it exited";
  }

  Gate ending;

 private:
  std::string disk_;
  Fd stream_;
  std::shared_ptr<Link> guest_;
};

// Machines and disks that exist only as names.
class FakeBackend final : public Runtime, public DiskStore {
 public:
  explicit FakeBackend(Loop& loop) : starting(loop), copying(loop), loop_(loop) {}

  Result<> check(const Environment& /*environment*/, const Image& /*image*/) const override {
    return {};
  }
  Task<Result<std::vector<MountSource>>> locate(const Boundary* /*boundary*/,
                                                bool /*is_attached*/) override {
    co_return std::vector<MountSource>();
  }
  Task<Result<std::unique_ptr<Machine>>> start(MachineSpec spec) override {
    co_await starting.pass();
    if (refusal) co_return std::unexpected(*refusal);
    ++starts;
    co_return std::make_unique<FakeMachine>(loop_, spec.disk.empty() ? new_disk() : spec.disk);
  }
  Task<std::vector<Finding>> diagnose() override { co_return std::vector<Finding>(); }
  size_t pooled() const override { return 0; }

  Task<Result<std::shared_ptr<Fd>>> open(std::string /*disk*/) override {
    co_return std::make_shared<Fd>();
  }
  Task<Result<>> remove(std::string disk) override {
    disks.erase(disk);
    co_return Result<>();
  }
  Task<Result<>> rename(std::string /*disk*/, std::string /*name*/) override {
    co_return Result<>();
  }
  Task<std::vector<std::string>> list(std::string /*prefix*/) override {
    co_return std::vector<std::string>();
  }
  Task<Result<>> note_covered_files(std::string /*disk*/,
                                    std::vector<std::string> /*made*/) override {
    co_return Result<>();
  }
  Task<bool> are_covered_files_unchanged(std::string /*disk*/) override { co_return true; }
  Task<Result<std::string>> draft_copy(std::string /*disk*/, bool /*is_running*/) override {
    co_await copying.pass();
    co_return new_disk();
  }
  Task<Result<>> keep_draft(std::string /*disk*/) override { co_return Result<>(); }
  void discard_draft(const std::string& disk) override { disks.erase(disk); }
  Task<Result<wire::ChangeReport>> on_changes(std::string /*disk*/,
                                              wire::ChangesCall /*call*/) override {
    co_return wire::ChangeReport();
  }
  Task<Result<std::vector<wire::FolderSize>>> measure(std::vector<std::string> /*disks*/) override {
    co_return std::vector<wire::FolderSize>();
  }
  void label(const std::string& /*disk*/, std::string /*owner*/) override {}
  Task<Result<wire::WriteBackup>> begin_backup() override { co_return wire::WriteBackup(); }
  Task<Result<>> write_backup(wire::WriteBackup /*call*/, std::shared_ptr<Fd> /*file*/,
                              Cancellation* /*cancellation*/) override {
    co_return Result<>();
  }
  void end_backup(const wire::WriteBackup& /*call*/) override {}
  Task<Result<>> sync() override { co_return Result<>(); }

  Gate starting;
  Gate copying;
  // While it is set, every start fails with it.
  std::optional<Error> refusal;
  size_t starts = 0;
  std::set<std::string> disks;

 private:
  std::string new_disk() { return *disks.insert(random_id()).first; }

  Loop& loop_;
};

}  // namespace carrel

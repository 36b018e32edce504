#include "backends/remote/cloud/vendor.h"
#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"

namespace carrel::remote {

namespace {

// EX_NOINPUT. The `connect` command exits with this status to say that its machine no longer
// exists.
constexpr int kStatusGone = 66;

// A vendor that manages machines by running the user's own commands.
class CommandVendor final : public Vendor {
 public:
  explicit CommandVendor(const VendorParts& parts) : loop_(parts.loop), row_(parts.row) {}

  Task<Made> create(bool /*keeps_files*/, Cancellation* cancellation) override {
    Result<> made = require_folder();
    if (made) made = co_await run("create", row_.settings.create, cancellation);
    if (made) co_return Made{std::string()};
    // After a timeout, whatever the command had requested may still create a machine.
    co_return Made{std::unexpected(made.error()), made.error().code == Code::timed_out};
  }

  Task<Result<std::shared_ptr<Shell>>> connect(Cancellation* /*cancellation*/) override {
    CARREL_CO_CHECK(require_folder());
    co_return start("", row_.settings.connect);
  }

  Error explain(Error error, const Shell::ExitInfo& exit_info) const override {
    if (exit_info.status == kStatusGone)
      return {Code::not_found, "its `connect` command says that the machine is gone", ""};
    return {Code::provider_unavailable,
            concat(error.message, ", and its `connect` command had status ", exit_info.status,
                   exit_info.reason()),
            "it must run `sh` on the machine, with its own input and output and no terminal; if "
            "the machine is gone for good, use `carrel reset`"};
  }

  Task<Result<>> extend(Cancellation* /*cancellation*/) override { co_return Result<>(); }

  Task<Result<>> stop(Cancellation* cancellation) override {
    if (row_.settings.stop.empty()) co_return Result<>();
    co_return co_await run("stop", row_.settings.stop, cancellation);
  }

  Task<Result<bool>> destroy(Cancellation* cancellation) override {
    if (!require_folder())
      log_error("a `destroy` command runs in /, since its folder is missing",
                Details().add("machine", machine_name(row_)).add("folder", row_.settings.folder));
    CARREL_CO_CHECK(co_await run("destroy", row_.settings.destroy, cancellation));
    co_return false;
  }

 private:
  // The commands must run in their own folder. In any other, a relative path would make an existing
  // machine seem gone.
  Result<> require_folder() const {
    if (exists(row_.settings.folder)) return {};
    return fail(Code::provider_unavailable,
                concat("its commands run in ", quote(row_.settings.folder), ", which is missing"),
                "put that folder back, or name the environment's file where it is now");
  }

  Result<std::shared_ptr<Shell>> start(std::string_view redirection,
                                       const std::string& command) const {
    std::vector<std::string> variables = provider_variables();
    variables.push_back("CARREL_MACHINE=" + machine_name(row_));
    variables.push_back("CARREL_INSTALL=" + row_.install);
    // The wrapper falls back to /, because a machine must be destroyed even if its project's folder
    // is gone.
    const std::string wrapper =
        concat(R"(umask 022; cd "$1" 2>/dev/null || cd /; exec /bin/sh -c "$2")", redirection);
    return Shell::run(loop_, {"/bin/sh", "-c", wrapper, "sh", row_.settings.folder, command},
                      variables);
  }

  Task<Result<>> run(std::string name, std::string command, Cancellation* cancellation) const {
    CARREL_CO_TRY(const auto shell, start(" </dev/null >&2", command));
    shell->dismiss_on(cancellation);
    const Shell::ExitInfo exit_info = co_await shell->wait(kLongestCreation);
    if (exit_info.status == 0) co_return Result<>();
    co_return fail(
        exit_info.status > 128 ? Code::timed_out : Code::provider_unavailable,
        concat("its `", name, "` command ",
               shell->dismissal()->cancelled() ? "did not end in time"
                                               : concat("ended with status ", exit_info.status),
               exit_info.reason()),
        "try the command by hand, with CARREL_MACHINE set to any name");
  }

  Loop& loop_;
  db::CloudMachineRow row_;
};

}  // namespace

std::unique_ptr<Vendor> command_vendor(const VendorParts& parts) {
  return std::make_unique<CommandVendor>(parts);
}

}  // namespace carrel::remote

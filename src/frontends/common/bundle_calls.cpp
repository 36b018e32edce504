#include "frontends/common/bundle_calls.h"

#include <sys/sendfile.h>
#include <sys/stat.h>

#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::frontends {
namespace {

// Writes the file to `sink`, stopping early if the reader closes its end.
Task<> send_file(Loop* loop, Bundles::File file, Fd sink) {
  const auto job = [&] {
    if (const auto* text = std::get_if<std::string>(&file)) return write_fully(sink.get(), *text);
    off_t offset = 0;
    while (::sendfile(sink.get(), std::get<Fd>(file).get(), &offset, size_t{1} << 20U) > 0) {
    }
    return 0;
  };
  co_await on_own_thread(loop, job);
}

std::vector<std::shared_ptr<const ToolSettings>> settings_of(
    const std::vector<EnvironmentView>& views) {
  std::vector<std::shared_ptr<const ToolSettings>> settings;
  settings.reserve(views.size());
  for (const EnvironmentView& view : views) settings.push_back(view.environment->tools);
  return settings;
}

}  // namespace

Task<Result<StoreFile>> open_store_file(const Services* services, const Authority* who,
                                        std::string path) {
  CARREL_CO_TRY(Bundles::File file, co_await services->bundles.read_as_file(who, std::move(path)));
  struct stat status{};
  if (const auto* text = std::get_if<std::string>(&file)) status.st_size = std::ssize(*text);
  if (const auto* archive = std::get_if<Fd>(&file)) ::fstat(archive->get(), &status);
  CARREL_CO_TRY(SocketPair pair, make_bulk_socket_pair());
  services->loop.spawn(send_file(&services->loop, std::move(file), std::move(pair.theirs)));
  co_return StoreFile{std::make_shared<net::Socket>(services->loop, std::move(pair.ours)),
                      static_cast<uint64_t>(status.st_size)};
}

Task<Result<std::vector<std::string>>> remove_bundle(const Services* services, const Authority* who,
                                                     std::string reference) {
  CARREL_CO_TRY(const BundleReference parsed, parse_bundle_reference(reference));
  CARREL_CO_TRY(const auto views, co_await services->environments.list(who));
  CARREL_CO_CHECK(co_await services->bundles.remove(who, parsed, settings_of(views)));
  std::vector<std::string> remarks;
  for (const EnvironmentView& view : views) {
    const ToolSettings& settings = *view.environment->tools;
    const auto is_gone = [&](const auto& each) {
      return each.second.name == parsed.name && !services->bundles.find(*who, each.second);
    };
    if (settings.store.url.empty() && std::ranges::any_of(settings.bundles, is_gone))
      remarks.push_back(concat("the environment ", quote(view.revision.name),
                               " names it, so its next sandboxes go without it"));
  }
  co_return remarks;
}

Task<Result<size_t>> collect_bundles(const Services* services, const Authority* who) {
  CARREL_CO_TRY(const auto views, co_await services->environments.list(who));
  co_return co_await services->bundles.collect(settings_of(views));
}

}  // namespace carrel::frontends

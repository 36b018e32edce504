#include <algorithm>

#include "frontends/cli/progress_meter.h"
#include "frontends/cli/report.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/net/socket.h"
#include "model/config/daemon_settings.h"
#include "services/views/views.h"

namespace carrel::frontends {
namespace {

Reply report_image(const Caller* caller, const NamedImage& image) {
  return report_word(caller, image_json(image), image.image->digest);
}

Reply add(Caller* caller, ContentJob job, wire::Meter kind) {
  CARREL_CO_TRY(const std::string name, Images::check_addition(*caller->who, job.call));
  ProgressMeter meter(*caller->client, kind);
  job.on_progress = [&meter](wire::Progress progress) { return meter.show(std::move(progress)); };
  job.cancellation = caller->cancellation.get();
  auto adding = caller->services->images.add(name, std::move(job));
  const Result<NamedImage> image = co_await std::move(adding);
  co_await meter.finish();
  CARREL_CO_CHECK(image);
  co_return co_await report_image(caller, *image);
}

// If the client goes, the job is cancelled before it could take that for the end of the archive.
Task<> feed(std::shared_ptr<Channel> client, std::shared_ptr<net::Socket> job,
            std::shared_ptr<Cancellation> cancellation) {
  for (bool open = true; open;) {
    const Result<wire::Frame> frame = co_await client->next();
    if (!frame) co_return cancellation->cancel();
    open = frame->kind != wire::Kind::eof;
    if (frame->kind == wire::Kind::data) open = co_await job->write(frame->payload);
  }
  job->end_output();
}

Reply report_images(const Caller* caller, const std::vector<NamedImage>& images) {
  Table table{{"NAME", "DIGEST", "SIZE", "CREATED"}};
  for (const auto& [name, image, created_ms] : images) {
    const bool is_host = image->digest == kHostImage;
    table.push_back({name.empty() ? "-" : name, is_host ? "-" : short_digest(image->digest),
                     is_host ? "-" : approximate_size(image->size),
                     created_ms == 0 ? "-" : format_time(created_ms)});
  }
  return report(caller, each_json(images, image_json), table);
}

}  // namespace

Reply serve(Caller* caller, wire::PullImageCall call) {
  ContentJob job{.call = std::move(call.pull),
                 .variables = environment_variables(kNetworkVariables)};
  // Of a name that is there twice, the first counts.
  if (caller->is_local)
    job.variables.insert(job.variables.begin(), call.variables.begin(), call.variables.end());
  return add(caller, std::move(job), call.meter);
}

Result<std::shared_ptr<Fd>> input_of(Caller* caller) {
  if (caller->attached) return std::make_shared<Fd>(std::move(caller->attached));
  CARREL_TRY(SocketPair pair, make_bulk_socket_pair());
  Loop& loop = caller->services->loop;
  loop.spawn(feed(caller->client, std::make_shared<net::Socket>(loop, std::move(pair.ours)),
                  caller->cancellation));
  return std::make_shared<Fd>(std::move(pair.theirs));
}

Reply serve(Caller* caller, wire::ImportImageCall call) {
  ContentJob job{.call = call.import};
  CARREL_CO_TRY(job.input, input_of(caller));
  Reply reply = add(caller, std::move(job), call.meter);
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::CommitImageCall call) {
  CARREL_CO_TRY(const NamedImage image, co_await caller->services->snapshots.commit(
                                            caller->who, call.conversation, call.name));
  co_return co_await report_image(caller, image);
}

Reply serve(Caller* caller, wire::ListImagesCall /*call*/) {
  CARREL_CO_TRY(const auto images, caller->services->images.list(*caller->who));
  co_return co_await report_images(caller, images);
}

Reply serve(Caller* caller, wire::RemoveImageCall call) {
  CARREL_CO_TRY(const bool gone, co_await caller->services->images.remove(caller->who, call.name));
  wire::Finish finish;
  if (!gone)
    finish.remarks.emplace_back(
        "the name is gone, but its image is still in use; `carrel gc` removes it once it is not");
  CARREL_CO_TRY(const auto environments, co_await caller->services->environments.list(caller->who));
  CARREL_CO_TRY(const ImageReference reference, parse_image_reference(call.name));
  for (const EnvironmentView& view : environments) {
    if (view.environment->image != reference.name()) continue;
    finish.remarks.push_back(
        concat("the environment ", quote(view.revision.name),
               " names it, and can start no new conversation until it is back"));
  }
  Reply reply = report_removed(caller, {call.name}, finish);
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::CollectCall /*call*/) {
  CARREL_CO_TRY(const json::object collected,
                co_await collect_garbage(caller->services, caller->who));
  wire::Finish finish;
  if (collected.at("layers_spared").as_bool())
    finish.remarks.emplace_back(
        "an image is being added, so no layer was removed; run gc again later");
  Table table = table_of(collected);
  table.pop_back();
  Reply reply = report(caller, collected, table, finish);
  co_return co_await std::move(reply);
}

}  // namespace carrel::frontends

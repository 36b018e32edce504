
#include "frontends/cli/progress_meter.h"
#include "frontends/cli/report.h"
#include "lib/net/socket.h"
#include "model/config/daemon_settings.h"
#include "services/views/views.h"

namespace carrel::frontends {
namespace {

Reply add(Caller* caller, ContentJob job, wire::Meter kind, bool is_incidental = false) {
  CARREL_CO_TRY(const std::string name, Images::check_addition(*caller->who, job.call));
  ProgressMeter meter(*caller->client, kind);
  job.on_progress = [&meter](wire::Progress progress) { return meter.show(std::move(progress)); };
  job.cancellation = caller->cancellation.get();
  auto adding = caller->services->images.add(name, std::move(job));
  const Result<NamedImage> image = co_await std::move(adding);
  co_await meter.finish();
  CARREL_CO_CHECK(image);
  if (is_incidental) co_return wire::Finish();
  co_return co_await report_word(caller, image_json(*image), image->image->digest);
}

// Copies the client's input to the job. If the client disconnects, the job is cancelled before it
// can mistake the closed socket for the end of the archive.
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

Task<> write_to(Channel* client, wire::Stream stream, std::string bytes) {
  co_await client->write(stream, bytes);
}

Task<> pass_archive(std::shared_ptr<net::Socket> job, Channel* client) {
  for (bool open = true; open;) {
    open = co_await job->fill();
    const std::string_view bytes = job->unread();
    if (open) open = co_await client->write(wire::Stream::out, bytes);
    job->consume(bytes.size());
  }
  job->close();
}

}  // namespace

Reply serve(Caller* caller, wire::PullImageCall call) {
  ContentJob job{.call = std::move(call.pull),
                 .variables = environment_variables(kNetworkVariables)};
  // If a variable appears twice, the first value wins, so the caller's override the daemon's.
  if (caller->is_local)
    job.variables.insert(job.variables.begin(), call.variables.begin(), call.variables.end());
  return add(caller, std::move(job), call.meter, call.is_incidental);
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

Reply serve(Caller* caller, wire::ImageNeedCall call) {
  const ImageNeed need = co_await caller->services->builds.need_of(caller->who, call.target);
  co_await write_to(caller->client.get(), wire::Stream::out, wire::encode(need));
  co_return wire::Finish();
}

Reply serve(Caller* caller, wire::BuildImageCall call) {
  builds::Builds& builds = caller->services->builds;
  if (call.only_plan) {
    CARREL_CO_TRY(const BuildNeeds needs, builds.plan(*caller->who, call.build));
    co_await write_to(caller->client.get(), wire::Stream::out, wire::encode(needs));
    co_return wire::Finish();
  }
  CARREL_CO_TRY(std::shared_ptr<Fd> context, input_of(caller));
  builds::BuildOutput output;
  if (call.meter != wire::Meter::none)
    output = std::bind_front(write_to, caller->client.get(), wire::Stream::err);
  auto building =
      builds.build(caller->who, call.build, std::move(context), output, caller->cancellation.get());
  CARREL_CO_TRY(const NamedImage image, co_await std::move(building));
  if (call.is_incidental) co_return wire::Finish();
  co_return co_await report_word(caller, image_json(image), image.image->digest);
}

Reply serve(Caller* caller, wire::ExportImageCall call) {
  CARREL_CO_TRY(SocketPair pair, make_bulk_socket_pair());
  Loop& loop = caller->services->loop;
  SideTask passing(loop, pass_archive(std::make_shared<net::Socket>(loop, std::move(pair.ours)),
                                      caller->client.get()));
  Result<> written;
  {
    auto writing = caller->services->builds.export_to(caller->who, call.name,
                                                      std::make_shared<Fd>(std::move(pair.theirs)),
                                                      caller->cancellation.get());
    written = co_await std::move(writing);
  }
  co_await passing.join();
  CARREL_CO_CHECK(written);
  co_return wire::Finish();
}

}  // namespace carrel::frontends

#pragma once

#include <map>

#include "services/bookings/sandboxes.h"

namespace carrel::bookings {

struct TemplateStep {
  enum class Kind : uint8_t { run, copy, env, workdir, user };
  Kind kind = Kind::run;
  // RUN: command, [user]. COPY: source, destination, [owner, [mode]]. ENV: names and values in
  // turn. WORKDIR and USER: one word.
  std::vector<std::string> arguments;
  // For COPY, the client's name for the archive that it uploads.
  std::string files_hash;
  // Neither this step nor a later one may come from the cache.
  bool is_forced = false;

  // Takes the type as a Dockerfile spells it, and checks the arguments.
  static Result<TemplateStep> parse(std::string_view type, std::vector<std::string> arguments,
                                    std::string files_hash, bool is_forced);
  // For the log. It leaves out the values of variables.
  std::string title() const;
};

struct Recipe {
  // The name of the template to start from. The three members after it are what that resolves to.
  std::string base;
  std::string environment{kDefaultEnvironment};
  std::optional<Booked> snapshot;
  Booking terms;
  // If not empty, the build starts from this image instead.
  std::string image;
  std::optional<wire::Login> login;

  std::vector<TemplateStep> steps;
  std::string start_command;
  std::string ready_command;
  bool ignores_cache = false;
};

// An archive for a COPY, in a file that has no name and so goes with its last holder.
struct Archive {
  std::string tenant;
  Fd file;
  uint64_t size = 0;
};

// One build of a template. It is kept only in memory.
struct TemplateBuild {
  enum class State : uint8_t { waiting, building, ready, failed };
  struct Line {
    int64_t time_ms = 0;
    std::string text;
    bool is_error = false;
  };

  std::string id;
  std::string name;
  std::vector<std::string> tags;
  Authority who;
  State state = State::waiting;
  // When it last changed its state, or was sent a part of an archive.
  Clock::time_point touched = Clock::now();
  // By TemplateStep::files_hash.
  std::map<std::string, std::shared_ptr<Archive>> archives;
  // "base", the number of a step counted from 1, or "finalize".
  std::string stage = "base";
  std::string failure;
  // Lines are only ever added, because clients ask for those after a count.
  std::vector<Line> log;
  size_t output_bytes = 0;
  Cancellation cancellation;

  void note(std::string_view text, bool is_error = false);
  // Like note(), until the limit on the steps' output is reached.
  void add_output(std::string_view line);
  void end(const Result<>& outcome);
};

}  // namespace carrel::bookings

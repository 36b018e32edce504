#include "services/bookings/template_build.h"

#include "lib/base/masking.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/text/excerpt.h"

namespace carrel::bookings {
namespace {

constexpr size_t kMostLoggedOutput = size_t{1} << 20U;

struct StepForm {
  std::string_view type;
  size_t fewest = 1;
  size_t most = 1;
};
// In the order of TemplateStep::Kind.
constexpr auto kStepForms = std::to_array<StepForm>(
    {{"RUN", 1, 2}, {"COPY", 2, 4}, {"ENV", 2, SIZE_MAX}, {"WORKDIR"}, {"USER"}});

}  // namespace

Result<TemplateStep> TemplateStep::parse(std::string_view type, std::vector<std::string> arguments,
                                         std::string files_hash, bool is_forced) {
  const auto* form = std::ranges::find(kStepForms, upper_case(std::string(type)), &StepForm::type);
  if (form == kStepForms.end())
    return fail(Code::invalid_request, concat("there is no step ", quote(type)),
                "use RUN, COPY, ENV, WORKDIR or USER");
  const auto kind = static_cast<Kind>(form - kStepForms.begin());
  if (arguments.size() < form->fewest || arguments.size() > form->most ||
      (kind == Kind::env && arguments.size() % 2 != 0))
    return fail(Code::invalid_request,
                concat(form->type, " cannot take ", arguments.size(), " argument(s)"),
                "make the steps with the SDK's Template");
  if (kind == Kind::run || kind == Kind::copy) arguments.resize(form->most);
  return TemplateStep{kind, std::move(arguments), std::move(files_hash), is_forced};
}

std::string TemplateStep::title() const {
  std::string text(kStepForms.at(std::to_underlying(kind)).type);
  const size_t shown = kind == Kind::env ? arguments.size() : kind == Kind::copy ? 2 : 1;
  for (size_t i = 0; i < shown; i += kind == Kind::env ? 2 : 1) text += " " + arguments[i];
  return excerpt(text, 200);
}

void TemplateBuild::note(std::string_view text, bool is_error) {
  log.push_back({unix_milliseconds(), to_utf8(masked(text)), is_error});
}

void TemplateBuild::add_output(std::string_view line) {
  if (line.empty() || output_bytes > kMostLoggedOutput) return;
  output_bytes += sizeof(Line) + line.size();
  note(line);
  if (output_bytes > kMostLoggedOutput)
    note(concat("The steps' output is over ", format_size(kMostLoggedOutput),
                ", and the rest of it is left out"));
}

void TemplateBuild::end(const Result<>& outcome) {
  state = outcome ? State::ready : State::failed;
  touched = Clock::now();
  archives.clear();
  if (outcome) return note(concat("The template ", name, " is ready"));
  const Error& error = outcome.error();
  note(concat(error.message, error.hint.empty() ? "" : "; ", error.hint), true);
  failure = log.back().text;
}

}  // namespace carrel::bookings

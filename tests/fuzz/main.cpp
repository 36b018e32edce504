// libFuzzer's way in. CARREL_FUZZ_TARGET names the target, and its seeds go into
// CARREL_FUZZ_CORPUS.
#include <unistd.h>

#include <cstdlib>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "target.h"

namespace {

void (*chosen_check)(std::string_view) = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  using namespace carrel;
  const std::string wanted = environment_variable("CARREL_FUZZ_TARGET").value_or("");
  const auto corpus = environment_variable("CARREL_FUZZ_CORPUS");
  for (const fuzz::Target& target : fuzz::all_targets()) {
    if (wanted.empty()) write_fully(STDOUT_FILENO, concat(target.name, "\n"));
    if (target.name != wanted) continue;
    chosen_check = target.check;
    for (const std::string& seed : corpus ? target.seeds() : std::vector<std::string>()) {
      const std::string path = concat(*corpus, "/seed-", stable_hash(seed));
      fuzz::require(replace_file(path, seed, 0644).has_value(), "the corpus can be written");
    }
    return 0;
  }
  if (!wanted.empty())
    write_fully(STDERR_FILENO, concat("there is no target ", quote(wanted), "\n"));
  std::_Exit(wanted.empty() ? 0 : 2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen_check({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)

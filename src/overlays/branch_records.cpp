#include "overlays/branch_records.h"

#include <ctime>

#include "lib/base/text.h"

namespace carrel::overlays {
namespace {

// A file in the overlay's folder, whose lines end in a NUL. A record is the line "> TIP TIME", and
// then "BASE CONTENT PATH" for each file.
constexpr std::string_view kBranchesMark = "branches";

Result<> store_records(const Overlay& overlay, std::span<const BranchRecord> records) {
  std::string text;
  for (const BranchRecord& record : records) {
    text += concat("> ", record.tip, " ", record.made_s) + '\0';
    for (const auto& [path, file] : record.files)
      text += concat(file.base, " ", file.content, " ", path) + '\0';
  }
  return write_own_file(overlay.folder(), std::string(kBranchesMark), text);
}

std::string take_word(std::string_view& line) {
  std::string word(line.substr(0, line.find(' ')));
  line.remove_prefix(std::min(line.size(), word.size() + 1));
  return word;
}

}  // namespace

std::vector<BranchRecord> read_branch_records(const Overlay& overlay) {
  const std::string text = overlay.read_mark(kBranchesMark);
  std::vector<BranchRecord> records;
  for (std::string_view line : split(text, '\0')) {
    const std::string first = take_word(line);
    const std::string second = take_word(line);
    if (first == ">") {
      records.push_back({second, parse_unsigned(line).value_or(0)});
    } else if (!records.empty()) {
      records.back().files.emplace(line, BranchRecord::File{first, second});
    }
  }
  return records;
}

Result<> add_branch_record(const Overlay& overlay, std::string tip,
                           std::span<const std::string> paths) {
  BranchRecord record{std::move(tip), static_cast<uint64_t>(std::time(nullptr))};
  const Fd contents = open_folder(overlay.folder(), "contents");
  for (const std::string& path : paths) {
    const std::string base = content_name(overlay.base_of(path).entry);
    const Entry ours = look(overlay.layer_of(path), path);
    if (!ours.exists()) record.files[path] = {base, std::string(kDeletedFile)};
    if (!ours.is_file() || ours.size > kLargestBase) continue;
    const std::string name = concat(kBranchedPrefix, content_name(ours));
    CARREL_TRY(const std::string content, read_entry(overlay.layer_of(path), path, kLargestBase));
    CARREL_CHECK(write_own_file(contents.get(), name, content));
    record.files[path] = {base, name};
  }
  std::vector<BranchRecord> records = read_branch_records(overlay);
  records.insert(records.begin(), std::move(record));
  return store_records(overlay, records);
}

Result<> forget_branched_files(const Overlay& overlay, std::span<const std::string> paths) {
  std::vector<BranchRecord> records = read_branch_records(overlay);
  for (BranchRecord& record : records) {
    for (const std::string& path : paths) record.files.erase(path);
  }
  return records.empty() ? Result<>() : store_records(overlay, records);
}

}  // namespace carrel::overlays

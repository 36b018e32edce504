#pragma once

#include "frontends/common/services.h"
#include "frontends/common/tables.h"
#include "operations/table.h"

namespace carrel::operations {

// One call of an operation, from either frontend.
struct Call {
  const frontends::Services& services;
  const Authority* who = nullptr;
  Texts texts;
  // Another node of the cluster is asking, so no further node may be asked.
  bool is_from_node = false;
  // The caller is the CLI, which shows remarks. Some take work to find.
  bool is_from_cli = false;
  // What that CLI will print. It matters only where the text takes work to make.
  enum class Output : uint8_t { json, text, terminal };
  Output output = Output::json;

  // Empty if the text was not given.
  std::string text(std::string_view name) const { return text_named(texts, name).value_or(""); }
  bool flag(std::string_view name) const { return text_named(texts, name).has_value(); }
  std::string conversation() const { return text("{id}"); }
};

using frontends::one_word;

struct Answer {
  json::value value;
  // What the CLI prints without --json.
  Table table;
  // What the CLI adds on standard error.
  std::vector<std::string> remarks;
  // What HTTP adds beside a list.
  json::object beside;
  // Exact bytes, which the CLI prints in place of the table.
  std::optional<std::string> text;
};
using Answered = Task<Result<Answer>>;

Answer shown(json::object value, Table table = {});
Answer listing(json::array items, std::initializer_list<std::string_view> columns);
// Returns the answer {"removed": [name]}.
Answer removal(const std::string& name, std::vector<std::string> remarks = {});

// Handlers by the ids of their rows. Each group is in the file of its name.
using Handlers = std::map<std::string_view, Answered (*)(const Call*)>;
Handlers conversation_handlers();
Handlers review_handlers();
Handlers boundary_handlers();
Handlers content_handlers();
Handlers disk_handlers();
Handlers server_handlers();
const Handlers& all_handlers();

Answered run(std::string_view id, const Call* call);

}  // namespace carrel::operations

#include "services/turns/turn_records.h"

#include "lib/base/text.h"
#include "model/text/excerpt.h"

namespace carrel::turns {
namespace {

constexpr int64_t kMostRecalledTurns = 200;
constexpr size_t kLongestRecollection = size_t{96} << 10U;

}  // namespace

std::shared_ptr<TurnSlot> TurnRecords::turn_slot_of(const ConversationKey& key) {
  Lendable<TurnSlot>& slot = slots_[key];
  if (!slot) slot = Lendable(std::make_shared<TurnSlot>(services_.loop));
  return slot.lend();
}

std::shared_ptr<Turn> TurnRecords::turn_at(const ConversationKey& key) const {
  const auto found = slots_.find(key);
  return found != slots_.end() ? found->second->turn : nullptr;
}

// Needs the grant 'shell', because a turn's events quote its commands and their output.
Task<Result<ConversationKey>> TurnRecords::check_access(Who who, std::string conversation) {
  return services_.conversations.key_for_shell(who, std::move(conversation));
}

Task<Result<Budgets::Lease>> TurnRecords::room_for(db::StoredTurn row, int64_t most_events) {
  constexpr size_t kCopies = 4;
  CARREL_CO_TRY(const auto size,
                co_await queries_.measure_turn(row.conversation, row.id, most_events));
  co_return co_await services_.budgets.room_for_bytes(row.conversation, kCopies * size.value_or(0));
}

Task<Result<std::shared_ptr<TurnLog>>> TurnRecords::read(db::StoredTurn row) {
  services_.event_log.flush();
  CARREL_CO_TRY(Budgets::Lease room, co_await room_for(row, INT32_MAX));
  CARREL_CO_TRY(std::vector<AuditEvent> events,
                co_await queries_.list_turn_events(row.conversation, row.id));
  const auto log = std::make_shared<TurnLog>(log_parts(), row);
  co_await log->load(std::move(events), std::move(room));
  co_return log;
}

Task<Result<std::shared_ptr<TurnLog>>> TurnRecords::load(TurnSlot* slot, ConversationKey key,
                                                         std::string id) {
  if (slot->turn && (id.empty() || slot->turn->log()->row().id == id)) co_return slot->turn->log();
  std::optional<db::StoredTurn> row;
  if (id.empty()) {
    CARREL_CO_TRY(const auto latest, co_await queries_.list_turns(key, 1));
    if (!latest.empty()) row = latest.front();
  } else {
    CARREL_CO_TRY(row, co_await queries_.find_turn(key, id));
  }
  if (!row) co_return nullptr;
  CARREL_CO_TRY(const std::shared_ptr<TurnLog> log, co_await read(*row));
  if (row->state != db::StoredTurn::State::open) co_return log;
  // The database says that the turn is running, but no Turn is driving it.
  const bool has_outcome =
      !log->events().empty() && text_at(&log->events().back(), "type") == "outcome";
  if (!has_outcome && log->outcome().status() != TurnStatus::paused) {
    log->add_failure({{Code::harness_failed,
                       concat("the daemon ended during the turn, whose last heartbeat was at ",
                              format_time(row->heartbeat_ms)),
                       "the files and the events so far are kept"},
                      true});
  }
  co_await log->conclude();
  co_return log;
}

Task<std::string> TurnRecords::recall(const TurnLog* current, std::string after,
                                      std::string files) {
  if (current->row().conversation.id.empty()) co_return "";
  const auto rows =
      co_await queries_.list_turns(current->row().conversation, kMostRecalledTurns + 2);
  std::deque<std::string> told;
  size_t size = 0;
  for (const db::StoredTurn& row : rows.value_or(std::vector<db::StoredTurn>())) {
    if (row.id == after) break;
    if (row.id == current->row().id) continue;
    const auto log = co_await read(row);
    const std::string text =
        log ? transcript_of((*log)->events(), files) : "(A turn could not be read.)";
    if (std::ssize(told) == kMostRecalledTurns ||
        (!told.empty() && size + text.size() > kLongestRecollection)) {
      told.emplace_front("(Earlier turns are left out.)");
      break;
    }
    size += text.size();
    if (!text.empty()) told.push_front(data_excerpt(text, 2 * kLongestRecollection));
  }
  if (!rows) told.emplace_back("(The record could not be read.)");
  co_return join(told, "\n\n");
}

}  // namespace carrel::turns

#include "db/postgres.h"

#include <endian.h>
#include <libpq-fe.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <cstring>
#include "db/migrations.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"

namespace carrel::db {

namespace {

using namespace std::chrono_literals;

constexpr auto kReconnectionPause = 250ms;
constexpr Oid kByteaType = 17;
constexpr Oid kBigintType = 20;

// A node that stalls in the middle of a write must not keep others from taking over.
constexpr const char* kSessionSettings =
    "SET client_min_messages = error; SET idle_in_transaction_session_timeout = '5s'; SET "
    "default_transaction_isolation = 'read committed'";

// carrel_hold keeps the node's epoch from being raised until the transaction ends, without blocking
// lease renewals. json_extract replaces NUL escapes, which an event's JSON may contain and
// PostgreSQL refuses.
constexpr const char* kFunctions = R"(
  CREATE TABLE IF NOT EXISTS schema_version (version BIGINT NOT NULL);
  INSERT INTO schema_version VALUES (0);
  CREATE FUNCTION carrel_now() RETURNS BIGINT LANGUAGE sql AS
    'SELECT (extract(epoch FROM clock_timestamp()) * 1000)::BIGINT';
  CREATE FUNCTION carrel_hold(node BYTEA, held BIGINT) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    PERFORM FROM nodes WHERE id = node AND epoch = held FOR KEY SHARE;
    IF NOT FOUND THEN RAISE EXCEPTION 'stale epoch' USING ERRCODE = 'CRL01'; END IF;
  END $$;
  CREATE FUNCTION json_extract(details BYTEA, path TEXT) RETURNS BYTEA LANGUAGE sql AS $$
    SELECT convert_to(regexp_replace(convert_from(details, 'UTF8'), '(?<!\\)((?:\\\\)*)\\u0000',
                                     '\1\\u0001', 'g')::json ->> substr(path, 3), 'UTF8')
  $$)";

class PostgresRow final : public Row {
 public:
  PostgresRow(const PGresult* answer, int row) : answer_(answer), row_(row) {}

  int64_t number(int column) const override {
    const std::string bytes = text(column);
    // json_extract returns a boolean as text.
    if (::PQftype(answer_, column) == kByteaType) return bytes == "true" ? 1 : 0;
    uint64_t value = 0;
    for (const char byte : bytes) value = (value << 8U) | static_cast<uint8_t>(byte);
    return static_cast<int64_t>(value);
  }

  std::string text(int column) const override {
    return {::PQgetvalue(answer_, row_, column),
            static_cast<size_t>(::PQgetlength(answer_, row_, column))};
  }

 private:
  const PGresult* answer_;
  int row_;
};

std::string first_line_of(const char* text) {
  const auto lines = split(text, '\n');
  return lines.empty() ? "the connection ended" : printable(trim(lines.front()));
}

// Checks the URL here, because libpq's own error messages quote it, including the password.
Result<> check_url(const std::string& url) {
  const std::string_view rest = std::string_view(url).substr(0, url.find('?'));
  const size_t login_end = rest.rfind('@');
  const size_t start = rest.find("://") + 3;
  const bool has_scheme = url.starts_with("postgres://") || url.starts_with("postgresql://");
  const bool is_ambiguous =
      url.find('@', rest.size()) != std::string::npos ||
      (login_end != std::string_view::npos && rest.find_first_of("@/", start) != login_end);
  PQconninfoOption* options =
      has_scheme && !is_ambiguous ? ::PQconninfoParse(url.c_str(), nullptr) : nullptr;
  ::PQconninfoFree(options);
  if (options != nullptr) return {};
  return fail(Code::invalid_request, "the database's URL is malformed",
              "write postgres://USER:PASSWORD@HOST:PORT/NAME, with any @, /, ? or % of a password "
              "as %40, %2F, %3F or %25");
}

void replace_each(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
}

}  // namespace

std::string with_numbered_parameters(std::string_view sql) {
  std::string text;
  int count = 0;
  for (size_t i = 0; i < sql.size(); ++i) {
    const bool is_numbered = i + 1 < sql.size() && sql[i + 1] >= '0' && sql[i + 1] <= '9';
    text += sql[i] != '?' ? std::string(1, sql[i]) : is_numbered ? "$" : concat("$", ++count);
  }
  return text;
}

// TEXT becomes BYTEA, since ids and paths may contain any bytes and must sort as they do in SQLite.
std::string with_postgres_types(std::string_view migration) {
  std::string text(migration);
  replace_each(text, " TEXT", " BYTEA");
  replace_each(text, " INTEGER", " BIGINT");
  replace_each(text, ", WITHOUT ROWID", "");
  replace_each(text, ") STRICT", ")");
  return text;
}

Result<std::unique_ptr<Postgres>> Postgres::open(const std::string& url) {
  CARREL_CHECK(check_url(url));
  auto database = std::make_unique<Postgres>(url);
  const Result<> connected = database->connect();
  if (!connected)
    return fail(connected.error().code, connected.error().message,
                "check the URL, and that the database exists");
  // The lock keeps nodes that start together from migrating at the same time.
  CARREL_CHECK(database->script("SELECT pg_advisory_lock(109270232860012)"));
  CARREL_CHECK(migrate(*database, migrations()));
  CARREL_CHECK(database->script("SELECT pg_advisory_unlock_all()"));
  return database;
}

std::unexpected<Error> Postgres::disconnect(std::string_view cause) {
  outage_ = {Code::daemon_unavailable, concat("the database cannot be reached: ", cause),
             "try again"};
  connection_.reset();
  prepared_.clear();
  next_attempt_ = Clock::now() + kReconnectionPause;
  return std::unexpected(outage_);
}

Result<> Postgres::connect() {
  // Between statements, a server sends data only when it is closing the connection.
  pollfd farewell{connection_ ? ::PQsocket(connection_.get()) : -1, POLLIN, 0};
  if (connection_ && !in_transaction_ && ::poll(&farewell, 1, 0) > 0) {
    std::ignore = disconnect("it ended the connection");
    next_attempt_ = {};
  }
  if (connection_) return {};
  if (in_transaction_ || Clock::now() < next_attempt_) return std::unexpected(outage_);
  // The URL comes last, so that its options override the defaults before it.
  const std::array<const char*, 6> names{"connect_timeout",
                                         "fallback_application_name",
                                         "target_session_attrs",
                                         "client_encoding",
                                         "dbname",
                                         nullptr};
  const std::array<const char*, 6> values{"2",    "carrel",     "read-write",
                                          "UTF8", url_.c_str(), nullptr};
  connection_ = {::PQconnectdbParams(names.data(), values.data(), 1), ::PQfinish};
  if (::PQstatus(connection_.get()) != CONNECTION_OK)
    return disconnect(first_line_of(::PQerrorMessage(connection_.get())));
  ::PQsetnonblocking(connection_.get(), 1);
  CARREL_CHECK(finish(::PQsendQuery(connection_.get(), kSessionSettings)));
  return {};
}

// Waits with a deadline, because a server that is cut off from the network produces no error.
Result<Postgres::Answer> Postgres::finish(int sent) {
  PGconn* connection = connection_.get();
  const auto deadline = Clock::now() + patience_;
  Answer last(nullptr, ::PQclear);
  for (bool is_sound = sent == 1;;) {
    const int unsent = is_sound ? ::PQflush(connection) : -1;
    if (unsent < 0) return disconnect(first_line_of(::PQerrorMessage(connection)));
    if (unsent == 0 && ::PQisBusy(connection) == 0) {
      PGresult* next = ::PQgetResult(connection);
      if (next == nullptr) break;
      last.reset(next);
      continue;
    }
    pollfd socket{::PQsocket(connection),
                  static_cast<short>(unsent > 0 ? POLLIN | POLLOUT : POLLIN), 0};
    const auto left = std::max<int64_t>((deadline - Clock::now()) / 1ms, 0);
    if (::poll(&socket, 1, static_cast<int>(left)) == 0)
      return disconnect("it did not answer in time");
    is_sound = ::PQconsumeInput(connection) == 1;
  }
  const ExecStatusType status = ::PQresultStatus(last.get());
  if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return last;
  const char* field = ::PQresultErrorField(last.get(), PG_DIAG_SQLSTATE);
  const std::string_view state = field != nullptr ? field : "08";
  const std::string said = first_line_of(::PQresultErrorMessage(last.get()));
  if (state == "CRL01")
    return fail(Code::node_unavailable, "this node was taken for lost, and owns nothing now",
                "try again");
  // These SQLSTATE classes mean a broken connection, a server that is stopping, and a server that
  // is no longer the primary.
  if (state.starts_with("08") || state.starts_with("57") || state.starts_with("25"))
    return disconnect(said);
  if (state.starts_with("40"))
    return fail(Code::daemon_unavailable, "the database: " + said, "try again");
  return fail(Code::io_error, "the database: " + said, "see its log");
}

Result<> Postgres::script(const std::string& sql) {
  CARREL_CHECK(connect());
  CARREL_CHECK(finish(::PQsendQuery(connection_.get(), sql.c_str())));
  return {};
}

Result<> Postgres::execute(std::string_view sql, std::span<const Value> values,
                           const OnRow& on_row) {
  if (epoch_ && !in_transaction_ && !sql.starts_with("SELECT"))
    return transaction([&] { return execute(sql, values, on_row); });
  CARREL_CHECK(connect());
  std::vector<uint64_t> numbers(values.size());
  std::vector<const char*> places(values.size());
  std::vector<int> sizes(values.size(), sizeof(uint64_t));
  std::vector<Oid> types(values.size(), kBigintType);
  for (size_t i = 0; i < values.size(); ++i) {
    if (const auto* text = std::get_if<std::string_view>(&values[i])) {
      // A null pointer would bind NULL.
      places[i] = text->empty() ? "" : text->data();
      sizes[i] = static_cast<int>(text->size());
      types[i] = kByteaType;
    } else {
      numbers[i] = htobe64(static_cast<uint64_t>(std::get<int64_t>(values[i])));
      places[i] = reinterpret_cast<const char*>(&numbers[i]);
    }
  }
  const int count = static_cast<int>(values.size());
  auto known = prepared_.find(sql);
  if (known == prepared_.end()) {
    const std::string name = concat("s", prepared_.size());
    CARREL_CHECK(
        finish(::PQsendPrepare(connection_.get(), name.c_str(),
                               with_numbered_parameters(sql).c_str(), count, types.data())));
    known = prepared_.emplace(sql, name).first;
  }
  const std::vector<int> binary(values.size(), 1);
  CARREL_TRY(const Answer answer,
             finish(::PQsendQueryPrepared(connection_.get(), known->second.c_str(), count,
                                          places.data(), sizes.data(), binary.data(), 1)));
  for (int row = 0; on_row && row < ::PQntuples(answer.get()); ++row)
    on_row(PostgresRow(answer.get(), row));
  return {};
}

Result<> Postgres::transact(const std::function<Result<>()>& work, Durability durability) {
  Result<> outcome = script(concat(
      "BEGIN", durability == Durability::unsynced ? "; SET LOCAL synchronous_commit = off" : "",
      epoch_ ? concat("; SELECT carrel_hold(decode('", to_hex(epoch_->node), "', 'hex'), ",
                      epoch_->number, ")")
             : ""));
  in_transaction_ = true;
  const AtExit ended([this] { in_transaction_ = false; });
  if (outcome) outcome = work();
  if (outcome) return script("COMMIT");
  std::ignore = script("ROLLBACK");
  return outcome;
}

Result<size_t> Postgres::version() {
  bool is_blank = true;
  CARREL_CHECK(query("SELECT 1 WHERE to_regclass('schema_version') IS NOT NULL", {},
                     [&](const Row&) { is_blank = false; }));
  if (is_blank) CARREL_CHECK(script(kFunctions));
  size_t version = 0;
  CARREL_CHECK(query("SELECT version FROM schema_version", {},
                     [&](const Row& row) { version = static_cast<size_t>(row.number(0)); }));
  return version;
}

Result<> Postgres::advance(std::string_view step, size_t version) {
  return script(
      concat(with_postgres_types(step), "; UPDATE schema_version SET version = ", version));
}

std::string Postgres::own_address() const {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  std::array<char, NI_MAXHOST> host{};
  auto* place = reinterpret_cast<sockaddr*>(&address);
  const bool is_known =
      ::getsockname(::PQsocket(connection_.get()), place, &size) == 0 &&
      address.ss_family != AF_UNIX &&
      ::getnameinfo(place, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) == 0;
  return is_known ? host.data() : "127.0.0.1";
}

}  // namespace carrel::db

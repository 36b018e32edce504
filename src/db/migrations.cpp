#include "db/migrations.h"

#include <array>

#include "lib/base/text.h"

namespace carrel::db {

std::span<const std::string_view> migrations() {
  static constexpr auto kMigrations = std::to_array<std::string_view>({
      R"(
      CREATE TABLE environment_revisions (
        name TEXT NOT NULL,
        revision INTEGER NOT NULL,
        path TEXT NOT NULL,
        source TEXT NOT NULL,
        created_ms INTEGER NOT NULL,
        PRIMARY KEY (name, revision)
      ) STRICT;
      CREATE TABLE conversations (
        tenant TEXT NOT NULL,
        id TEXT NOT NULL,
        environment TEXT NOT NULL,
        provider TEXT NOT NULL,
        image TEXT NOT NULL,
        disk TEXT NOT NULL,
        generation INTEGER NOT NULL,
        created_ms INTEGER NOT NULL,
        PRIMARY KEY (tenant, id)
      ) STRICT;
      )",
      R"(
      ALTER TABLE conversations ADD COLUMN discarded_disk TEXT NOT NULL DEFAULT '';
      ALTER TABLE conversations ADD COLUMN last_active_ms INTEGER NOT NULL DEFAULT 0;
      ALTER TABLE conversations ADD COLUMN awake INTEGER NOT NULL DEFAULT 1;
      ALTER TABLE conversations ADD COLUMN sleep_after_ms INTEGER NOT NULL DEFAULT 900000;
      ALTER TABLE conversations ADD COLUMN reset_after_ms INTEGER NOT NULL DEFAULT 604800000;
      CREATE TABLE notices (
        tenant TEXT NOT NULL,
        conversation TEXT NOT NULL,
        position INTEGER NOT NULL,
        id TEXT NOT NULL,
        reason INTEGER NOT NULL,
        audience INTEGER NOT NULL,
        text TEXT NOT NULL,
        generation INTEGER NOT NULL,
        PRIMARY KEY (tenant, conversation, position),
        FOREIGN KEY (tenant, conversation) REFERENCES conversations ON DELETE CASCADE
      ) STRICT;
      )",
      R"(
      ALTER TABLE conversations ADD COLUMN image_digest TEXT NOT NULL DEFAULT 'host';
      ALTER TABLE conversations ADD COLUMN stale_digest TEXT NOT NULL DEFAULT '';
      CREATE TABLE snapshots (
        tenant TEXT NOT NULL,
        conversation TEXT NOT NULL,
        name TEXT NOT NULL,
        disk TEXT NOT NULL,
        image TEXT NOT NULL,
        image_digest TEXT NOT NULL,
        generation INTEGER NOT NULL,
        created_ms INTEGER NOT NULL,
        PRIMARY KEY (tenant, conversation, name),
        FOREIGN KEY (tenant, conversation) REFERENCES conversations ON DELETE CASCADE
      ) STRICT;
      CREATE TABLE events (
        tenant TEXT NOT NULL,
        conversation TEXT NOT NULL,
        seq INTEGER NOT NULL,
        time_ms INTEGER NOT NULL,
        type TEXT NOT NULL,
        details TEXT NOT NULL,
        PRIMARY KEY (tenant, conversation, seq),
        FOREIGN KEY (tenant, conversation) REFERENCES conversations ON DELETE CASCADE
      ) STRICT;
      CREATE TABLE images (
        digest TEXT PRIMARY KEY,
        on_host INTEGER NOT NULL,
        has_bash INTEGER NOT NULL,
        size INTEGER NOT NULL
      ) STRICT;
      CREATE TABLE image_parts (
        digest TEXT NOT NULL REFERENCES images ON DELETE CASCADE,
        list INTEGER NOT NULL,
        position INTEGER NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (digest, list, position)
      ) STRICT;
      CREATE TABLE image_names (
        name TEXT PRIMARY KEY,
        digest TEXT NOT NULL REFERENCES images,
        created_ms INTEGER NOT NULL
      ) STRICT;
      CREATE TABLE tokens (
        id TEXT PRIMARY KEY,
        hash TEXT NOT NULL,
        tenant TEXT NOT NULL,
        admin INTEGER NOT NULL,
        environments TEXT NOT NULL,
        conversation TEXT NOT NULL,
        grants TEXT NOT NULL,
        created_ms INTEGER NOT NULL,
        expires_ms INTEGER NOT NULL,
        revoked_ms INTEGER NOT NULL
      ) STRICT;
      )",
      R"(
      CREATE TABLE additions (
        tenant TEXT NOT NULL,
        conversation TEXT NOT NULL,
        position INTEGER NOT NULL,
        kind INTEGER NOT NULL,
        target TEXT NOT NULL,
        source TEXT NOT NULL,
        writable INTEGER NOT NULL,
        PRIMARY KEY (tenant, conversation, position),
        FOREIGN KEY (tenant, conversation) REFERENCES conversations ON DELETE CASCADE
      ) STRICT;
      CREATE TABLE secrets (
        name TEXT PRIMARY KEY,
        sealed TEXT NOT NULL,
        updated_ms INTEGER NOT NULL
      ) STRICT;
      )",
      R"(
      ALTER TABLE conversations ADD COLUMN bundles TEXT NOT NULL DEFAULT '';
      CREATE TABLE bundles (
        store TEXT NOT NULL,
        digest TEXT NOT NULL,
        name TEXT NOT NULL,
        size INTEGER NOT NULL,
        created_ms INTEGER NOT NULL,
        signatures TEXT NOT NULL,
        PRIMARY KEY (store, digest)
      ) STRICT;
      CREATE TABLE bundle_tags (
        store TEXT NOT NULL,
        name TEXT NOT NULL,
        tag TEXT NOT NULL,
        digest TEXT NOT NULL,
        PRIMARY KEY (store, name, tag),
        FOREIGN KEY (store, digest) REFERENCES bundles ON DELETE CASCADE
      ) STRICT;
      )",
      R"(
      ALTER TABLE events ADD COLUMN turn TEXT;
      CREATE INDEX events_of_turns ON events (tenant, conversation, turn, seq) WHERE turn IS NOT NULL;
      CREATE TABLE turns (
        tenant TEXT NOT NULL,
        conversation TEXT NOT NULL,
        id TEXT NOT NULL,
        number INTEGER NOT NULL,
        harness TEXT NOT NULL,
        state INTEGER NOT NULL,
        created_ms INTEGER NOT NULL,
        heartbeat_ms INTEGER NOT NULL,
        PRIMARY KEY (tenant, conversation, id),
        UNIQUE (tenant, conversation, number),
        FOREIGN KEY (tenant, conversation) REFERENCES conversations ON DELETE CASCADE
      ) STRICT;
      CREATE INDEX open_turns ON turns (state) WHERE state = 0;
      CREATE TABLE activations (
        tenant TEXT NOT NULL,
        conversation TEXT NOT NULL,
        id TEXT NOT NULL,
        turn TEXT NOT NULL,
        after_seq INTEGER NOT NULL,
        PRIMARY KEY (tenant, conversation, id),
        FOREIGN KEY (tenant, conversation, turn) REFERENCES turns ON DELETE CASCADE
      ) STRICT;
      )",
      R"(
      CREATE TABLE bookings (
        tenant TEXT NOT NULL,
        conversation TEXT PRIMARY KEY,
        state INTEGER NOT NULL,
        at_end INTEGER NOT NULL,
        resumes_on_use INTEGER NOT NULL,
        started_ms INTEGER NOT NULL,
        end_ms INTEGER NOT NULL,
        term_ms INTEGER NOT NULL,
        template TEXT NOT NULL,
        image TEXT NOT NULL,
        source TEXT NOT NULL,
        public_ports INTEGER NOT NULL,
        host_mask TEXT NOT NULL,
        request_key TEXT NOT NULL,
        request_hash TEXT NOT NULL,
        untold_loss TEXT NOT NULL,
        sealed TEXT NOT NULL,
        FOREIGN KEY (tenant, conversation) REFERENCES conversations ON DELETE CASCADE
      ) STRICT, WITHOUT ROWID;
      CREATE TABLE booking_parts (
        conversation TEXT NOT NULL REFERENCES bookings ON DELETE CASCADE,
        position INTEGER NOT NULL,
        list INTEGER NOT NULL,
        name TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (conversation, position)
      ) STRICT, WITHOUT ROWID;
      )",
      R"(
      CREATE TABLE sites (
        id TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        host TEXT NOT NULL,
        options TEXT NOT NULL,
        place TEXT NOT NULL,
        node TEXT NOT NULL
      ) STRICT;
      CREATE TABLE remote_disks (
        disk TEXT PRIMARY KEY,
        site TEXT NOT NULL REFERENCES sites ON DELETE CASCADE,
        doomed INTEGER NOT NULL
      ) STRICT;
      CREATE TABLE rentals (
        name TEXT PRIMARY KEY,
        install TEXT NOT NULL,
        id TEXT NOT NULL,
        running INTEGER NOT NULL,
        doubt_until_ms INTEGER NOT NULL,
        kind TEXT NOT NULL,
        url TEXT NOT NULL,
        api_key TEXT NOT NULL,
        connect TEXT NOT NULL,
        stop TEXT NOT NULL,
        destroy TEXT NOT NULL,
        folder TEXT NOT NULL,
        account TEXT NOT NULL
      ) STRICT;
      CREATE INDEX IF NOT EXISTS outcomes ON events (time_ms) WHERE type = 'outcome';
      )",
      R"(
      CREATE TABLE cluster_facts (
        id INTEGER PRIMARY KEY,
        link_key TEXT NOT NULL,
        key_check TEXT NOT NULL,
        bucket TEXT NOT NULL,
        whole_range INTEGER NOT NULL,
        revision INTEGER NOT NULL
      ) STRICT;
      CREATE TABLE nodes (
        id TEXT PRIMARY KEY,
        epoch INTEGER NOT NULL,
        name TEXT NOT NULL,
        address TEXT NOT NULL,
        version TEXT NOT NULL,
        state INTEGER NOT NULL,
        lease_until_ms INTEGER NOT NULL,
        sandboxes INTEGER NOT NULL,
        capacity INTEGER NOT NULL,
        UNIQUE (id, epoch)
      ) STRICT;
      CREATE TABLE owners (
        tenant TEXT NOT NULL,
        conversation TEXT NOT NULL,
        node TEXT NOT NULL,
        next_look_ms INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (tenant, conversation)
      ) STRICT;
      CREATE INDEX owners_by_node ON owners (node);
      CREATE INDEX owners_to_look_at ON owners (next_look_ms) WHERE next_look_ms > 0;
      CREATE TABLE changes (
        seq INTEGER PRIMARY KEY,
        node TEXT NOT NULL,
        topic INTEGER NOT NULL,
        name TEXT NOT NULL,
        time_ms INTEGER NOT NULL
      ) STRICT;
      CREATE TABLE saved_trees (
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        object TEXT NOT NULL,
        digest TEXT NOT NULL,
        generation INTEGER NOT NULL,
        saved_ms INTEGER NOT NULL,
        PRIMARY KEY (kind, name)
      ) STRICT;
      CREATE TABLE chores (
        node TEXT NOT NULL,
        subject TEXT NOT NULL,
        due_ms INTEGER NOT NULL,
        awaits TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (node, subject)
      ) STRICT;
      CREATE INDEX chores_that_wait ON chores (awaits);
      )",
      R"(
      ALTER TABLE additions RENAME COLUMN writable TO mode;
      )",
      R"(
      CREATE TABLE jobs (
        tenant TEXT NOT NULL,
        conversation TEXT NOT NULL,
        id TEXT NOT NULL,
        command TEXT NOT NULL,
        is_terminal INTEGER NOT NULL,
        state INTEGER NOT NULL,
        exit_code INTEGER NOT NULL,
        started_ms INTEGER NOT NULL,
        ended_ms INTEGER NOT NULL,
        read_bytes INTEGER NOT NULL,
        remarks TEXT NOT NULL,
        PRIMARY KEY (tenant, conversation, id),
        FOREIGN KEY (tenant, conversation) REFERENCES conversations ON DELETE CASCADE
      ) STRICT;
      CREATE INDEX prompts ON events (tenant, conversation, seq) WHERE type IN ('turn', 'prompt');
      )",
      R"(
      CREATE TABLE connections (
        tenant TEXT NOT NULL,
        conversation TEXT NOT NULL,
        target TEXT NOT NULL,
        entry TEXT NOT NULL,
        made INTEGER NOT NULL,
        failed INTEGER NOT NULL,
        sent_bytes INTEGER NOT NULL,
        received_bytes INTEGER NOT NULL,
        last_ms INTEGER NOT NULL,
        PRIMARY KEY (tenant, conversation, target),
        FOREIGN KEY (tenant, conversation) REFERENCES conversations ON DELETE CASCADE
      ) STRICT;
      )",
      R"(
      ALTER TABLE tokens ADD COLUMN label TEXT NOT NULL DEFAULT '';
      CREATE TABLE turn_outcomes (
        turn TEXT PRIMARY KEY,
        time_ms INTEGER NOT NULL,
        status TEXT NOT NULL
      ) STRICT, WITHOUT ROWID;
      CREATE INDEX turn_outcomes_by_time ON turn_outcomes (time_ms);
      INSERT INTO turn_outcomes
        SELECT turn, time_ms, json_extract(details, '$.status') FROM events AS one
        WHERE type = 'outcome' AND turn IS NOT NULL
          AND time_ms >= (SELECT max(time_ms) FROM events WHERE type = 'outcome') - 86400000
          AND NOT EXISTS (SELECT 1 FROM events WHERE tenant = one.tenant
            AND conversation = one.conversation AND turn = one.turn AND seq > one.seq
            AND type = 'outcome')
        ON CONFLICT DO NOTHING;
      DROP INDEX IF EXISTS outcomes;
      )",
  });
  return kMigrations;
}

Result<> migrate(Database& database, std::span<const std::string_view> steps) {
  CARREL_TRY(size_t version, database.version());
  if (version > steps.size()) {
    return fail(Code::version_mismatch,
                concat("the database has version ", version, ", and this Carrel knows only up to ",
                       steps.size()),
                "use the newer Carrel that wrote it, or another CARREL_HOME");
  }
  for (; version < steps.size(); ++version) {
    CARREL_CHECK(
        database.transaction([&] { return database.advance(steps[version], version + 1); }));
  }
  return {};
}

}  // namespace carrel::db

import { useMutation, useQuery } from "@tanstack/react-query";
import { lazy, Suspense, useState } from "react";

import { api, ApiError, dataOf, hasCode, rawBody } from "../api/client";
import { ON_REQUEST } from "../api/queryClient";
import type { Environment } from "../api/types";
import { useDraft } from "../lib/drafts";
import { hrefOf, replaceWith, useRoute } from "../lib/route";
import { ErrorNote } from "../ui/ErrorNote";
import { Exact } from "../ui/Exact";
import { Field } from "../ui/Field";
import { Loaded, Loading } from "../ui/Loaded";
import { PageHeader } from "../ui/PageHeader";
import { CheckResult } from "./CheckResult";
import { OldMounts } from "./OldMounts";
import { useEnvironmentCheck } from "./useEnvironmentCheck";

const TomlEditor = lazy(() => import("./TomlEditor"));

const TEMPLATE = `image = "host"

[network]
allow = []

[lifetime]
sleep_after = "15m"
`;

const BUILT_IN = "# The built-in environment sets nothing. Saving replaces it.\n";

const fetchEnvironment = (name: string) =>
  dataOf(api.GET("/v1/environments/{name}", { params: { path: { name } } }));

/** Refuses to write over a revision that the editor has not shown. */
async function store(name: string, source: string, editedRevision: number) {
  const stored = await fetchEnvironment(name).catch((error: unknown) => {
    if (!hasCode(error, "not_found")) throw error;
  });
  if (stored && stored.revision !== editedRevision)
    throw new ApiError({
      code: "conflict",
      message: `${name} is stored as revision ${stored.revision}, which is not the one you edited`,
      hint: "copy your text, drop your edits, and open that environment afresh",
    });
  const params = { path: { name } };
  return dataOf(
    api.PUT("/v1/environments/{name}", { params, ...rawBody(source, "application/toml") }),
  );
}

export function EnvironmentPage() {
  const { name } = useRoute().params;
  return name ? <Stored key={name} name={name} /> : <Editing />;
}

function Stored({ name }: { name: string }) {
  const query = useQuery({
    ...ON_REQUEST,
    queryKey: ["environment", name],
    queryFn: () => fetchEnvironment(name),
  });
  return <Loaded query={query}>{(environment) => <Editing opened={environment} />}</Loaded>;
}

interface Draft {
  name: string;
  source: string;
  /** The stored revision that the edits began from. */
  revision: number;
}

function Editing({ opened }: { opened?: Environment }) {
  const [stored, setStored] = useState(opened);
  const [draft, setDraft] = useDraft<Draft>(`environment ${opened?.name ?? ""}`);
  const [timesDropped, setTimesDropped] = useState(0);
  const unedited = {
    name: stored?.name ?? "",
    source: stored ? (stored.source ?? BUILT_IN) : TEMPLATE,
    revision: stored?.revision ?? 0,
  };
  const { name, source, revision } = draft ?? unedited;
  const check = useEnvironmentCheck(name.trim(), source);
  const save = useMutation({
    mutationFn: () => store(name.trim(), source, revision),
    onSuccess: (saved) => {
      setStored(saved);
      // What was typed while it was being saved stays.
      setDraft(source === saved.source ? undefined : { name, source, revision: saved.revision });
    },
  });
  function edit(changes: Partial<Draft>) {
    const next = { name, source, revision, ...changes };
    setDraft(next.name === unedited.name && next.source === unedited.source ? undefined : next);
    if (save.isError) save.reset();
  }
  function dropEdits() {
    setDraft(undefined);
    setTimesDropped(timesDropped + 1);
    save.reset();
  }
  const showStored = (saved: Environment) =>
    !opened && replaceWith(hrefOf("environment", { name: saved.name }));
  const changed = !stored || !!draft;
  return (
    <div className="stack">
      <PageHeader title={opened ? `Environment ${opened.name}` : "New environment"}>
        <span className="muted" role="status">
          {changed ? "Not saved" : stored.revision ? `Revision ${stored.revision}` : "Built in"}
        </span>
        {draft && <button onClick={dropEdits}>Drop the edits</button>}
        <button
          className="primary"
          disabled={!changed || !name.trim() || save.isPending}
          onClick={() => save.mutate(undefined, { onSuccess: showStored })}
        >
          Save
        </button>
      </PageHeader>
      <ErrorNote error={save.error} />
      {opened && <OldMounts environment={opened.name} />}
      <div className="halves">
        <div className="stack">
          {!opened && (
            <Field
              label="Name"
              value={name}
              onChange={({ target }) => edit({ name: target.value })}
            />
          )}
          <Suspense fallback={<Loading />}>
            <TomlEditor
              key={timesDropped}
              initial={source}
              problem={check.problem}
              onChange={(text) => edit({ source: text })}
            />
          </Suspense>
          <small>
            Saving changes every conversation that has this environment, but a running sandbox keeps
            its mounts and bundles until it sleeps.
          </small>
          {stored?.file && (
            <small>
              It came from <Exact>{stored.file}</Exact>, where its relative paths start. Saving
              leaves that file alone, and the file's next use replaces this text.
            </small>
          )}
        </div>
        <CheckResult check={check} />
      </div>
    </div>
  );
}

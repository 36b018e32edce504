import { useMutation, useQuery } from "@tanstack/react-query";
import { lazy, Suspense, useState } from "react";

import { api, ApiError, dataOf, hasCode, rawBody } from "../api/client";
import { ON_REQUEST } from "../api/queryClient";
import type { Environment } from "../api/types";
import { onSubmitted } from "../lib/forms";
import { hrefOf, replaceWith, useRoute } from "../lib/route";
import { ErrorNote } from "../ui/ErrorNote";
import { Field } from "../ui/Field";
import { Loaded, Loading } from "../ui/Loaded";
import { PageHeader } from "../ui/PageHeader";
import { CheckResult } from "./CheckResult";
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
      hint: "copy your text, and open that environment afresh",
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

function Editing({ opened }: { opened?: Environment }) {
  const [stored, setStored] = useState(opened);
  const [name, setName] = useState(opened?.name ?? "");
  const [source, setSource] = useState(opened ? (opened.source ?? BUILT_IN) : TEMPLATE);
  const check = useEnvironmentCheck(name, source);
  const save = useMutation({
    mutationFn: () => store(name, source, stored?.revision ?? 0),
    onSuccess: setStored,
  });
  const showStored = () => !opened && replaceWith(hrefOf("environment", { name }));
  const changed = !stored || source !== (stored.source ?? BUILT_IN);
  return (
    <form
      className="stack"
      onSubmit={onSubmitted(() => save.mutate(undefined, { onSuccess: showStored }))}
    >
      <PageHeader title={opened ? `Environment ${opened.name}` : "New environment"}>
        <span className="muted" role="status">
          {changed ? "Not saved" : stored.revision ? `Revision ${stored.revision}` : "Built in"}
        </span>
        <button className="primary" disabled={!changed || save.isPending}>
          Save
        </button>
      </PageHeader>
      <ErrorNote error={save.error} />
      <div className="halves">
        <div className="stack">
          {!opened && (
            <Field label="Name" required value={name} onChange={(e) => setName(e.target.value)} />
          )}
          <Suspense fallback={<Loading />}>
            <TomlEditor initial={source} problem={check.problem} onChange={setSource} />
          </Suspense>
          <small>Saving changes every conversation that has this environment.</small>
        </div>
        <CheckResult check={check} />
      </div>
    </form>
  );
}

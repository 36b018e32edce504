import { type Address, paramsOf } from "../api/address";
import { api, dataOf } from "../api/client";
import type { Applied, Change } from "../api/types";
import { textIn } from "../lib/forms";
import { useSession } from "../shell/session";
import { Exact } from "../ui/Exact";
import { Checkbox, Field } from "../ui/Field";
import { DialogButton } from "../ui/FormDialog";
import { EndsProcesses } from "./EndsProcesses";
import { pathOf, refreshChanges } from "./queries";

const CHANGES = "/v1/conversations/{id}/changes";

export type OnApplied = (applied: Applied, branch?: string) => void;

interface Props {
  address: Address;
  /** Without one, it is for all the changes. */
  change?: Change;
  onApplied: OnApplied;
}

const subjectOf = (change?: Change) => (change ? <Exact>{change.path}</Exact> : "all the changes");

export function ApplyButton({ address, change, onApplied }: Props) {
  const { admin } = useSession();
  async function apply(form: FormData) {
    const body = { paths: change && [pathOf(change)], force: form.has("force") };
    onApplied(await dataOf(api.POST(`${CHANGES}/apply`, { params: paramsOf(address), body })));
    await refreshChanges();
  }
  if (!admin) return null;
  return (
    <DialogButton
      primary={!change}
      label={change ? "Apply" : "Apply all"}
      subject={change?.path}
      title={<>Apply {subjectOf(change)} to your files?</>}
      submit="Apply"
      danger={change?.sensitive}
      action={apply}
    >
      {change?.sensitive && (
        <p className="note warn">
          Your machine could run this file without being asked. Read it first.
        </p>
      )}
      {!change && <p>Sensitive and ignored files are left, until you apply each by itself.</p>}
      <EndsProcesses address={address} />
      <Checkbox label="In a conflict, take the sandbox's version" name="force" />
    </DialogButton>
  );
}

export function BranchButton({ address, onApplied }: Props) {
  const { admin } = useSession();
  async function makeBranch(form: FormData) {
    const branch = textIn(form, "branch");
    // Without a name, the daemon would be asked for something else.
    if (!branch) throw new Error("the branch needs a name");
    const request = { params: paramsOf(address), body: { branch } };
    onApplied(await dataOf(api.POST(`${CHANGES}/apply`, request)), branch);
    await refreshChanges();
  }
  if (!admin) return null;
  return (
    <DialogButton
      label="Apply as a branch"
      title="Apply as a branch"
      submit="Make the branch"
      action={makeBranch}
    >
      <p>
        It gets the sandbox's commits and all its changes, <strong>sensitive files included</strong>
        . Your working tree stays as it is.
      </p>
      <Field label="Branch" name="branch" required />
    </DialogButton>
  );
}

export function DiscardButton({ address, change }: Omit<Props, "onApplied">) {
  async function discard() {
    const body = { paths: change && [pathOf(change)] };
    await api.POST(`${CHANGES}/discard`, { params: paramsOf(address), body });
    await refreshChanges();
  }
  return (
    <DialogButton
      label={change ? "Discard" : "Discard all"}
      subject={change?.path}
      title={<>Discard {subjectOf(change)}?</>}
      submit="Discard"
      danger
      action={discard}
    >
      <p>There is no undo. {!change && "The sandbox's commits and ignored files go too."}</p>
      <EndsProcesses address={address} />
    </DialogButton>
  );
}

export function UndoButton({ address }: { address: Address }) {
  return (
    <DialogButton
      label="Undo this turn"
      title="Undo this turn?"
      submit="Undo"
      danger
      action={() => api.POST(`${CHANGES}/undo`, { params: paramsOf(address) })}
    >
      <p>
        The review mounts go back to how they were before it, so{" "}
        <strong>later changes go too</strong>.
      </p>
      <EndsProcesses address={address} />
    </DialogButton>
  );
}

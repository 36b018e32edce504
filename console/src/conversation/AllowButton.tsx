import { type Address, paramsOf } from "../api/address";
import { api } from "../api/client";
import { textIn } from "../lib/forms";
import { useSession } from "../shell/session";
import { Exact } from "../ui/Exact";
import { Field } from "../ui/Field";
import { DialogButton } from "../ui/FormDialog";

const WORD = String.raw`(?:[\w./@+:-]|'[^']*'|\\')+`;
const ALLOW_COMMAND = new RegExp(String.raw`: carrel allow (?:-- )?${WORD} (${WORD})(?=$|;)`);

const unquoted = (word: string) => word.replace(/'([^']*)'|\\(')/g, "$1$2");

interface Remedied {
  kind: string;
  target: string;
  remedy: string;
}

/** What `allow` would take to lift a denial, if anything. A remedy may name a preset or a folder. */
export function allowanceFor({ kind, target, remedy }: Remedied) {
  if (kind !== "tool" && remedy.startsWith("a request for it was denied")) return target;
  const word = ALLOW_COMMAND.exec(remedy)?.[1];
  return word && unquoted(word);
}

export function AllowButton({ address, denial }: { address: Address; denial: Remedied }) {
  const { admin } = useSession();
  const target = allowanceFor(denial);
  if (!admin || !target) return null;
  const isNetwork = denial.kind === "network";
  return (
    <DialogButton
      label="Allow"
      subject={target}
      title={
        isNetwork ? (
          <>
            Allow <Exact>{target}</Exact>, or another target?
          </>
        ) : (
          <>
            Allow <Exact>{target}</Exact>?
          </>
        )
      }
      submit="Allow"
      action={(form) =>
        api.POST("/v1/conversations/{id}/allow", {
          params: paramsOf(address),
          body: { target: isNetwork ? textIn(form, "target") : target },
        })
      }
    >
      <p>
        {isNetwork
          ? "It is reached from the machine that runs Carrel, and a preset comes with that machine's logins."
          : "The agent can then read it, and change your real files there."}{" "}
        This holds for the rest of the conversation, and wakes its sandbox.
      </p>
      {isNetwork && (
        <Field
          label="Target"
          name="target"
          defaultValue={target}
          required
          help="A host without a port means ports 80 and 443. For another port, write HOST:PORT."
        />
      )}
    </DialogButton>
  );
}

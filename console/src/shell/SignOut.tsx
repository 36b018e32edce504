import { api } from "../api/client";
import { setCredential } from "../api/credential";
import { forgetDrafts } from "../lib/drafts";
import { Checkbox } from "../ui/Field";
import { DialogButton } from "../ui/FormDialog";
import { useSession } from "./session";
import { cameFromLink, forgetLinkTokens, revokeReplacedTokens } from "./signInLink";

async function signOut(form: FormData) {
  await revokeReplacedTokens();
  if (form.has("revoke")) await api.DELETE("/v1/session");
  forgetLinkTokens();
  forgetDrafts();
  setCredential({ state: "signed-out" });
}

export function SignOut() {
  const { id } = useSession();
  // A pasted token may be one that a product runs on, so only a link's is revoked by default.
  return (
    <DialogButton label="Sign out" title="Sign out?" submit="Sign out" action={signOut}>
      <p>
        This tab forgets the token <code>{id}</code> and all unsent text, and revokes the tokens of
        its earlier links. Revoking a token also ends the turns and terminals that it began,
        wherever it is used.
      </p>
      <Checkbox label="Revoke the token" name="revoke" defaultChecked={cameFromLink()} />
    </DialogButton>
  );
}

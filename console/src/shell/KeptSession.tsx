import { setCredential, useCredential } from "../api/credential";
import { useSession } from "./session";

/** Says that a sign-in link failed, since it may have been for someone else than this session. */
export function KeptSession() {
  const credential = useCredential();
  const { admin, tenant, id } = useSession();
  if (credential.state !== "signed-in" || !credential.keptBecause) return null;
  return (
    <div className="note warn row between" role="alert">
      <p>
        {credential.keptBecause} This tab is still signed in as{" "}
        {admin ? "an admin" : `the tenant ${tenant}`}, with the token <code>{id}</code>.
      </p>
      <button onClick={() => setCredential({ state: "signed-in", token: credential.token })}>
        Dismiss
      </button>
    </div>
  );
}

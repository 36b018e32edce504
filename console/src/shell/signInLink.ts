import { api, dataOf, hasCode } from "../api/client";
import { currentToken, setCredential } from "../api/credential";
import { hrefOf, replaceWith } from "../lib/route";

const STORAGE_KEY = "carrel.link-token-id";

export const cameFromLink = (tokenId: string) => sessionStorage.getItem(STORAGE_KEY) === tokenId;

async function redeemLink() {
  const code = /^#code=(.*)$/.exec(location.hash)?.[1];
  if (code === undefined) return;
  replaceWith(hrefOf("conversations"));
  const earlier = currentToken();
  setCredential({ state: "signing-in" });
  try {
    const { id, token } = await dataOf(api.POST("/v1/session", { body: { code } }));
    sessionStorage.setItem(STORAGE_KEY, id);
    setCredential({ state: "signed-in", token });
  } catch (error) {
    const why = hasCode(error, "unauthenticated")
      ? "That sign-in link has expired or was already used."
      : `Signing in failed: ${(error as Error).message}.`;
    // Any site can link here, so a bad code must not end a session.
    setCredential(
      earlier
        ? { state: "signed-in", token: earlier, keptBecause: why }
        : { state: "signed-out", why },
    );
  }
}

export function watchForSignInLinks() {
  void redeemLink();
  addEventListener("hashchange", () => void redeemLink());
}

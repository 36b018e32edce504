import { api, dataOf, hasCode } from "../api/client";
import { currentToken, setCredential } from "../api/credential";
import { hrefOf, replaceWith } from "../lib/route";

const STORAGE_KEY = "carrel.link-tokens";

/** The tokens that links have given this tab. A replaced one lives on, for the turns that it began. */
const linkTokens = () => JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]") as string[];

export const cameFromLink = () => linkTokens().includes(currentToken() ?? "");

export async function revokeReplacedTokens() {
  for (const token of linkTokens().filter((each) => each !== currentToken())) {
    const headers = { Authorization: `Bearer ${token}` };
    await api.DELETE("/v1/session", { headers }).catch((error: unknown) => {
      if (!hasCode(error, "unauthenticated")) throw error;
    });
  }
}

export const forgetLinkTokens = () => sessionStorage.removeItem(STORAGE_KEY);

async function redeemLink() {
  const code = /^#code=(.*)$/.exec(location.hash)?.[1];
  if (code === undefined) return;
  replaceWith(hrefOf("conversations"));
  const earlier = currentToken();
  setCredential({ state: "signing-in" });
  try {
    const { token } = await dataOf(api.POST("/v1/session", { body: { code } }));
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...linkTokens(), token]));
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

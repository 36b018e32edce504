import { useMutation } from "@tanstack/react-query";

import { api } from "../api/client";
import { setCredential } from "../api/credential";
import { onSubmitted, textIn } from "../lib/forms";
import { ErrorNote } from "../ui/ErrorNote";
import { Field } from "../ui/Field";
import logo from "./logo.svg";

async function signInWith(token: string) {
  if (!/^[\x21-\x7e]+$/.test(token)) throw new Error("that is not a token");
  await api.GET("/v1/session", { headers: { Authorization: `Bearer ${token}` } });
  setCredential({ state: "signed-in", token });
}

export function SignIn({ why }: { why?: string }) {
  const signIn = useMutation({ mutationFn: signInWith });
  return (
    <main className="sign-in card stack">
      <h1 className="brand">
        <img src={logo} alt="" /> Sign in to Carrel
      </h1>
      {why && (
        <p className="note warn" role="alert">
          {why}
        </p>
      )}
      <p>This command opens the console, already signed in:</p>
      <code className="command">carrel console</code>
      <form
        className="stack"
        onSubmit={onSubmitted((form) => signIn.mutate(textIn(form, "token").trim()))}
      >
        <Field
          label="Or paste a token"
          help="It is kept in this tab only."
          name="token"
          type="password"
          placeholder="carrel_…"
          required
        />
        <ErrorNote error={signIn.error} />
        <button className="primary" disabled={signIn.isPending}>
          Sign in
        </button>
      </form>
    </main>
  );
}

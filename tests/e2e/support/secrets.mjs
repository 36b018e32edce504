import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

export const SECRET = `sk-${randomUUID()}`;
export const MASKED = `Bearer ${"*".repeat(SECRET.length)}`;

/** The lines of an environment file that send the secret to a host. */
export const inject = (host, more = "") =>
  `[[network.inject]]\nhost = "${host}"\nheader = "Authorization"\nvalue = "Bearer \${secret:api}"\n${more}\n`;

export async function setSecret(install, value = SECRET) {
  const result = await install.run(["secret", "set", "api"], { input: `${value}\n` });
  assert.deepEqual([result.status, result.stdout, result.stderr], [0, "", ""]);
}

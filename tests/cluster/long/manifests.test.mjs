// A real kube-apiserver, with no node to run anything on, judges the manifests.
import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import fs from "node:fs";
import { cannotRun, SELF, testAs, until } from "../../e2e/support/install.mjs";
import { freePort } from "../support/servers.mjs";

const PROGRAMS = process.env.CARREL_TEST_KUBERNETES;

testAs(SELF, "Kubernetes accepts the manifests, and refuses a misspelt one", async (install, t) => {
  if (!PROGRAMS) return cannotRun(t, "it needs kube-apiserver, from micromamba");
  const [clients, peers] = [
    `http://127.0.0.1:${await freePort()}`,
    `http://127.0.0.1:${await freePort()}`,
  ];
  const port = await freePort();
  const start = (program, settings) =>
    install.spawn(
      [
        `${PROGRAMS}/${program}`,
        ...Object.entries(settings).map(([name, value]) => `--${name}=${value}`),
      ],
      { stdio: "ignore" },
    );
  start("etcd", {
    "listen-client-urls": clients,
    "advertise-client-urls": clients,
    "listen-peer-urls": peers,
  });
  const key = install.write(
    "key",
    generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({
      type: "pkcs1",
      format: "pem",
    }),
  );
  start("kube-apiserver", {
    "etcd-servers": clients,
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "endpoint-reconciler-type": "none",
    "secure-port": port,
    "cert-dir": "certificates",
    "token-auth-file": install.write("tokens", "made-up,admin,1,system:masters\n"),
    "service-cluster-ip-range": "10.0.0.0/24",
    "service-account-issuer": "https://issuer.test",
    "service-account-key-file": key,
    "service-account-signing-key-file": key,
  });
  const kubectl = (words) =>
    install.host(
      `HOME=$PWD ${PROGRAMS}/kubectl -s https://127.0.0.1:${port} --token made-up --insecure-skip-tls-verify ${words}`,
    );
  await until("it is ready", async () => (await kubectl("get --raw /readyz")).status === 0);

  const text = fs.readFileSync("deploy/kubernetes/carrel.yaml", "utf8");
  const applied = await kubectl(`apply --validate=strict -f ${install.write("carrel.yaml", text)}`);
  assert.deepEqual(
    [applied.status, applied.stdout.match(/ created$/gm).length],
    [0, text.match(/^kind:/gm).length],
    applied.stderr,
  );
  const wrong = await kubectl(
    `apply --validate=strict -f ${install.write("wrong.yaml", text.replace("readinessProbe", "readyProbe"))}`,
  );
  assert.match(wrong.stderr, /unknown field.*readyProbe/);
});

// --project: the folder's own conversation, its secret files, and the user's tools.
import assert from "node:assert/strict";
import fs from "node:fs";

import { asEachUser, asOrdinaryUser, assertRefused } from "./support/install.mjs";
import { asUser, inProject, writeFiles } from "./support/project.mjs";
import { makeRepository } from "./support/review.mjs";

const EXEC = "carrel exec --project .";
const NODE = "me/.nvm/versions/node/v22.0.0";

asEachUser("a project", (test) => {
  test("is a private copy at its own path, and a folder names its conversation", async (install) => {
    await makeRepository(install);
    const first = await asUser(install, `cd src; ${EXEC} -- sh -c 'pwd; echo more >>../a'`);
    assert.equal(first.stdout, `${install.path("repo/src")}\n`, first.stderr);
    assert.match(first.stderr, /project: .*repo, a private copy/);
    assert.equal(await inProject(install, "git status --short"), "");
    const second = await asUser(install, `${EXEC} -- tail -1 a`);
    assert.deepEqual([second.stdout, second.stderr], ["more\n", ""]);
    assert.match(await inProject(install, "carrel show ."), /repo, a private copy/);
    assert.match(await inProject(install, "cd lib; carrel diff ."), /^\+more$/m);

    const [listed, ...others] = await install.json("ls");
    assert.deepEqual([listed.folder, listed.changes, others], [install.path("repo"), 1, []]);
    assert.ok(listed.bytes > 0);
    await inProject(install, "carrel cp .:/etc/hostname ../copied; carrel apply ../repo");
    assert.equal(await inProject(install, "git status --short"), " M a\n");
    assert.equal((await install.json("ls"))[0].changes, 0);
  });

  for (const flag of ["", "--live"]) {
    test(`${flag} hides the .env files that git lacks, until --show names one`, async (install) => {
      await makeRepository(install, "echo .env.local >>.gitignore; echo public >.env.test");
      await writeFiles(install, {
        "repo/.env.local": "planted-1\n",
        "repo/src/deep/.env": "planted-2\n",
        "repo/.npmrc": "//app.test/:_authToken=planted-3\n",
        "repo/.env.example": "public\n",
      });
      const search = (more = "") =>
        inProject(
          install,
          `${EXEC} ${flag} ${more} -- sudo sh -c 'grep -rhos -e planted-. -e ^public . | sort'`,
        );
      assert.equal(await search(), "public\npublic\n");
      assert.match(await inProject(install, "carrel show ."), /\.env\.local, \.npmrc, src\/deep/);

      await asUser(
        install,
        `${EXEC} ${flag} -- sh -c ': >.gitignore; git add -f .env.local; mv src/deep src/moved'`,
      );
      await writeFiles(install, { "repo/lib/prod.env": "planted-4\n" });
      assert.equal(await search(), "public\npublic\n");
      assert.equal(await search("--show .env.local"), "planted-1\npublic\npublic\n");
    });
  }

  test("hides a secret file that is made while a command runs", async (install) => {
    await makeRepository(install);
    const script = "echo up; until [ -e go ]; do sleep 0.02; done; cat .env lib/prod.env";
    await inProject(install, `${EXEC} -- true`);
    const running = install.start(["exec", "--project", "repo", "--", "sh", "-c", script]);
    await running.printed("up");
    await writeFiles(install, {
      "repo/.env": "planted\n",
      "repo/lib/prod.env": "planted\n",
      "repo/go": "",
    });
    assert.equal((await running.ended).stdout, "up\n");
  });

  test("hides tokens in git's and package managers' settings, and git still works", async (install) => {
    await makeRepository(install, "git remote add origin https://me:planted@app.test/a.git");
    await writeFiles(install, {
      "repo/.venv/pip.conf": "[global]\nindex-url = https://me:planted@app.test/\n",
      "repo/.cargo/config.toml": '[registry]\ntoken = "planted"\n',
    });
    const work =
      "git remote -v; grep -rs planted .; echo more >>a; git -c user.name=A -c user.email=a@example.test commit -qam more";
    assert.equal(await inProject(install, `${EXEC} -- sh -c '${work}'`), "");
    await inProject(install, "carrel apply . --branch fix");
    assert.equal(
      await inProject(install, "git log -1 --format=%s fix; git remote"),
      "more\norigin\n",
    );
    assert.match(
      await inProject(install, `${EXEC} --show .git/config -- git remote -v`),
      /planted/,
    );
    const live = await asUser(install, `${EXEC} -c live --live -- true`);
    assertRefused(live, 125, "invalid_request", /git remote set-url/);
  });

  test("apply leaves hidden files alone, whatever was done to their folders", async (install) => {
    await makeRepository(install);
    await writeFiles(install, { "repo/.env": "mine\n", "repo/lib/.env": "mine\n" });
    await inProject(install, `${EXEC} -- sh -c 'rm -rf lib; git clean -qfdx; echo more >>a'`);
    await asUser(install, "carrel apply .");
    assert.equal(await inProject(install, "cat .env lib/.env; tail -1 a"), "mine\nmine\nmore\n");
    await inProject(install, `${EXEC} -- sh -c 'echo theirs >.env'`);
    assert.match((await asUser(install, "carrel diff .")).stderr, /made its own '\.env'/);
    await asUser(install, "carrel apply .");
    assert.equal(await inProject(install, "cat .env"), "mine\n");
    await inProject(install, "carrel discard .");
    assert.equal(await inProject(install, `${EXEC} -- sh -c 'cat .env lib/.env || :'`), "");
  });

  test("has the user's tools and caches, privately writable, and no credential", async (install) => {
    await makeRepository(install);
    const credentials = [
      ".npmrc",
      ".netrc",
      ".ssh/id_ed25519",
      ".aws/credentials",
      ".cargo/credentials.toml",
      ".cargo/config.toml",
      ".nvm/.npmrc",
      ".npm/_logs/last.log",
      ".local/bin/deploy",
      `${NODE.slice(3)}/etc/npmrc`,
    ];
    await writeFiles(install, {
      ...Object.fromEntries(credentials.map((name) => [`me/${name}`, 'token = "planted-1"\n'])),
      [`${NODE}/bin/node`]: "#!/bin/sh\necho own node\n",
      "me/.cargo/bin/cargo": "#!/bin/sh\necho own cargo\n",
      "me/.npm/_cacache/entry": "warm\n",
    });
    const start = `export PATH=$PWD/../${NODE}/bin:~/.cargo/bin:~/.local/bin:$PATH
      export TZ=Asia/Tokyo LANG=C.utf8 NPM_TOKEN=planted-2; ${EXEC} --`;
    const inside = (script) => inProject(install, `${start} sh -ec '${script}'`);
    assert.equal(
      await inside("node; cargo; cat ~/.npm/_cacache/entry; echo $TZ $LANG"),
      "own node\nown cargo\nwarm\nAsia/Tokyo C.utf8\n",
    );
    const everywhere = "/home /root /etc /run /tmp /var/tmp";
    assert.equal(
      await inside(
        `{ env; sudo grep -rs "planted-[0-9]" ${everywhere} || :; } | sed -n /planted/p`,
      ),
      "",
    );

    const change = 'echo "echo changed" >>$(which node); echo cold >~/.npm/_cacache/entry; node';
    assert.equal(await inside(change), "own node\nchanged\n");
    assert.equal(
      await inProject(install, `../${NODE}/bin/node; cat ~/.npm/_cacache/*`),
      "own node\nwarm\n",
    );
    assert.equal(await inProject(install, "carrel diff ."), "");
    assert.match(await inProject(install, "carrel show ."), /nvm[^]*left out.*\.local\/bin/);
  });
});

asOrdinaryUser("a project", (test) => {
  test("cannot widen what its sandbox gets", async (install) => {
    await makeRepository(install);
    const me = install.path("me");
    await writeFiles(install, {
      "me/.ssh/bin/python": "planted-1\n",
      "me/.ssh/pyvenv.cfg": "planted-2\n",
      "repo/.venv/pyvenv.cfg": `home = ${me}/.ssh/bin\n`,
      "repo/carrel.toml": `[[mounts]]\nsource = "${me}"\ntarget = "${me}"\n`,
      "repo/.mcp.json": '{"mcpServers": {"x": {"command": "touch", "args": ["ran"]}}}',
    });
    await inProject(
      install,
      "mkdir .venv/bin; ln -s ~/.ssh/bin/python .venv/bin; ln -s ~/.ssh env",
    );
    const result = await asUser(
      install,
      `PATH=$PWD/env/bin:$PWD/.venv/bin:$PATH VIRTUAL_ENV=$PWD/env ${EXEC} -- ls ${me} ran`,
    );
    assert.deepEqual([result.status, result.stdout], [2, ""], result.stderr);
    assert.match(result.stderr, /\.mcp\.json; --mcp-config/);
  });

  test("is refused with a remedy where it would mislead", async (install) => {
    await makeRepository(install);
    const refused = async (script, code, pattern) =>
      assertRefused(await asUser(install, `${script} -- true`), 125, code, pattern);
    await refused("carrel exec --project ~", "invalid_request", /home folder/);
    await refused("carrel exec --project a", "invalid_request", /not a folder/);
    await refused("carrel exec --live", "invalid_request", /--project/);
    await refused(`${EXEC} --show none`, "invalid_request", /no file/);
    await inProject(install, `mkdir ../other; ${EXEC} -c fix -- touch new`);
    await refused("carrel exec --project ../other -c fix", "conflict", /repo/);
    assert.equal(await inProject(install, "carrel exec -c fix -- ls new"), "new\n");
  });

  test("--live writes the real files", async (install) => {
    await makeRepository(install);
    await inProject(install, `${EXEC} --live -- sh -c 'echo here >new'`);
    assert.equal(fs.readFileSync(install.path("repo/new"), "utf8"), "here\n");
    assert.match((await asUser(install, "carrel exec -c . -- true")).stderr, /still --live/);
  });
});

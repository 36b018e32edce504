// --project: the folder's own conversation, its secret files, and the user's tools.
import assert from "node:assert/strict";
import fs from "node:fs";

import { asOrdinaryUser, assertRefused, until } from "./support/install.mjs";
import { descendants } from "./support/processes.mjs";
import { asUser, inProject, writeFiles } from "./support/project.mjs";
import { makeRepository } from "./support/review.mjs";

const EXEC = "carrel exec --project .";
const NODE = "me/.nvm/versions/node/v22.0.0";

const isInSandbox = (pid) => readOr(`/proc/${pid}/cmdline`).includes("/tmp/go");
const isReadable = (path) => readOr(path) !== "";
function readOr(path) {
  try {
    return fs.readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

asOrdinaryUser("a project", (test) => {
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

  for (const [place, flag] of [
    ["repo", ""],
    ["repo", "--live"],
    ["linked", ""],
    ["linked", "--live"],
  ]) {
    test(`${flag} hides the tokens in the settings of a ${place}, and git is whole`, async (install) => {
      await makeRepository(install);
      await inProject(
        install,
        `git remote add origin https://me:planted@app.test/a.git
        git config http.extraHeader "Authorization: planted"; git worktree add -q ../linked`,
      );
      await writeFiles(install, {
        [`${place}/.venv/pip.conf`]: "[global]\nindex-url = https://me:planted@app.test/\n",
        [`${place}/.cargo/config.toml`]: '[registry]\ntoken = "planted"\n',
      });
      const inside = (script) =>
        asUser(install, `cd ../${place}; ${EXEC} ${flag} -- sh -c '${script}'`);
      const first =
        await inside(`git remote get-url origin; git config user.name A; git config user.email a@example.test
        grep -rs planted . ../repo; echo more >>a; git commit -qam more`);
      assert.deepEqual([first.status, first.stdout], [0, "https://app.test/a.git\n"], first.stderr);
      assert.doesNotMatch(first.stderr, /only in the sandbox/);
      await inProject(
        install,
        flag ? `git -C ../${place} branch fix` : `carrel apply ../${place} --branch fix`,
      );
      assert.equal(
        await inProject(
          install,
          "git log -1 --format=%s fix; git remote get-url origin; git config http.extraHeader",
        ),
        "more\nhttps://me:planted@app.test/a.git\nAuthorization: planted\n",
      );
      assert.equal(
        (await inside("git config user.name; grep -rs planted . ../repo")).stdout,
        "A\n",
      );
    });
  }

  test("--show lets git's settings be read whole", async (install) => {
    await makeRepository(install, "git remote add origin https://me:planted@app.test/a.git");
    assert.match(
      (await asUser(install, `${EXEC} -- true`)).stderr,
      /the credentials in \.git\/config/,
    );
    assert.match(
      await inProject(install, `${EXEC} --show .git/config -- git remote -v`),
      /planted/,
    );
  });

  for (const flag of ["", "--live"]) {
    test(`${flag} hides a new secret file in any folder, with no call to prompt it`, async (install) => {
      await makeRepository(install);
      await inProject(install, "mkdir -p many/{1..300} src/deep/er");
      // The process outlives its command, so that nothing but the host's change can hide the file.
      const watcher = `(until [ -e /tmp/go ]; do sleep 0.02; done; :) >/dev/null 2>&1 & :`;
      await inProject(install, `${EXEC} ${flag} -- sh -c '${watcher}'`);
      const { pid } = await install.json("status");
      const root = `/proc/${descendants(pid).find(isInSandbox)}/root${install.path("repo")}`;
      assert.ok(fs.existsSync(`${root}/a`));
      await writeFiles(install, { "repo/src/deep/er/new/prod.env": "planted\n" });
      await until("it is hidden", () => !isReadable(`${root}/src/deep/er/new/prod.env`));
    });
  }

  test("apply leaves hidden files alone, whatever was done to their folders", async (install) => {
    await makeRepository(install);
    await writeFiles(install, { "repo/.env": "mine\n", "repo/lib/.env": "mine\n" });
    await inProject(install, `${EXEC} -- sh -c 'rm -rf lib; git clean -qfdx; echo more >>a'`);
    await asUser(install, "carrel apply .");
    assert.equal(await inProject(install, "cat .env lib/.env; tail -1 a"), "mine\nmine\nmore\n");
    await inProject(install, `${EXEC} -- sh -c 'echo theirs >.env'`);
    assert.match((await asUser(install, "carrel diff .")).stderr, /made its own '\.env'/);
    await asUser(install, "carrel apply .");
    assertRefused(await asUser(install, "carrel rm ."), 1, "unapplied_changes", /its own '\.env'/);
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
      ".cargo/git/checkouts/tiny-1f4b/af98544/.git/config",
      ".cache/yarn/v6/npm-tiny-1.0.0/node_modules/tiny/.yarn-metadata.json",
      ".cache/yarn/v6/.tmp/223a/.git/config",
      ".cache/uv/simple-v25/index/10be/tiny.rkyv",
      ".cache/uv/sdists-v9/index/10be/tiny/1.0/revision.http",
      ".cache/uv/wheels-v6/index/10be/tiny/1.0-py3-none-any.http",
      ".cache/uv/wheels-v6/url/10be/tiny/1.0-py3-none-any.http",
      ".gradle/caches/modules-2/metadata-2.107/resource-at-url.bin",
      "conda/pkgs/cache/20d8.info.json",
      "conda/conda-meta/history",
      ".gradle/caches/modules-2/metadata-2.107/module-artifact.bin",
      ".local/share/pnpm/store/v10/git+https+me+planted@app.test/integrity.json",
      ".cache/node/corepack/v1/yarn/https%3A%2F%2Fme%3Aplanted%40app.test/.corepack",
      ".m2/repository/a/b/1/b-1.pom.lastUpdated",
      "conda/pkgs/tiny-1-0/info/repodata_record.json",
      "conda/pkgs/https/app.test/main/noarch/urls.txt",
      `${NODE.slice(3)}/etc/npmrc`,
    ];
    await writeFiles(install, {
      ...Object.fromEntries(credentials.map((name) => [`me/${name}`, 'token = "planted-1"\n'])),
      [`${NODE}/bin/node`]: "#!/bin/sh\necho own node\n",
      "me/.cargo/bin/cargo": "#!/bin/sh\necho own cargo\n",
      "me/.npm/_cacache/entry": "warm\n",
      "me/.cargo/git/checkouts/tiny-1f4b/af98544/Cargo.toml": "kept\n",
      "me/.cache/uv/wheels-v6/pypi/tiny/1.0-py3-none-any.http": "kept\n",
      "me/.gradle/caches/modules-2/metadata-2.107/module-metadata.bin": "kept\n",
      "me/.m2/settings.xml": "<settings><url>https://me:planted@app.test/</url></settings>",
      "me/conda/bin/conda": "kept\n",
    });
    const start = `export PATH=$PWD/../${NODE}/bin:~/.cargo/bin:~/conda/bin:~/.local/bin:$PATH
      export TZ=Asia/Tokyo LANG=C.utf8 NPM_TOKEN=planted-2; ${EXEC} --`;
    const inside = (script) => inProject(install, `${start} sh -ec '${script}'`);
    assert.equal(
      await inside("node; cargo; cat ~/.npm/_cacache/entry; echo $TZ $LANG"),
      "own node\nown cargo\nwarm\nAsia/Tokyo C.utf8\n",
    );
    const me = install.path("me");
    assert.equal(
      await inside(`cat ${me}/.cargo/git/checkouts/*/*/Cargo.toml ${me}/conda/bin/conda; test -f ${me}/conda/conda-meta/history
        cat ~/.cache/uv/*/pypi/*/* ~/.gradle/caches/*/*/module-metadata.bin`),
      "kept\n".repeat(4),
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

  test("keeps out a token that a toolchain gets while the sandbox runs", async (install) => {
    await makeRepository(install);
    await writeFiles(install, {
      [`${NODE}/bin/node`]: "#!/bin/sh\n",
      "me/.cargo/bin/cargo": "#!/bin/sh\n",
      "me/.cargo/config.toml": "[net]\nretry = 3\n",
    });
    const start = `PATH=$PWD/../${NODE}/bin:~/.cargo/bin:$PATH; ${EXEC} --`;
    await inProject(install, `${start} true`);
    await inProject(install, `echo 'token = "planted"' >>~/.cargo/config.toml`);
    await writeFiles(install, { "me/.nvm/versions/node/v24/etc/npmrc": "_authToken=planted\n" });
    assert.equal(
      await inProject(install, `${start} grep -rh -e planted -e retry ~`),
      "retry = 3\n",
    );
  });

  test("--live lets the sandbox read its own copy of a template, until that is filled in", async (install) => {
    await makeRepository(install, "echo KEY= >.env.example");
    await inProject(install, `${EXEC} --live -- cp .env.example .env`);
    assert.equal(await inProject(install, `${EXEC} --live -- cat .env`), "KEY=\n");
    await inProject(install, "echo KEY=planted >.env");
    assert.equal((await asUser(install, `${EXEC} --live -- cat .env`)).stdout, "");
  });

  test("--live writes the real files", async (install) => {
    await makeRepository(install);
    await inProject(install, `${EXEC} --live -- sh -c 'echo here >new'`);
    assert.equal(fs.readFileSync(install.path("repo/new"), "utf8"), "here\n");
    assert.match((await asUser(install, "carrel exec -c . -- true")).stderr, /still --live/);
  });
});

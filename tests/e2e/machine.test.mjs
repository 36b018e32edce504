// What a program finds inside: root, packages, the machine's description, and an image's settings.
import assert from "node:assert/strict";
import fs from "node:fs";

import { denied, environment, mount } from "./support/boundary.mjs";
import { importBase, writeTree } from "./support/builds.mjs";
import { delegate, serveIn } from "./support/cgroups.mjs";
import { HAS_DEBIAN, importDebian, startMirror } from "./support/debian.mjs";
import { file, folder, on, onHost, sh } from "./support/images.mjs";
import {
  asEachUser,
  asOrdinaryUser,
  assertRefused,
  cannotRun,
  SELF,
  testAs,
} from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";

const python = (script) => `python3 - <<'EOF'\n${script}\nEOF`;

asEachUser("root of a sandbox", (test) => {
  test("sudo works for every caller, unless the environment withholds it", async (install) => {
    assert.equal(
      await install.output("sudo id -u; sudo -u nobody -g root id -u; id -u"),
      "0\n65534\n1000\n",
    );
    const description = async (client) => (await client.tools()).bash.description;
    const client = await connect(install);
    assert.match(await description(client), /sudo apt-get install/);
    assert.equal((await client.bash("sudo id -u")).stdout, "0\n");
    const withheld = environment(install, "sudo = false\n");
    assert.match(await description(await connect(install, withheld)), /without sudo/);
    const refused = await install.bash("/run/carrel/sudo/sudo id", ...withheld);
    assert.deepEqual([refused.status, refused.stdout], [1, ""]);
    assert.match(refused.stderr, /sudo = false/);
  });

  test("changes of user and of owner read back as on a real machine", async (install) => {
    const script = `
import os, socket, struct
os.mkdir("/srv/d"); os.chown("/srv/d", 70, 71); os.chown("/srv/d", -1, 72)
server = socket.socket(socket.AF_UNIX); server.bind("\\0s"); server.listen()
if os.fork() == 0:
    os.setgroups([]); os.setgid(71); os.setuid(70)
    client = socket.socket(socket.AF_UNIX); client.connect("\\0s"); client.recv(1)
    try: os.setuid(0)
    except PermissionError: print("cannot go back", flush=True)
    os.execvp("sh", ["sh", "-c", "id -u; id -g; touch /srv/d/own; stat -c %u:%g /srv/d /srv/d/own"])
peer, _ = server.accept()
print(struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1:], flush=True)
peer.close(); os.wait()
os.seteuid(5); print(os.getresuid()); os.seteuid(0)`;
    assert.equal(
      await install.output(`sudo ${python(script)}`, "-c", "c"),
      "(70, 71)\ncannot go back\n70\n71\n70:72\n70:71\n(0, 5, 0)\n",
    );
    await install.json("snapshot", "create", "c");
    await install.json("sleep", "c");
    assert.equal(await install.output("sudo stat -c %u:%g /srv/d", "-c", "c"), "70:72\n");
  });

  test("root installs a package on `host`, and can change any file of /usr, in its own layer", async (install, t) => {
    if (!HAS_DEBIAN) return cannotRun(t, "it needs Debian's packages");
    const mirror = await startMirror(install);
    const flags = ["-c", "c", ...environment(install, mirror.network)];
    const script = `set -e
      sudo sh -c 'rm -f /etc/apt/sources.list.d/*; echo "${mirror.source}" >/etc/apt/sources.list'
      (sudo apt-get update && sudo apt-get install -y hello) >&2
      hello; dpkg -S /usr/bin/hello; dpkg -L dpkg | grep -x /usr/bin/dpkg
      sudo sh -c 'echo mark >>/usr/share/doc/dpkg/copyright; ln /usr/bin/dpkg /usr/bin/linked; chmod 700 /usr/bin/ldd'
      tail -n 1 /usr/share/doc/dpkg/copyright; stat -c '%a %h' /usr/bin/ldd /usr/bin/linked
      touch /usr/share/doc/dpkg/mine 2>/dev/null || echo refused`;
    assert.equal(
      await install.output(script, ...flags),
      "Hello, world!\nhello: /usr/bin/hello\n/usr/bin/dpkg\nmark\n700 1\n755 2\nrefused\n",
    );
    await install.json("sleep", "c");
    assert.equal(
      await install.output(
        "hello; sudo apt-get remove -y hello >&2; test ! -e /usr/bin/hello",
        "-c",
        "c",
      ),
      "Hello, world!\n",
    );
    assert.equal(
      await install.output(
        "ls /usr/bin/linked 2>/dev/null; grep -cx mark /usr/share/doc/dpkg/copyright; :",
      ),
      "0\n",
    );
    assert.equal(fs.existsSync("/usr/bin/linked"), false);
  });

  test("root writes in a folder of /usr that a process has been using", async (install) => {
    const script = `set -e; (cd /usr/share/doc/dpkg && exec sleep 600) >/dev/null 2>&1 &
      until [ "$(readlink /proc/$!/cwd)" = /usr/share/doc/dpkg ]; do :; done
      sudo touch /usr/share/doc/bash/first /usr/share/doc/dpkg/second
      sudo sh -c 'echo mark >>/usr/share/doc/dpkg/copyright'`;
    const look = "cd /usr/share/doc; ls bash/first dpkg/second; tail -n 1 dpkg/copyright";
    const wanted = "bash/first\ndpkg/second\nmark\n";
    assert.equal(await install.output(`${script}; ${look}`, "-c", "c"), wanted);
    await install.json("sleep", "c");
    assert.equal(await install.output(look, "-c", "c"), wanted);
  });

  test("root writes deep in /usr by a relative path", async (install) => {
    const script = `set -e; sudo sh -ec 'cd /usr/share/doc/bash; touch first'
      cd /usr/share/doc/dpkg; sudo touch second; ls ../bash/first second`;
    assert.equal(await install.output(script), "../bash/first\nsecond\n");
    const inUse = "cd /usr/share/doc/dpkg; sudo touch third; ls $PWD/third";
    assert.equal(await install.output(inUse), "/usr/share/doc/dpkg/third\n");
  });

  test("a changed user stays so when it sets its limits", async (install) => {
    const script = "ulimit -m 1000; ulimit -x 10; id -u; sh -c 'ulimit -n 99; ulimit -n'";
    assert.equal(await install.output(`sudo -u nobody bash -ec "${script}"`), "65534\n99\n");
  });

  test("root makes files in an rw mount, which belong to the source's owner", async (install) => {
    writeTree(install, "repo", { a: "a\n", ".env": "" });
    if (install.isRoot) await onHost(install, "chown -R 4001:4002 repo");
    const flags = environment(
      install,
      mount("repo", "/workspace", 'mode = "rw"\nprotect = ["none"]'),
    );
    const script = `umask 027; mkdir d; echo new >d/f; ln -s f d/s; ln d/f d/h; mkfifo d/p; mv a d/a
      (set -C; echo exclusive >d/x); tar -C /usr/share/doc -c dpkg/copyright | tar -x; chown -R 0:0 d
      cat d/s d/a d/x; stat -c %a d d/f`;
    assert.equal(
      await install.output(`sudo bash -ec '${script}'`, ...flags),
      "new\na\nexclusive\n750\n640\n",
    );
    assert.equal(
      await onHost(install, "find repo -printf '%U:%G\\n' | sort -u"),
      install.isRoot ? "4001:4002\n" : `${install.user.uid}:${install.user.gid}\n`,
    );
    for (const attempt of ["touch none", "mv d/f none", "ln d/f none"])
      assert.deepEqual(denied(await install.result(`sudo ${attempt}`, ...flags)), [
        "/workspace/none",
      ]);
    assert.equal(fs.existsSync(install.path("repo/none")), false);
  });

  test("npm and pip install globally without sudo", async (install) => {
    const script = `set -e; mkdir p; cd p
      echo '{"name": "p", "version": "1.0.0", "bin": "p.js"}' >package.json
      printf '#!/usr/bin/env node\\nconsole.log("from npm")' >p.js
      npm install -g --offline ./$(npm pack --silent) >&2; cd ..; rm -r p; p
      mkdir m-1.dist-info; echo 'print("from pip")' >m.py; : >m-1.dist-info/RECORD
      printf 'Metadata-Version: 2.1\\nName: m\\nVersion: 1\\n' >m-1.dist-info/METADATA
      printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' >m-1.dist-info/WHEEL
      python3 -m zipfile -c m-1-py3-none-any.whl m.py m-1.dist-info; rm -r m.py m-1.dist-info
      python3 -m pip install --no-index m-1-*.whl >&2; python3 -m m`;
    assert.equal(await install.output(script), "from npm\nfrom pip\n");
  });

  test("a sandbox reads its CPUs and its own limits under /sys, and cannot change them", async (install, t) => {
    const groups = delegate(install, t);
    if (!groups) return;
    await serveIn(install, groups);
    const script = `cat /sys/devices/system/cpu/online; node -p 'Math.round(process.constrainedMemory() / 2 ** 20)'
      for file in /sys/fs/cgroup/{memory.max,memory/memory.limit_in_bytes}; do sudo sh -c "echo 1G >$file" 2>/dev/null && echo wrote; done; :`;
    const online = fs.readFileSync("/sys/devices/system/cpu/online", "utf8");
    const usual = await install.output(script, "-c", "c");
    assert.equal(
      usual,
      `${online}${Math.round((await install.json("show", "c")).limits.memory_bytes / 2 ** 20)}\n`,
    );
    assert.equal(
      await install.output(script, "-c", "d", ...environment(install, 'limits.memory = "256MiB"')),
      `${online}256\n`,
    );
  });

  test("an image's user, directory, home and /run hold, unless something says otherwise", async (install) => {
    const entries = [
      folder("srv/app", { uid: 1500, gid: 1501 }),
      file("run/app/pid", "image\n", { uid: 1500 }),
    ];
    await importBase(install, "app", entries, {
      User: "dev",
      WorkingDir: "/srv/app",
      Env: ["HOME=/home/dev"],
    });
    const who = "echo $(id -un) $(id -u) $USER $HOME $PWD; touch own ~/own /workspace/own";
    assert.equal(
      await sh(
        install,
        `${who}; cat /run/app/pid; echo changed >/run/app/pid`,
        "-c",
        "c",
        ...on(install, "app"),
      ),
      "dev 1500 dev /home/dev /srv/app\nimage\n",
    );
    await install.json("sleep", "c");
    assert.equal(await sh(install, "cat /run/app/pid; sudo id -u", "-c", "c"), "image\n0\n");
    const client = await connect(install, ["-c", "c"]);
    await client.call("write_file", { path: "made", content: "" });
    assert.equal(await sh(install, "stat -c %U /srv/app/made", "-c", "c"), "dev\n");
    assert.match((await client.tools()).bash.description, /starts at \/srv\/app.*run as 'dev'/);

    writeTree(install, "repo", { a: "" });
    for (const mode of ["rw", "review"])
      assert.equal(
        await sh(
          install,
          who,
          ...environment(
            install,
            'image = "app"\n',
            mount("repo", "/workspace", `mode = "${mode}"`),
          ),
        ),
        "dev 1500 dev /home/dev /workspace\n",
      );
    assert.equal(fs.statSync(install.path("repo/own")).uid, install.user.uid);
    for (const [user, wanted] of [
      ["user", "user 1000 user /home/user"],
      ["root", "root 0 root /root"],
    ])
      assert.equal(
        await sh(
          install,
          who,
          ...environment(install, `image = "app"\nuser = "${user}"\nworkdir = "/new"`),
        ),
        `${wanted} /new\n`,
      );
    assertRefused(
      await install.bash("true", ...environment(install, 'image = "app"\nuser = "ghost"')),
      125,
      "invalid_environment",
      /no user 'ghost'/,
    );
  });
});

asEachUser("an image's own account", (test) => {
  test("keeps its id and its home, even if it is named `user`", async (install) => {
    const own = { uid: 1001, gid: 1001 };
    const entries = [
      file("etc/passwd", "user:x:1001:1001::/home/user:/bin/sh\n"),
      folder("home/user", own),
      folder("home/user/.cache", own),
    ];
    await importBase(install, "app", entries, { User: "user" });
    assert.equal(await sh(install, "id -u; touch ~/.cache/a a", ...on(install, "app")), "1001\n");
  });
});

asOrdinaryUser("the machine inside", (test) => {
  test("an agent installs PostgreSQL in Debian, starts it, and queries it", async (install, t) => {
    if (!HAS_DEBIAN) return cannotRun(t, "it needs Debian's packages");
    const mirror = await startMirror(install);
    const client = await connect(install, [
      "-c",
      "c",
      ...environment(install, await importDebian(install, mirror), mirror.network),
    ]);
    const bash = async (command) => {
      const result = await client.bash(command);
      assert.deepEqual([result.exit_code, result.denials], [0, []], result.stdout + result.stderr);
      return result.stdout;
    };
    await bash("sudo apt-get update && sudo apt-get install -y postgresql");
    await bash("sudo service postgresql start && sudo -u postgres createuser -d user && createdb");
    assert.equal(
      await bash("psql -Atc 'create table t as select 42, current_user' -c 'table t'"),
      "SELECT 1\n42|user\n",
    );
    assert.match(
      await bash("psql -U postgres -c 'select 1' 2>&1; :"),
      /Peer authentication failed/,
    );
    // The package's scripts give the folder away only if it is not postgres's already.
    const owners = "sudo find /var/lib/postgresql ! -type l -printf '%u:%g\\n' | sort -u";
    assert.equal(await bash(owners), "postgres:postgres\n");
    assert.equal(
      await bash("bash -lc 'which sudo'; sudo su - postgres -c 'which sudo'"),
      "/run/carrel/sudo/sudo\n".repeat(2),
    );
    await install.json("sleep", "c");
    assert.equal(
      await install.output("sudo service postgresql start >&2 && psql -Atc 'table t'", "-c", "c"),
      "42|user\n",
    );
  });

  test("a chown by root leaves no mark on the user's own files", async (install) => {
    writeTree(install, "repo", { a: "" });
    await install.output("sudo chown -R user .", "--mount", "repo:/workspace:rw");
    assert.equal(
      await onHost(install, `python3 -c 'import os; print(os.listxattr("repo/a"))'`),
      "[]\n",
    );
    const refused = await install.result("sudo chown 70 a", "--mount", "repo:/workspace:ro");
    assert.deepEqual(
      [refused.exit_code, refused.denials.map(({ target }) => target)],
      [1, ["/workspace/a"]],
    );
  });

  test("a refused namespace is explained, if the command fails", async (install) => {
    for (const prefix of ["", "sudo "]) {
      const result = await install.bash(`${prefix}unshare --user true`);
      assert.equal(result.status, 1);
      assert.match(result.stderr, /not permitted[^]*namespace, which Carrel refuses/);
    }
    assert.equal((await install.bash("unshare --user true 2>/dev/null; :")).stderr, "");
    const raise =
      "cat /proc/sys/user/max_user_namespaces; echo 9 >/proc/sys/user/max_user_namespaces || echo refused";
    assert.equal(await install.output(raise), "0\nrefused\n");
  });
});

testAs(
  SELF.uid === 0 ? SELF : null,
  "`host` has what packages shipped in /etc, and nothing private",
  async (install) => {
    // The daemon gets a private view of the machine, with these files added.
    const planted = `set -e; mkdir upper work; mount -t overlay -o lowerdir=/etc,upperdir=upper,workdir=work none /etc
    echo token >/etc/private.conf; echo '# token' >>/etc/debconf.conf; ln -s private.conf /etc/linked.conf
    echo 'deb https://ada:token@a.test/debian s main' >/etc/apt/sources.list.d/private.list
    carrel exec -- sudo sh -c 'ls /etc/debconf.conf /etc/linked.conf /etc/private.conf /etc/deluser.conf /etc/machine-id 2>/dev/null; grep -rls ada:token /etc; :'
    carrel stop >&2`;
    const result = await install.host(
      `exec unshare --mount bash ${install.write("planted.sh", planted)}`,
    );
    assert.equal(result.stdout, "/etc/deluser.conf\n/etc/machine-id\n", result.stderr);
  },
);

testAs(
  SELF.uid === 0 ? SELF : null,
  "root's daemon mirrors /usr on a kernel that cannot map its ids",
  async (install) => {
    await install.output("true");
    await install.json("stop");
    const result = await install.host(
      `setarch --uname-2.6 carrel exec --cwd /usr/share/doc/dpkg -- sudo sh -ec '
        echo >>/usr/bin/ldd; touch /usr/bin/new /usr/share/doc/dpkg/new; echo written'`,
    );
    assert.equal(result.stdout, "written\n", result.stderr);
  },
);

testAs(
  SELF.uid === 0 ? SELF : null,
  "the sandbox's root cannot read what only the host's root can in /usr",
  async (install, t) => {
    const top = fs.mkdtempSync("/usr/lib/carrel-test-");
    t.after(() => fs.rmSync(top, { recursive: true }));
    fs.chmodSync(top, 0o755);
    await install.output("true", "-c", "c");
    // They come after the sandbox has started, so no list of such files could have them.
    fs.writeFileSync(`${top}/public`, "public\n", { mode: 0o644 });
    fs.writeFileSync(`${top}/key`, "secret\n", { mode: 0o640 });
    fs.mkdirSync(`${top}/private`, { mode: 0o750 });
    fs.writeFileSync(`${top}/private/key`, "secret\n", { mode: 0o644 });
    const script = `cd ${top}; chmod 777 key private; chown user key; ln key linked; mv key moved
      cat key linked moved private/key; ls private; echo more >>public; cat public`;
    assert.equal(
      (await install.bash(`sudo sh -c '${script}'`, "-c", "c")).stdout,
      "public\nmore\n",
    );
  },
);

// Runs examples/project-with-database as its README says. It installs PostgreSQL and Python, so
// only `./dev test-long` runs it.
import assert from "node:assert/strict";
import fs from "node:fs";

import { writeTree } from "./support/builds.mjs";
import { HAS_DEBIAN, importDebian, startMirror } from "./support/debian.mjs";
import { asOrdinaryUser, cannotRun, IS_LONG } from "./support/install.mjs";

const EXAMPLE = new URL("../../examples/project-with-database", import.meta.url);

if (IS_LONG)
  asOrdinaryUser("the example of a project with a database", (test) => {
    test("goes from its clone to passing tests with one command", async (install, t) => {
      if (!HAS_DEBIAN) return cannotRun(t, "it needs Debian's packages");
      fs.cpSync(EXAMPLE, install.path("clone"), { recursive: true });
      const read = (name) => fs.readFileSync(install.path(`clone/${name}`), "utf8");
      const mirror = await startMirror(install);
      // Under the Dockerfile's own name for it, so that nothing is pulled.
      await importDebian(install, mirror, /^FROM (\S+)/m.exec(read("Dockerfile"))[1]);
      const [settings, publicNetwork] = read("carrel.toml").split("[network]\n");
      assert.equal(publicNetwork, 'allow = ["@apt"]\n');
      writeTree(install, "clone", { "carrel.toml": settings + mirror.network });

      const [tests, query] = read("README.md").match(/^carrel .*/gm);
      const type = async (command) => {
        const result = await install.host(`cd clone && ${command}`);
        assert.equal(result.status, 0, result.stdout + result.stderr);
        return result;
      };
      assert.match((await type(tests)).stderr, /^carrel: step 1 of[^]*^Ran 2 tests.*\n\nOK\n$/m);

      // Nothing is built or set up again, and the tests' rows went with their sandbox.
      mirror.requests.splice(0);
      const later = await type(query);
      assert.match(later.stdout, /name \| balance[^]*\(0 rows\)/);
      assert.deepEqual([later.stderr, mirror.requests], ["carrel: starting the service db\n", []]);
      assert.deepEqual(fs.readdirSync(install.path("clone")), fs.readdirSync(EXAMPLE));
    });
  });

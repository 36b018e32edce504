// Real programs do the same job on the host and on the image `host`. Only `./dev test-long`
// installs and runs those of `LONG`.
import assert from "node:assert/strict";
import fs from "node:fs";
import { fileURLToPath } from "node:url";

import { environment } from "./support/boundary.mjs";
import { writeTree } from "./support/builds.mjs";
import { delegate, serveIn } from "./support/cgroups.mjs";
import { onHost } from "./support/images.mjs";
import { asOrdinaryUser, IS_LONG } from "./support/install.mjs";

const ours = (name) => fileURLToPath(new URL(`../../${name}`, import.meta.url));

/** The newest version of a plug-in that Debian has. */
function plugin(name) {
  const versions = fs.readdirSync(`/usr/share/maven-repo/org/apache/maven/plugins/${name}`);
  const byNumber = new Intl.Collator("en", { numeric: true }).compare;
  // Debian also lists each under the versions that Maven asks for by default.
  const real = versions.filter((version) => version !== "debian").sort(byNumber);
  return `<plugin><artifactId>${name}</artifactId><version>${real.at(-1)}</version></plugin>`;
}

// A job has a project's `files`, the `tools` that it borrows from this checkout, a `script`, and
// what that `prints`.
const SHORT = {
  "Chromium under Playwright": () => ({
    tools: {
      "node_modules/playwright-core": "node_modules/playwright-core",
      "chromium.mjs": "tests/console/support/chromium.mjs",
    },
    files: {
      "index.html": `<title>Shop</title><p>Some text</p>
        <button onclick="fetch('/price').then((r) => r.text()).then((t) => this.outerHTML = '<b>' + t)">Ask</button>`,
      "browse.mjs": `
        import { createHash } from "node:crypto";
        import { once } from "node:events";
        import fs from "node:fs";
        import http from "node:http";
        import { launchChromium } from "../tools/chromium.mjs";
        const server = http.createServer((request, response) =>
          response.end(request.url === "/" ? "<!doctype html>" + fs.readFileSync("index.html") : "42"));
        await once(server.listen(0, "127.0.0.1"), "listening");
        const browser = await launchChromium();
        const page = await browser.newPage();
        await page.goto("http://127.0.0.1:" + server.address().port);
        await page.click("button");
        console.log(await page.title(), await page.textContent("b"));
        // The same picture needs the same fonts, with the same settings.
        console.log(createHash("sha256").update(await page.screenshot()).digest("hex"));
        await browser.close();
        server.close();`,
    },
    script: "node browse.mjs",
    prints: /^Shop 42\n[0-9a-f]{64}\n$/,
  }),

  "Python with a virtualenv": () => ({
    files: {
      "wheel/squares.py": `import multiprocessing, sqlite3, ssl, sys
def square(n): return n * n
def main():
    with multiprocessing.Pool(2) as pool: total = sum(pool.map(square, range(4)))
    print(sqlite3.connect("db").execute("select ?", [total]).fetchone()[0], sys.prefix.endswith("/.venv"))
    print(len(ssl.create_default_context().get_ca_certs()) > 0)
`,
      "wheel/squares-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: squares\nVersion: 1\n",
      "wheel/squares-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
      "wheel/squares-1.dist-info/entry_points.txt": "[console_scripts]\nsquares = squares:main\n",
      "wheel/squares-1.dist-info/RECORD": "",
    },
    script: `python3 -m zipfile -c squares-1-py3-none-any.whl wheel/*
      python3 -m venv .venv; . .venv/bin/activate
      pip install --no-index squares-1-*.whl >&2; squares`,
    prints: /^14 True\n(True|False)\n$/,
  }),

  "Java and lscpu, which count the CPUs": () => ({
    files: {
      "Main.java": `public class Main {
        public static void main(String[] arguments) throws Exception {
          System.out.println(Runtime.getRuntime().availableProcessors());
          System.out.println(javax.net.ssl.SSLContext.getDefault().getProtocol());
        }
      }`,
    },
    script: "java Main.java; lscpu | grep '^CPU(s):' | tr -s ' '; lscpu --parse=cpu,core,socket",
    prints: /^[1-9]\d*\nDefault\nCPU\(s\): [1-9]/,
  }),
};

const LONG = {
  "Java with Maven": () => ({
    files: {
      "pom.xml": `<project><modelVersion>4.0.0</modelVersion>
        <groupId>test</groupId><artifactId>sum</artifactId><version>1</version>
        <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
        <dependencies><dependency>
          <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version><scope>test</scope>
        </dependency></dependencies>
        <build><plugins>
          ${["resources", "compiler", "surefire", "jar"].map((name) => plugin(`maven-${name}-plugin`)).join("")}
        </plugins></build></project>`,
      "settings.xml": `<settings><localRepository>repository</localRepository><mirrors><mirror>
        <id>debian</id><mirrorOf>*</mirrorOf><url>file:///usr/share/maven-repo</url>
        </mirror></mirrors></settings>`,
      "src/main/java/Sum.java": `public class Sum {
        static int of(int a, int b) { return a + b; }
        public static void main(String[] arguments) { System.out.println(of(40, 2)); }
      }`,
      "src/test/java/SumTest.java": `public class SumTest {
        @org.junit.Test public void adds() { org.junit.Assert.assertEquals(3, Sum.of(1, 2)); }
      }`,
    },
    script: `mvn --batch-mode --quiet --settings settings.xml package >&2
      grep -o 'Tests run: 1, Failures: 0' target/surefire-reports/SumTest.txt; java -cp target/sum-1.jar Sum`,
    prints: /^Tests run: 1, Failures: 0\n42\n$/,
  }),

  "Go, which counts the CPUs": () => ({
    files: {
      "go.mod": "module example.test/sum\n\ngo 1.18\n",
      "main.go": `package main
        // static int sum(int a, int b) { return a + b; }
        import "C"
        import ("fmt"; "runtime")
        func main() { fmt.Println(C.sum(40, 2), runtime.NumCPU()) }`,
      "main_test.go": `package main
        import ("net/http"; "net/http/httptest"; "testing")
        func TestServes(t *testing.T) {
          server := httptest.NewServer(http.NotFoundHandler())
          defer server.Close()
          if answer, err := http.Get(server.URL); err != nil || answer.StatusCode != 404 { t.Fatal(err) }
        }`,
    },
    script: "export GOPROXY=off; go test -v | grep -x PASS; go install; ~/go/bin/sum; nproc",
    prints: /^PASS\n42 (\d+)\n\1\n$/,
  }),

  cargo: () => ({
    files: {
      "Cargo.toml": `[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"
        [dependencies]\nsum = { path = "sum" }\n`,
      "build.rs": 'fn main() { println!("cargo:rustc-env=WORD=built"); }',
      "src/main.rs": `fn main() { println!("{} {}", env!("WORD"), sum::of(40, 2)); }
        #[test] fn adds() { assert_eq!(std::thread::spawn(|| sum::of(1, 2)).join().unwrap(), 3); }`,
      "sum/Cargo.toml": '[package]\nname = "sum"\nversion = "1.0.0"\n',
      "sum/src/lib.rs": "pub fn of(a: i32, b: i32) -> i32 { a + b }",
    },
    script: `cargo test --offline | grep -o 'ok. 1 passed'
      cargo install --offline --debug --path .; ~/.cargo/bin/app`,
    prints: /^ok. 1 passed\nbuilt 42\n$/,
  }),

  pnpm: () => ({
    tools: { pnpm: "build/pnpm/node_modules/pnpm" },
    files: {
      ".npmrc": "offline=true\nupdate-notifier=false\n",
      "pnpm-workspace.yaml": "packages: [lib]\n",
      "package.json": JSON.stringify({
        scripts: { test: "greet && node -p 'require(\"lib\")'" },
        dependencies: { lib: "workspace:*", greet: "file:greet.tgz" },
      }),
      "lib/package.json": '{ "name": "lib", "version": "1.0.0" }',
      "lib/index.js": "module.exports = 42;",
      "package/package.json": '{ "name": "greet", "version": "1.0.0", "bin": "greet.js" }',
      "package/greet.js": '#!/usr/bin/env node\nconsole.log("hello");',
    },
    script: `pnpm() { node ../tools/pnpm/bin/pnpm.cjs "$@"; }
      tar -czf greet.tgz package; pnpm install >&2
      rm -r node_modules; pnpm install --frozen-lockfile >&2; pnpm --silent test`,
    prints: /^hello\n42\n$/,
  }),

  "PHP, with its extensions": () => ({
    files: {
      "main.php": '<?php echo simplexml_load_string("<a>42</a>"), ctype_digit("1"), "\\n";',
    },
    script: "php main.php; php -m",
    prints: /^421\n[^]*^SimpleXML$/m,
  }),
};

asOrdinaryUser("promise 14: what works outside works inside", (test) => {
  for (const [name, job] of Object.entries({ ...SHORT, ...(IS_LONG && LONG) }))
    test(name, async (install) => {
      const { files, tools = {}, script, prints } = job();
      // Copies, because the install's user may not be able to read the checkout.
      fs.mkdirSync(install.path("tools"));
      for (const [to, from] of Object.entries(tools))
        fs.cpSync(ours(from), install.path(`tools/${to}`), { recursive: true });
      for (const top of ["outside", "inside"]) writeTree(install, top, files);

      const [outside, inside] = await Promise.all([
        onHost(install, `export LANG=C.UTF-8; cd outside; ${script}`),
        install.result(
          `set -eo pipefail; ${script}`,
          ...["--mount", "inside:/workspace:review", "--mount", "tools:/tools:ro"],
        ),
      ]);
      assert.match(outside, prints);
      assert.deepEqual(
        [inside.exit_code, inside.stdout, inside.denials.filter(({ quiet }) => !quiet)],
        [0, outside, []],
        JSON.stringify(inside, null, 2),
      );
    });

  test("Java sees a small limit on memory, and runs within it", async (install, t) => {
    const groups = delegate(install, t);
    if (!groups) return;
    await serveIn(install, groups);
    // The garbage would fill a heap that was sized for the whole machine.
    const program = `public class Main {
      public static void main(String[] arguments) {
        byte[][] held = new byte[400][];
        for (int i = 0; i < 20_000; i++) held[i % held.length] = new byte[100_000];
        var system = java.lang.management.ManagementFactory.getOperatingSystemMXBean();
        System.out.println(((com.sun.management.OperatingSystemMXBean) system).getTotalMemorySize() >> 20);
        System.out.println(Runtime.getRuntime().maxMemory() < 256 << 20);
      }
    }`;
    assert.equal(
      await install.output(
        `echo '${program}' >Main.java; java Main.java`,
        ...environment(install, 'limits.memory = "256MiB"'),
      ),
      "256\ntrue\n",
    );
  });
});

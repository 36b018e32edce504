// Dockerfiles in the styles of the official images give the same files under Carrel as under
// buildah. Only `./dev test-long` builds those of `LONG`.
import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";

import { environment, network, website } from "./support/boundary.mjs";
import { ADD_DEBIAN, withBuildah } from "./support/buildah.mjs";
import { writeTree } from "./support/builds.mjs";
import { HAS_DEBIAN, importDebian, startMirror } from "./support/debian.mjs";
import {
  digestOf,
  file,
  folder,
  hardLink,
  link,
  on,
  onHost,
  packWith,
  sh,
  tar,
} from "./support/images.mjs";
import { asOrdinaryUser, cannotRun, IS_LONG, SELF } from "./support/install.mjs";

const LIST = fileURLToPath(new URL("support/list_files.py", import.meta.url));

const NOT_COMPARED = [
  // Logs and caches with times in them.
  /^\/var\/log\/(dpkg\.log|alternatives\.log|apt\/.*)$/,
  /^\/var\/cache\/(ldconfig\/aux-cache|apt\/(src)?pkgcache\.bin)$/,
  // The base's device nodes, which an import drops, and the top, which an export does not list.
  /^\/(dev\/(console|full|null|ptmx|u?random|tty|zero))?$/,
  // buildah leaves its mount points in the image.
  /^\/etc\/(hosts|resolv\.conf|hostname)$/,
];

// As on the machine where a release was packed.
const PACKER = { uid: 1001, gid: 1001 };
const program = (name, text, more) => file(name, `#!/bin/sh\n${text}\n`, { mode: 0o755, ...more });

const DOWNLOADS = {
  "node.tar.xz": packWith(
    "xz",
    tar(
      ["", "/bin", "/lib", "/lib/npm", "/include", "/include/other"].map((name) =>
        folder(`node-v22${name}`, PACKER),
      ),
      program("node-v22/bin/node", "echo v22", PACKER),
      program("node-v22/lib/npm/cli.js", "echo 10", PACKER),
      link("node-v22/bin/npm", "../lib/npm/cli.js"),
      file("node-v22/include/other/unused.h", "", PACKER),
    ),
  ),
  "yarn.tar.gz": gzipSync(
    tar(
      folder("yarn-v1", PACKER),
      folder("yarn-v1/bin", PACKER),
      program("yarn-v1/bin/yarn", "echo 1", PACKER),
      hardLink("yarn-v1/bin/yarnpkg", "yarn-v1/bin/yarn"),
    ),
  ),
  "go.tar.gz": gzipSync(
    tar(
      ["go", "go/bin", "go/src"].map((name) => folder(name)),
      program("go/bin/go", 'echo go1 "$GOPATH"'),
      file("go/src/Þ.go", "package src\n", { mode: 0o444 }),
    ),
  ),
  "python.tar.xz": packWith(
    "xz",
    tar(
      ["", "/Lib", "/Lib/test"].map((name) => folder(`Python-3${name}`, PACKER)),
      file("Python-3/Lib/os.py", "", PACKER),
      file("Python-3/Lib/test/test_os.py", "", PACKER),
      program(
        "Python-3/configure",
        'sed "s|@prefix@|${1#--prefix=}|; s|@build@|${2#--build=}|" Makefile.in >Makefile',
        PACKER,
      ),
      file(
        "Python-3/Makefile.in",
        `python3:
\tprintf '#!/bin/sh\\necho Python 3\\n# @build@\\n' >$@
install: python3
\tinstall -d -m 755 @prefix@/lib/python3
\tinstall -m 755 python3 @prefix@/bin/python3.13
\tln -s python3.13 @prefix@/bin/python3
\tfor name in idle3 pip3 pydoc3 python3-config; do install python3 @prefix@/bin/$$name; done
\tcp -R Lib/. @prefix@/lib/python3
\tinstall -m 640 -g staff Makefile @prefix@/lib/python3
`,
        PACKER,
      ),
    ),
  ),
};

const ARGUMENTS = "ARG DOWNLOADS\nARG http_proxy\nARG no_proxy";
const fetched = (name) =>
  `wget -q "$DOWNLOADS/${name}" && echo "${digestOf(DOWNLOADS[name]).slice(7)} *${name}" | sha256sum -c -`;

// A style has a context's `files`, and a `script` for its image with what that `prints`.
const SHORT = {
  Node: {
    files: {
      Dockerfile: String.raw`FROM debian
${ARGUMENTS}
RUN groupadd --gid 1000 node \
  && useradd --uid 1000 --gid node --shell /bin/bash --create-home node
ENV NODE_VERSION 22
RUN set -ex \
  && savedAptMark="$(apt-mark showmanual)" \
  && apt-get update && apt-get install -y wget xz-utils --no-install-recommends \
  && rm -rf /var/lib/apt/lists/* \
  && ${fetched("node.tar.xz")} \
  && tar -xJf node.tar.xz -C /usr/local --strip-components=1 --no-same-owner \
  # Headers for other machines
  && find /usr/local/include -mindepth 1 -maxdepth 1 -name other -exec rm -rf {} \; \
  && ${fetched("yarn.tar.gz")} \
  && mkdir -p /opt && tar -xzf yarn.tar.gz -C /opt/ \
  && rm node.tar.xz yarn.tar.gz \
  && apt-mark auto '.*' >/dev/null && apt-mark manual $savedAptMark >/dev/null \
  && apt-get purge -y --auto-remove -o APT::AutoRemove::RecommendsImportant=false \
  && ln -s /usr/local/bin/node /usr/local/bin/nodejs \
  && for name in yarn yarnpkg; do ln -s /opt/yarn-v1/bin/$name /usr/local/bin/$name; done \
  && node --version
COPY --chmod=755 docker-entrypoint.sh /usr/local/bin/
ENTRYPOINT ["docker-entrypoint.sh"]
CMD [ "node" ]

USER node
RUN mkdir -p ~/app/node_modules/.bin && ln -s /usr/local/bin/npm ~/app/node_modules/.bin
WORKDIR /home/node/app
COPY --chown=node:node package.json ./
`,
      "docker-entrypoint.sh":
        '#!/bin/sh\ncommand -v "$1" >/dev/null || set -- node "$@"\nexec "$@"\n',
      "package.json": "{}\n",
    },
    script: "echo $(id -un) $PWD $(docker-entrypoint.sh --version) $(npm) $(yarnpkg)",
    prints: "node /home/node/app v22 10 1\n",
  },
};

const LONG = {
  Python: {
    files: {
      Dockerfile: String.raw`FROM debian
${ARGUMENTS}
ENV PATH /usr/local/bin:$PATH
ENV LANG C.UTF-8
RUN set -eux; \
	apt-get update; \
	apt-get install -y --no-install-recommends ca-certificates netbase tzdata; \
	rm -rf /var/lib/apt/lists/*
RUN set -eux; \
	\
	savedAptMark="$(apt-mark showmanual)"; \
	apt-get update; \
	apt-get install -y --no-install-recommends make wget xz-utils; \
	${fetched("python.tar.xz")}; \
	mkdir -p /usr/src/python; \
	tar --extract --directory /usr/src/python --strip-components=1 --file python.tar.xz; \
	rm python.tar.xz; \
	cd /usr/src/python; \
	./configure --prefix=/usr/local --build="$(dpkg --print-architecture)"; \
	make -j "$(nproc)"; \
	make install; \
	cd /; \
	rm -rf /usr/src/python; \
	find /usr/local -depth \( -type d -a \( -name test -o -name tests \) \) -exec rm -rf '{}' +; \
	ldconfig; \
	apt-mark auto '.*' > /dev/null; \
	apt-mark manual $savedAptMark; \
	apt-get purge -y --auto-remove -o APT::AutoRemove::RecommendsImportant=false; \
	rm -rf /var/lib/apt/lists/*; \
	python3 --version
RUN set -eux; \
	for src in idle3 pip3 pydoc3 python3 python3-config; do \
		dst="$(echo "$src" | tr -d 3)"; \
		[ -s "/usr/local/bin/$src" ]; \
		[ ! -e "/usr/local/bin/$dst" ]; \
		ln -svT "$src" "/usr/local/bin/$dst"; \
	done
CMD ["python3"]
`,
    },
    script: "python; command -v wget || ls /usr/local/lib/python3",
    prints: "Python 3\nMakefile\nos.py\n",
  },

  Go: {
    files: {
      Dockerfile: String.raw`FROM debian AS build
${ARGUMENTS}
ENV PATH /usr/local/go/bin:$PATH
RUN set -eux; \
	apt-get update; \
	apt-get install -y --no-install-recommends wget; \
	${fetched("go.tar.gz")}; \
	tar -C /usr/local -xzf go.tar.gz; \
	SOURCE_DATE_EPOCH="$(stat -c '%Y' /usr/local/go)"; \
	mkdir -p /target/usr/local; \
	mv -vT /usr/local/go /target/usr/local/go; \
	ln -svfT /target/usr/local/go /usr/local/go; \
	find /target -exec touch --date="@$SOURCE_DATE_EPOCH" --no-dereference '{}' +; \
	go version

FROM debian
${ARGUMENTS}
RUN set -eux; \
	apt-get update; \
	apt-get install -y --no-install-recommends make; \
	rm -rf /var/lib/apt/lists/*
ENV GOTOOLCHAIN=local
ENV GOPATH /go
ENV PATH $GOPATH/bin:/usr/local/go/bin:$PATH
COPY --from=build /target/ /
RUN mkdir -p "$GOPATH/src" "$GOPATH/bin" && chmod -R 1777 "$GOPATH"
WORKDIR $GOPATH
`,
    },
    script: "go version; touch src/mine; pwd",
    prints: "go1 /go\n/go\n",
  },
};

/** Each path at which two listings differ, with what both have there. */
function differences(carrel, buildah) {
  return [...new Set([...Object.keys(carrel), ...Object.keys(buildah)])]
    .filter((path) => carrel[path] !== buildah[path])
    .filter((path) => !NOT_COMPARED.some((pattern) => pattern.test(path)))
    .map((path) => `${path}: ${carrel[path]}, but buildah has ${buildah[path]}`);
}

asOrdinaryUser("an official image's style gives buildah's files", (test) => {
  const styles = { ...SHORT, ...(IS_LONG && LONG) };
  for (const [name, { files, script, prints }] of Object.entries(styles))
    test(name, async (install, t) => {
      if (!HAS_DEBIAN) return cannotRun(t, "it needs Debian's packages");
      if (SELF.uid !== 0) return cannotRun(t, "buildah needs root");
      const mirror = await startMirror(install);
      const { port } = await website(install, ({ url }, response) =>
        response.end(DOWNLOADS[url.slice(1)]),
      );
      writeTree(install, "project", files);
      // As apt's proxy, the mirror needs no name. buildah's steps share our loopback.
      const argumentsAt = (proxy, host) =>
        [
          `http_proxy=http://${mirror.host.replace("mirror.test", proxy)}`,
          `no_proxy=${host}`,
          `DOWNLOADS=http://${host}:${port}`,
        ]
          .map((setting) => `--build-arg ${setting}`)
          .join(" ");

      async function byCarrel() {
        await importDebian(install);
        const flags = environment(
          install,
          network(mirror.host.replace("mirror", "other"), "mirror.test", `app.test:${port}`),
        );
        await onHost(
          install,
          `carrel image build project -t app ${flags.join(" ")} ${argumentsAt("other.test", "app.test")}
           carrel image export app app.tar`,
        );
        return withBuildah(install, `python3 '${LIST}' --oci app.tar`);
      }
      // In memory, because buildah writes the whole root several times over.
      function byBuildah() {
        return withBuildah(
          install,
          `mount -t tmpfs none $TMPDIR; ${ADD_DEBIAN}
           build --tag app ${argumentsAt("127.0.0.1", "127.0.0.1")} project >&2
           tar --numeric-owner -cC $(buildah mount $(buildah from --pull-never app)) . | python3 '${LIST}'`,
        );
      }

      // Neither may outlive a failure of the other.
      const both = [byCarrel(), byBuildah()];
      await Promise.allSettled(both);
      const [carrel, buildah] = (await Promise.all(both)).map((listing) => JSON.parse(listing));
      assert.match(carrel["/usr/bin/passwd"], /^4755 0:0 file/);
      assert.deepEqual(differences(carrel, buildah), []);
      assert.equal(await sh(install, script, ...on(install, "app")), prints);
    });
});

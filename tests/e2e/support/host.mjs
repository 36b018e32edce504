// What the tests take from the machine on which they run, and what they keep out.
import fs from "node:fs";

const POSTGRES = "/usr/lib/postgresql";

// Those of the locale, and those that psql, curl, ssh, tar and the compressors read.
const PERSONAL_VARIABLES =
  /^(LANGUAGE|LC_\w+|TZ|PG[A-Z]+|(https?|all|no)_proxy|SSH_\w+|TAR_OPTIONS|GZIP|XZ_\w+|ZSTD_\w+|POSIXLY_CORRECT)$/i;

/** Gives this process, and so the programs that inherit from it, the same settings on every machine. */
export function dropPersonalSettings() {
  process.umask(0o022);
  for (const name of Object.keys(process.env).filter((each) => PERSONAL_VARIABLES.test(each)))
    delete process.env[name];
  process.env.LANG = "C.UTF-8";
  // `su` keeps the PATH of an ordinary user, which lacks losetup, mke2fs and nft.
  process.env.PATH += ":/usr/sbin:/sbin";
}

/** The folder of the newest PostgreSQL's programs. A version may have only its client installed. */
export function postgresPrograms() {
  return fs
    .readdirSync(POSTGRES)
    .sort((a, b) => Number(b) - Number(a))
    .map((version) => `${POSTGRES}/${version}/bin`)
    .find((folder) => fs.existsSync(`${folder}/initdb`));
}

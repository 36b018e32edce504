import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { fileURLToPath } from "node:url";

import { ORDINARY, testAs } from "./support/install.mjs";
import { serve } from "./support/server.mjs";

const inCheckout = (name) => fileURLToPath(new URL(`../../${name}`, import.meta.url));

testAs(
  ORDINARY,
  "the API's types are those that the OpenAPI document generates",
  async (install) => {
    const { url } = await serve(install);
    const output = install.path("carrel-api.d.ts");
    const generator = inCheckout("node_modules/.bin/openapi-typescript");
    execFileSync(process.execPath, [generator, `${url}/openapi.json`, "--output", output], {
      env: {},
    });
    assert.ok(
      fs.readFileSync(output).equals(fs.readFileSync(inCheckout("api/carrel-api.d.ts"))),
      "the types are out of date. Start `build/release/bin/carrel serve --listen 127.0.0.1:8700`, " +
        "and run: CARREL_URL=http://127.0.0.1:8700 npm run generate",
    );
  },
);

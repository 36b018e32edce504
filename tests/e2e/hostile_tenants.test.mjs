// With CARREL_TEST_TIMED, which needs an idle machine, the neighbour's times are checked too.
import { ABUSES } from "./support/abuses.mjs";
import { serveCapped } from "./support/capped.mjs";
import { asOrdinaryUser } from "./support/install.mjs";
import { assertHarmless } from "./support/neighbour.mjs";

asOrdinaryUser("promise 15: one conversation cannot hurt another", (test) => {
  for (const { title, run } of ABUSES) {
    test(`when it ${title}`, async (install, t) => {
      const server = await serveCapped(install, t);
      if (server) await assertHarmless(server, t, run);
    });
  }
});

import type { Address } from "../api/address";
import { conversationQuery } from "../api/queries";
import { queryClient } from "../api/queryClient";
import { createStore } from "../lib/store";
import { childOf } from "./paths";
import { upload } from "./transfer";

export interface Batch {
  id: number;
  address: Address;
  total: number;
  sent: number;
  failures: { name: string; reason: string }[];
}

/** The batches that are under way or have failed. They outlast the page that began them. */
export const batches = createStore<Batch[]>([]);
let batchesBegun = 0;

export const isOver = ({ total, sent, failures }: Batch) => sent + failures.length === total;

export const dismiss = ({ id }: Batch) =>
  batches.set(batches.get().filter((each) => each.id !== id));

const show = (batch: Batch) =>
  batches.set([...batches.get().filter(({ id }) => id !== batch.id), { ...batch }]);

addEventListener("beforeunload", (event) => {
  if (!batches.get().every(isOver)) event.preventDefault();
});

const isRunning = (address: Address) =>
  queryClient.fetchQuery(conversationQuery(address)).then(
    ({ state }) => state === "running",
    () => false,
  );

/** Goes on after a failure, unless the sandbox has stopped: a further call would wake it. */
export async function uploadAll(address: Address, folder: string, files: File[]) {
  const batch: Batch = { id: ++batchesBegun, address, total: files.length, sent: 0, failures: [] };
  let running = true;
  for (const file of files) {
    show(batch);
    try {
      if (!running) throw new Error("not sent, since the sandbox had stopped");
      await upload(address, childOf(folder, encodeURIComponent(file.name)), file);
      batch.sent++;
    } catch (error) {
      running &&= await isRunning(address);
      batch.failures = [...batch.failures, { name: file.name, reason: (error as Error).message }];
    }
  }
  (batch.failures.length > 0 ? show : dismiss)(batch);
  if (running) await queryClient.invalidateQueries({ queryKey: ["folder", address, folder] });
}

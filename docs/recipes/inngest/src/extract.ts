// Submits a batch extraction, then sleeps between checks, holding no process while it waits.

import { createHash } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { resolve } from "node:path";

import { NonRetriableError, eventType, staticSchema } from "inngest";

import { almanac, failure, receiptIn } from "./almanac.js";
import { inngest } from "./client.js";

/** Paths start at `folder`, which also holds the session's log. */
type Request = { folder: string; schema: string; inputs: string[]; output: string; maxBudgetUsd: number };

interface Tally {
  records: number;
  failed: number;
  pending: number;
}

/** A batch may take a day, and almanac sends a request in at most three. */
const MAX_CHECKS = 3 * 24 * 4 + 4;

/** The same command submits, checks or collects, whichever the session needs next. */
async function advance({ folder, schema, inputs, output, maxBudgetUsd }: Request, session: string) {
  const flags = ["--batch", "--no-wait", `--schema=${schema}`, `--max-budget-usd=${maxBudgetUsd}`];
  const exit = await almanac(folder, session, ["extract", ...flags, "--", ...inputs]);
  const receipt = receiptIn<Tally>(exit.stderr);
  const tally = receipt?.structured_output;
  // Failed rows give exit code 1, but they are results: a retry would not change them.
  if (!tally || (exit.code !== 0 && tally.pending > 0)) throw failure(exit);
  if (tally.pending === 0) await writeFile(resolve(folder, output), exit.stdout);
  return { records: tally.records, failed: tally.failed, pending: tally.pending, cost: receipt.total_cost_usd };
}

export const batchExtraction = inngest.createFunction(
  { id: "batch-extraction", triggers: [eventType("almanac/extract.requested", { schema: staticSchema<Request>() })] },
  async ({ event, step }) => {
    const session = `extract-${createHash("sha256").update(event.id).digest("hex").slice(0, 32)}`;
    for (let check = 0; check < MAX_CHECKS; check++) {
      const state = await step.run(check === 0 ? "submit" : `check ${check}`, () => advance(event.data, session));
      if (state.pending === 0) return state;
      await step.sleep(`wait ${check + 1}`, "15m");
    }
    throw new NonRetriableError(`still not done; collect it with: almanac extract --resume ${session}`);
  },
);

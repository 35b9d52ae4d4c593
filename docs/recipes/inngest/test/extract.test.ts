import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { InngestTestEngine } from "@inngest/test";

import { batchExtraction } from "../src/extract.js";
import { USAGE, stage } from "./stage.js";

type Requests = { custom_id: string; params: object }[];

await test("an extraction killed as it submits sleeps, collects, and buys one batch", async (context) => {
  const batches: Requests[] = [];
  let ended = false;
  const describe = () => ({
    id: "msgbatch_1",
    created_at: new Date().toISOString(),
    processing_status: ended ? "ended" : "in_progress",
    request_counts: { [ended ? "succeeded" : "processing"]: 2 },
  });
  const result = ({ custom_id, params }: Requests[number]) => {
    const text = JSON.stringify({ total: Number(/Total: (\d+)/.exec(JSON.stringify(params))?.[1]) });
    const message = { content: [{ type: "text", text }], stop_reason: "end_turn", usage: USAGE };
    return JSON.stringify({ custom_id, result: { type: "succeeded", message } });
  };
  const { folder, put, kill } = await stage(context, ({ method, url = "" }, body) => {
    if (method === "POST") {
      batches.push((JSON.parse(body) as { requests: Requests }).requests);
      return kill();
    }
    if (url.endsWith("/results")) return batches.flat().map(result).reverse().join("\n");
    return JSON.stringify(url.includes("?") ? { data: batches.map(describe), has_more: false } : describe());
  });
  put("schema.json", JSON.stringify({ type: "object", properties: { total: { type: "number" } }, required: ["total"] }));
  put("a.txt", "Total: 12");
  put("b.txt", "Total: 34");
  const data = { folder, schema: "schema.json", inputs: ["a.txt", "b.txt"], output: "rows.jsonl", maxBudgetUsd: 1 };
  const engine = () =>
    new InngestTestEngine({ function: batchExtraction, events: [{ id: "one", name: "almanac/extract.requested", data }] });

  assert.match(JSON.stringify((await engine().execute()).error), /SIGKILL/);

  const sleep = (id: string, ends: boolean) => ({ id, handler: () => void (ended ||= ends) });
  const retried = await engine().execute({ steps: [sleep("wait 1", false), sleep("wait 2", true)] });
  assert.deepEqual(retried.result, { records: 2, failed: 0, pending: 0, cost: 0.003 });
  assert.equal(batches.length, 1);
  assert.equal(
    readFileSync(join(folder, "rows.jsonl"), "utf8"),
    '{"input":"a.txt","record":{"total":12}}\n{"input":"b.txt","record":{"total":34}}\n',
  );
});

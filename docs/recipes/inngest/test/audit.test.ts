import assert from "node:assert/strict";
import { delimiter, dirname } from "node:path";
import { test } from "node:test";

import { InngestTestEngine } from "@inngest/test";

import { nightlyAudit } from "../src/audit.js";
import { stage, streamed } from "./stage.js";

await test("an audit step that is killed half-way and retried pays for no reply twice", async (context) => {
  const paid: string[] = [];
  let killed = false;
  const { put, kill } = await stage(context, (_, body) => {
    const repository = body.includes("left-pad") ? "api" : "web";
    const hasLookedUp = body.includes("tool_result");
    if (repository === "web" && hasLookedUp && !killed) {
      killed = true;
      return kill();
    }
    paid.push(`${repository} ${hasLookedUp ? "report" : "lookup"}`);
    return hasLookedUp
      ? streamed({ text: JSON.stringify({ findings: [], summary: "Done." }) })
      : streamed({ name: "lookup_advisories", input: { packages: ["react"] } });
  });
  const manifest = (name: string, dependencies: object) => put(`${name}/package.json`, JSON.stringify({ dependencies }));
  const repositories = [manifest("api", { "left-pad": "1.0.0" }), manifest("web", { react: "19.0.0" })].map(dirname);
  process.env.ALMANAC_REPOSITORIES = repositories.join(delimiter);
  process.env.ALMANAC_ADVISORIES = put(
    "advisories.json",
    JSON.stringify([{ package: "left-pad", affected: "<1.3.0", fixedIn: "1.3.0", summary: "Pads right." }]),
  );
  const events: [{ name: string; ts: number }] = [{ name: "inngest/scheduled.timer", ts: Date.UTC(2026, 0, 1, 3) }];
  const tonight = () => new InngestTestEngine({ function: nightlyAudit, events });

  const first = await tonight().executeStep(`audit ${repositories[1]}`);
  assert.match(JSON.stringify(first.error), /SIGKILL/);

  // The test engine has no retries. A fresh run repeats every step, which asks more of almanac than a retry does.
  const { result } = await tonight().execute();
  const reports = result as { cost: number; findings: { package: string }[] }[];
  assert.deepEqual(paid, ["api lookup", "api report", "web lookup", "web report"]);
  assert.deepEqual(
    reports.map(({ cost, findings }) => [cost, findings.map((finding) => finding.package)]),
    [
      [0.006, ["left-pad"]],
      [0.006, []],
    ],
  );
});

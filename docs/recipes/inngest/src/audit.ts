// Audits each repository every night, one step each.

import { delimiter } from "node:path";

import { NonRetriableError, StepError } from "inngest";

import { almanac, failure, receiptIn } from "./almanac.js";
import { inngest } from "./client.js";

interface Report {
  findings: { package: string; installed: string; fixedIn: string | null; manifest: string; severity: string }[];
  summary: string;
}

function setting(name: string): string {
  const value = process.env[name]?.trim();
  if (!value) throw new NonRetriableError(`${name} is not set`);
  return value;
}

async function audit(repository: string, session: string) {
  const args = [`--advisories=${setting("ALMANAC_ADVISORIES")}`, "--max-budget-usd=1"];
  const exit = await almanac(repository, session, ["audit", ...args]);
  const receipt = receiptIn<Report>(exit.stdout);
  if (exit.code !== 0 || !receipt?.structured_output) throw failure(exit);
  return { repository, cost: receipt.total_cost_usd, ...receipt.structured_output };
}

export const nightlyAudit = inngest.createFunction(
  { id: "nightly-audit", triggers: [{ cron: "0 3 * * *" }] },
  async ({ event, step }) => {
    // The event's time, not the clock's: a retry after midnight must name the same session.
    const session = `audit-${new Date(event.ts).toISOString().slice(0, 10)}`;
    const repositories = await step.run("list repositories", () =>
      setting("ALMANAC_REPOSITORIES").split(delimiter).filter(Boolean),
    );
    const reports = [];
    for (const repository of repositories) {
      try {
        reports.push(await step.run(`audit ${repository}`, () => audit(repository, session)));
      } catch (error) {
        // Its retries are used up. The other repositories still get their audit.
        if (!(error instanceof StepError)) throw error;
        reports.push({ repository, error: error.message });
      }
    }
    return reports;
  },
);

// Runs the almanac binary inside a step, and tells Inngest whether a failure is worth a retry.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";

import { NonRetriableError } from "inngest";

/** The fields of almanac's `result` record that this app uses. */
export interface Receipt<Output> {
  session_id: string;
  is_error: boolean;
  terminal_reason: string;
  total_cost_usd: number | null;
  errors?: string[];
  structured_output?: Output;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

/** Runs one command in `cwd`, with no shell. `session` makes a second run go on from the first. */
export async function almanac(cwd: string, session: string, [command, ...rest]: [string, ...string[]]): Promise<Exit> {
  const args = [command, `--session-id=${session}`, "--output-format=json", ...rest];
  const child = spawn(process.env.ALMANAC_BIN ?? "almanac", args, { cwd, stdio: ["ignore", "pipe", "pipe"] });
  const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { code: child.exitCode, signal: child.signalCode, stdout, stderr };
}

/** The `result` record among the lines of `stream`, if the run got far enough to print one. */
export function receiptIn<Output>(stream: string): Receipt<Output> | undefined {
  const line = stream.split("\n").findLast((line) => line.startsWith('{"type":"result"'));
  return line === undefined ? undefined : (JSON.parse(line) as Receipt<Output>);
}

/** Wrong usage (2) and a cap (3) would end the same way again. Anything else resumes where it stopped. */
export function failure({ code, signal, stderr }: Exit): Error {
  const message = `almanac ended with ${signal ?? `exit code ${code}`}: ${stderr.trim().slice(-2000)}`;
  return code === 2 || code === 3 ? new NonRetriableError(message) : new Error(message);
}

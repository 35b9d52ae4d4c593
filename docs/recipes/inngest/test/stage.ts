// A scratch folder and a scripted API on loopback, which the real almanac binary is pointed at.

import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { once } from "node:events";
import { type IncomingMessage, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { fileURLToPath } from "node:url";

const BINARY = process.env.ALMANAC_BIN ?? fileURLToPath(new URL("../../../../target/debug/almanac", import.meta.url));

/** Gives the body of the response, or nothing to leave the call unanswered. */
type Script = (call: IncomingMessage, body: string) => string | undefined;

export async function stage(test: TestContext, script: Script) {
  const folder = mkdtempSync(join(tmpdir(), "almanac-recipe-"));
  const server = createServer((call, response) => {
    void text(call).then((body) => {
      const answer = script(call, body);
      if (answer !== undefined) response.end(answer);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => {
    server.close().closeAllConnections();
    rmSync(folder, { recursive: true });
  });

  const put = (name: string, content: string, mode?: number) => {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode });
    return path;
  };
  // The wrapper leaves its process ID, so that a script can kill exactly the run that called it.
  const wrapper = [
    "#!/bin/sh",
    'echo $$ > "$STAGE/pid"',
    'exec env -i PATH="$PATH" HOME="$STAGE/home" ANTHROPIC_API_KEY=made-up ANTHROPIC_BASE_URL="$STAGE_URL" "$STAGE_BIN" "$@"',
  ];
  Object.assign(process.env, {
    ALMANAC_BIN: put("almanac", wrapper.join("\n"), 0o755),
    STAGE: folder,
    STAGE_BIN: BINARY,
    STAGE_URL: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
  });
  const kill = () => void process.kill(Number(readFileSync(join(folder, "pid"), "utf8")), "SIGKILL");
  return { folder, put, kill };
}

/** On the default model this costs $0.003 live, and half that in a batch. */
export const USAGE = { input_tokens: 1000, output_tokens: 100 };

/** A streamed reply of one text block or one tool call. */
export function streamed(reply: { text: string } | { name: string; input: object }): string {
  const [block, delta, stop_reason] =
    "text" in reply
      ? [{ type: "text", text: "" }, { type: "text_delta", text: reply.text }, "end_turn"]
      : [
          { type: "tool_use", id: "toolu_1", name: reply.name, input: {} },
          { type: "input_json_delta", partial_json: JSON.stringify(reply.input) },
          "tool_use",
        ];
  const events = [
    { type: "message_start", message: { id: "msg_1", type: "message", role: "assistant", content: [], usage: USAGE } },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason }, usage: USAGE },
    { type: "message_stop" },
  ];
  return events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
}

import { createServer } from "inngest/node";

import { nightlyAudit } from "./audit.js";
import { inngest } from "./client.js";
import { batchExtraction } from "./extract.js";

const port = Number(process.env.PORT ?? 3000);
const host = process.env.HOST ?? "127.0.0.1";

createServer({ client: inngest, functions: [nightlyAudit, batchExtraction] }).listen(port, host, () => {
  console.log(`serving http://${host}:${port}/api/inngest`);
});

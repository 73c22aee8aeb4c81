// Graphile Worker deletes a completed job, so its key drops a duplicate only until then.
import { Logger, makeWorkerUtils, run } from "graphile-worker";
import { CONCURRENCY, GATHERS, QUEUE_URL, forward, inBatches, receive } from "./receiver.mjs";

const logger = new Logger(() => () => {});
const runner = await run({
  logger,
  taskList: { forward: (event) => forward(/** @type {import("./receiver.mjs").WebhookEvent} */ (event)) },
  preset: {
    worker: {
      connectionString: QUEUE_URL,
      concurrentJobs: CONCURRENCY,
      // The settings of its page on performance.
      maxPoolSize: 25,
      localQueue: { size: 500 },
      completeJobBatchDelay: 0,
      failJobBatchDelay: 0,
    },
  },
});
const utils = await makeWorkerUtils({ connectionString: QUEUE_URL, logger });
receive(
  GATHERS
    ? inBatches((events) => utils.addJobs(events.map((payload) => ({ identifier: "forward", payload, jobKey: payload.id }))))
    : (event) => runner.addJob("forward", event, { jobKey: event.id }),
);

// BullMQ keeps a completed job by default, so its id goes on dropping duplicates.
import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";
import { CONCURRENCY, GATHERS, QUEUE_URL, forward, inBatches, receive } from "./receiver.mjs";

const connect = () => new Redis(QUEUE_URL, { maxRetriesPerRequest: null, enableAutoPipelining: true });
const queue = new Queue("webhooks", { connection: connect() });
const worker = new Worker("webhooks", (job) => forward(job.data), { connection: connect(), concurrency: CONCURRENCY });
await worker.waitUntilReady();

/** BullMQ refuses an id that has only digits. @type {(id: string) => import("bullmq").JobsOptions} */
const options = (id) => ({ jobId: `event-${id}`, attempts: 10 });
receive(
  GATHERS
    ? inBatches((events) => queue.addBulk(events.map((data) => ({ name: "forward", data, opts: options(data.id) }))))
    : (event) => queue.add("forward", event, options(event.id)),
);

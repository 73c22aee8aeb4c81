// What a Node service needs around a job queue to do the gateway's work. The gateway benchmark runs it.
import { createHmac, timingSafeEqual } from "node:crypto";
import { Agent, createServer, request } from "node:http";
import { setImmediate } from "node:timers/promises";

/** @typedef {{ id: string, body: string }} WebhookEvent */

/** The gateway's default. */
export const CONCURRENCY = 64;
export const { QUEUE_URL = "" } = process.env;
/** Whether the receiver gathers its requests into batches, and does not add one job for each. */
export const GATHERS = process.argv.includes("--gather");

const { APPLICATION = "", PORT = "", SECRET = "" } = process.env;
const key = Buffer.from(SECRET.replace("whsec_", ""), "base64");
const agent = new Agent({ keepAlive: true });

/** @type {(event: WebhookEvent, time: number) => string} */
const sign = ({ id, body }, time) => `v1,${createHmac("sha256", key).update(`${id}.${time}.${body}`).digest("base64")}`;

/** Posts the event to the application, with a new signature. @type {(event: WebhookEvent) => Promise<void>} */
export const forward = (event) =>
  new Promise((resolve, reject) => {
    const time = Math.floor(Date.now() / 1000);
    const headers = {
      "content-type": "application/json",
      "webhook-id": event.id,
      "webhook-timestamp": time,
      "webhook-signature": sign(event, time),
    };
    request(APPLICATION, { method: "POST", agent, headers }, (answer) => {
      answer.resume().on("end", () => (answer.statusCode === 200 ? resolve() : reject(new Error("refused"))));
    })
      .on("error", reject)
      .end(event.body);
  });

/**
 * Lets the events that arrive together share one call, as the gateway does.
 * @type {(storeAll: (events: WebhookEvent[]) => Promise<unknown>) => (event: WebhookEvent) => Promise<unknown>}
 */
export const inBatches = (storeAll) => {
  /** @type {WebhookEvent[]} */
  const waiting = [];
  /** @type {Promise<unknown>} */
  let batch = Promise.resolve();
  return (event) => {
    if (waiting.push(event) === 1) {
      batch = batch.catch(() => {}).then(() => setImmediate()).then(() => storeAll(waiting.splice(0)));
    }
    return batch;
  };
};

/** Answers 200 once `store` has the event on disk. @type {(store: (event: WebhookEvent) => Promise<unknown>) => void} */
export const receive = (store) => {
  createServer((incoming, answer) => {
    /** @type {Buffer[]} */
    const chunks = [];
    incoming.on("data", (chunk) => chunks.push(chunk));
    incoming.on("end", () => {
      const event = { id: String(incoming.headers["webhook-id"]), body: Buffer.concat(chunks).toString() };
      const time = Number(incoming.headers["webhook-timestamp"]);
      const given = Buffer.from(String(incoming.headers["webhook-signature"]));
      const expected = Buffer.from(sign(event, time));
      const isRecent = Math.abs(Date.now() / 1000 - time) <= 300;
      if (!isRecent || given.length !== expected.length || !timingSafeEqual(given, expected)) {
        answer.writeHead(401, { "content-length": 0 }).end();
        return;
      }
      store(event).then(
        () => answer.writeHead(200, { "content-length": 0 }).end(),
        () => answer.writeHead(503, { "content-length": 0 }).end(),
      );
    });
  }).listen(Number(PORT), "127.0.0.1");
};

// Run `npm test`. It starts the receiver, and sends it requests as the gateway would.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Webhook } from "standardwebhooks";

const newSecret = () => `whsec_${randomBytes(32).toString("base64")}`;

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/**
 * Returns the status of the receiver's answer, or 0 if it is not listening.
 * @param {number} port
 * @param {string} secret
 */
async function send(port, secret) {
  const [id, now, body] = ["msg_1", new Date(), '{"type":"webhook.test"}'];
  const headers = {
    "webhook-id": id,
    "webhook-timestamp": String(Math.floor(now.getTime() / 1000)),
    "webhook-signature": new Webhook(secret).sign(id, now, body),
  };
  const response = await fetch(`http://127.0.0.1:${port}/hook`, { method: "POST", headers, body }).catch(() => null);
  return response?.status ?? 0;
}

test("the receiver handles a signed event and refuses a forged one", { timeout: 60_000 }, async (context) => {
  const [port, secret] = [await freePort(), newSecret()];
  const env = { ...process.env, APP_PORT: String(port), WEBHOOK_FORWARD_SECRET: secret };
  const receiver = spawn(process.execPath, ["receiver.mjs"], { cwd: new URL(".", import.meta.url), env, stdio: "inherit" });
  context.after(() => receiver.kill());
  while ((await send(port, newSecret())) === 0) {
    assert.equal(receiver.exitCode, null, "the receiver has ended");
    await setTimeout(50, undefined, { signal: context.signal });
  }

  assert.equal(await send(port, secret), 204);
  assert.equal(await send(port, newSecret()), 401);
});

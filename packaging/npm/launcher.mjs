#!/usr/bin/env node
// Runs the binary beside this file, with this process's arguments, input, signals and exit code.
import { spawn } from "node:child_process";
import { constants } from "node:os";
import { fileURLToPath } from "node:url";

const isWindows = process.platform === "win32";
const binary = fileURLToPath(new URL(isWindows ? "tower-webhook.exe" : "tower-webhook", import.meta.url));

// One Ctrl-C can arrive twice, from the terminal and from `npm run`. The gateway would take the copy
// as a request to stop at once, and would interrupt the events that it is forwarding.
const COPY_MILLISECONDS = 500;

/** @param {NodeJS.Signals} signal */
function passOnOnce(signal) {
  let last = -Infinity;
  process.on(signal, () => {
    if (performance.now() - last < COPY_MILLISECONDS) return;
    last = performance.now();
    child.kill(signal);
  });
}

// The handlers come first, so that no signal can end this process and leave the binary running.
if (isWindows) {
  // The console gives Ctrl-C to both processes, and `kill` would end the binary at once.
  process.on("SIGINT", () => {});
} else {
  passOnOnce("SIGINT");
  passOnOnce("SIGTERM");
  passOnOnce("SIGQUIT");
  process.on("SIGHUP", () => child.kill("SIGHUP"));
  process.on("SIGCONT", () => child.kill("SIGCONT"));
  process.on("SIGTSTP", () => {
    child.kill("SIGSTOP");
    process.kill(process.pid, "SIGSTOP");
  });
}

// In a process group of its own, the binary gets a terminal's signals only through this process.
const child = spawn(binary, process.argv.slice(2), { stdio: "inherit", detached: !isWindows });

// SIGKILL cannot be passed on. But it closes this shell's input, and the shell then stops the binary.
const watch = 'read -r _ || { kill -TERM "$0"; kill -CONT "$0"; }';
const watcher =
  isWindows || !child.pid
    ? undefined
    : spawn("/bin/sh", ["-c", watch, String(child.pid)], { stdio: ["pipe", "ignore", "ignore"], detached: true });
// The binary also runs on a system that has no shell.
watcher?.on("error", () => {}).stdin.on("error", () => {});

child.on("error", (error) => {
  console.error(`error: cannot run ${binary}: ${error.message}; install the package that was built for this system`);
  process.exitCode = 2;
});

child.on("exit", (code, signal) => {
  process.exitCode = signal ? 128 + constants.signals[signal] : (code ?? 1);
  watcher?.stdin.end("\n", () => {
    // A shell leaves a loop only if its command was ended by the signal itself.
    if (signal) process.removeAllListeners(signal).kill(process.pid, signal);
  });
});

#!/usr/bin/env node
// The `stockade` command of the npm package. npm has one command for all platforms, so it is a script.
// The client does not go through it.

import { isUtf8 } from "node:buffer";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeSync } from "node:fs";
import { constants } from "node:os";
import type { Duplex } from "node:stream";
import { PLATFORM_PACKAGE, packagedExecutable } from "./packaged.js";

const REFUSED = 125;
const FORWARDED = ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "WINCH"] as const;

/**
 * Does two things that Node cannot. Its input is stockade's process id, and then each signal that the launcher
 * gets. One that was sent to the whole group, as Ctrl-C is, has reached this shell and stockade too, and is not
 * sent again. The end of its input means that the launcher was killed.
 */
const WATCHER = `
for name in ${FORWARDED.join(" ")}; do trap "woken=1 seen_$name=1" $name; done
echo ready
pid=
while woken=; do
  if read -r word; then
    case $word in
      [0-9]*) pid=$word ;;
      *) eval "seen=\\$seen_$word seen_$word="; [ "$seen" ] || kill -s "$word" "$pid" ;;
    esac
  elif [ -z "$woken" ]; then
    break
  fi
done
kill -s KILL "$pid"`;

function refuse(reason: string): never {
  writeSync(2, `stockade: ${reason}\n`);
  process.exit(REFUSED);
}

/** Ends this process as `child` ends. */
async function follow(child: ChildProcess, watcher?: ChildProcess): Promise<never> {
  const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals | null];
  watcher?.kill("SIGKILL");
  if (signal) process.removeAllListeners(signal).kill(process.pid, signal);
  process.exit(signal ? 128 + constants.signals[signal] : code);
}

/** For a Node that cannot replace its own process. */
async function runWatched(executable: string, args: string[]): Promise<never> {
  const watcher = spawn("/bin/sh", ["-c", WATCHER], { stdio: ["pipe", "pipe", "ignore"], env: {} });
  await Promise.all([once(watcher, "spawn"), once(watcher.stdout, "data")]);
  const input = (watcher.stdin as Duplex).on("error", () => {});
  for (const name of FORWARDED) process.on(`SIG${name}`, () => input.write(`${child.pid}\n${name}\n`));
  // The id comes from the child itself, so that there is no moment in which it runs unwatched.
  const announce = 'echo $$ >&3 && exec "$0" "$@" 3>&-';
  const child = spawn("/bin/sh", ["-c", announce, executable, ...args], { stdio: [0, 1, 2, input] });
  return follow(child, watcher);
}

function run(executable: string, args: string[]): Promise<never> {
  if (process.platform === "win32") {
    // The console tells stockade of these itself, and Node's job object ends it with the launcher.
    for (const signal of ["SIGINT", "SIGBREAK"]) process.on(signal, () => {});
    return follow(spawn(executable, args, { stdio: "inherit" }));
  }
  const raw = "/proc/self/cmdline";
  if (args.some((arg) => arg.includes("\ufffd")) && !(existsSync(raw) && isUtf8(readFileSync(raw))))
    refuse(`Node cannot pass on an argument that is not UTF-8; call ${executable} itself`);
  const { execve } = process as { execve?: (file: string, args: string[], env: NodeJS.ProcessEnv) => never };
  if (!execve) return runWatched(executable, args);
  // Node ignores these two, which the next program would inherit. A handler is not inherited.
  for (const signal of ["SIGPIPE", "SIGXFSZ"]) process.on(signal, () => {});
  return execve(executable, [executable, ...args], process.env);
}

const executable =
  packagedExecutable() ?? refuse(`the package ${PLATFORM_PACKAGE} is missing; install its .tgz too`);
await run(executable, process.argv.slice(2)).catch((error) =>
  refuse(`cannot start ${executable}: ${error.message}`),
);

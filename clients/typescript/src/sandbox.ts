import { statSync } from "node:fs";
import { basename, delimiter, resolve } from "node:path";
import { Call, PIECE } from "./call.js";
import { ChildProcess } from "./child.js";
import { CommandError, StockadeError } from "./errors.js";
import { packagedExecutable } from "./packaged.js";
import type { Narrowing, Outcome, Protocol, RunParams, WindowSize } from "./protocol.js";
import { type Listener, Server } from "./server.js";

type Methods = Protocol["methods"];

export interface SandboxOptions {
  /** By default the enclosing git work tree, else the current folder. */
  workspace?: string;
  /** The flags of `stockade serve`. */
  flags?: string[];
  /** By default the one that came with this package, else `stockade` from PATH. */
  executable?: string;
}

export interface CallOptions {
  /** Another workspace than the sandbox's own. Each has a server to itself. */
  workspace?: string;
  /** Ends the whole tree. */
  signal?: AbortSignal;
}

export interface SpawnOptions extends CallOptions {
  cwd?: string;
  /** Variables to add. The command gets few of the caller's. */
  env?: Record<string, string>;
  /** Milliseconds after which the whole tree is ended. */
  timeout?: number;
  /** The shell for text. */
  shell?: string;
  /** What to take away from the sandbox's policy. */
  policy?: Narrowing;
  terminal?: WindowSize;
}

export interface ExecOptions extends SpawnOptions {
  input?: string | Uint8Array;
  encoding?: "utf8" | "buffer";
  /** With `false`, a command that fails is a result too. */
  reject?: boolean;
}

export type Completed<Output = string> = Omit<Outcome, "stdout" | "stderr"> & {
  stdout: Output;
  stderr: Output;
};

/** Runs commands confined. A command is text for a shell, or a program and its arguments. */
export class Sandbox {
  readonly #options: SandboxOptions;
  readonly #executable: string;
  readonly #cwd = process.cwd();
  readonly #servers = new Map<string | undefined, Server>();

  /** A server starts when it is first needed. */
  constructor(options: SandboxOptions = {}) {
    this.#options = options;
    // Found once, so that no command can put a program of its own ahead of it.
    this.#executable = find(options.executable ?? packagedExecutable() ?? "stockade");
  }

  /** Like the promised `exec` and `execFile` of `node:child_process`. */
  exec(command: string | string[], options: ExecOptions & { encoding: "buffer" }): Promise<Completed<Buffer>>;
  exec(command: string | string[], options?: ExecOptions): Promise<Completed>;
  async exec(command: string | string[], options: ExecOptions = {}): Promise<Completed<string | Buffer>> {
    const input = Buffer.from(options.input ?? "");
    const isLong = input.length > PIECE;
    const call = this.#run(
      command,
      options,
      isLong ? { openStdin: true } : { stdin: input.toString("base64") },
    );
    // By then a request that did not arrive has been sent anew. A command need not take all of its input.
    if (isLong) setImmediate(() => call.write(input, true).catch(() => {}));
    const outcome = await call.answer;
    const decode = (data: string) => {
      const bytes = Buffer.from(data, "base64");
      return options.encoding === "buffer" ? bytes : bytes.toString();
    };
    const completed = { ...outcome, stdout: decode(outcome.stdout), stderr: decode(outcome.stderr) };
    if (outcome.exitCode !== 0 && options.reject !== false) throw new CommandError(completed);
    return completed;
  }

  /** Like `spawn` of `node:child_process`. */
  spawn(command: string | string[], options: SpawnOptions = {}): ChildProcess {
    return new ChildProcess((events) =>
      this.#run(command, options, { stream: true, openStdin: true }, events),
    );
  }

  /** Any method of `stockade serve`, such as `check`, `script`, `action` or `flow.run`. */
  call<Name extends keyof Methods>(
    method: Name,
    params: Methods[Name]["params"],
    options: CallOptions = {},
  ): Promise<Methods[Name]["result"]> {
    const connect = () => this.#server(options.workspace);
    return new Call<Methods[Name]["result"]>(connect, method, params, options.signal).answer;
  }

  /** Ends one workspace's server, or all, and what they run. A later call starts a new one. */
  async close(workspace?: string): Promise<void> {
    const keys = workspace === undefined ? [...this.#servers.keys()] : [this.#key(workspace)];
    const closing = keys.map((key) => this.#servers.get(key)?.close());
    for (const key of keys) this.#servers.delete(key);
    await Promise.all(closing);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #run(
    command: string | string[],
    { workspace, signal, cwd, env, timeout, shell, policy, terminal }: SpawnOptions,
    more: RunParams,
    events?: Pick<Listener, "started" | "output">,
  ): Call<Outcome> {
    const program = typeof command === "string" ? { command } : { argv: command };
    const timeoutMs = timeout ? Math.ceil(timeout) : undefined;
    const params: RunParams = {
      ...program,
      cwd,
      env,
      timeoutMs,
      shell,
      policy,
      terminal,
      encoding: "base64",
      ...more,
    };
    return new Call(() => this.#server(workspace), "run", params, signal, events);
  }

  #key(workspace = this.#options.workspace): string | undefined {
    return workspace === undefined ? undefined : resolve(this.#cwd, workspace);
  }

  #server(workspace: string | undefined): Server {
    const key = this.#key(workspace);
    let server = this.#servers.get(key);
    if (!server?.isAlive) {
      const args = [
        "serve",
        ...(this.#options.flags ?? []),
        ...(key === undefined ? [] : ["--workspace", key]),
      ];
      server = new Server(this.#executable, args, this.#cwd);
      this.#servers.set(key, server);
    }
    return server;
  }
}

function find(name: string): string {
  const folders = basename(name) === name ? (process.env.PATH ?? "").split(delimiter).filter(Boolean) : ["."];
  const file = process.platform === "win32" && !/\.exe$/i.test(name) ? `${name}.exe` : name;
  const found = folders.map((folder) => resolve(folder, file)).find(isFile);
  if (found) return found;
  throw new StockadeError(
    "startFailed",
    `cannot find ${name}; put stockade on PATH, or name it with \`executable\``,
  );
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

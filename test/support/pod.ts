// Starts real wrappers on a fresh graveyard. TEST_FORM chooses the form under test: "executable" (the default), "npm",
// or the executable with an option, so that even a plain command has a supervisor: "supervised" keeps it, and in
// "departed" it leaves once the child has started.
// TEST_EXECUTABLE names another executable in the checkout than dist/epitaph.
import { spawn, spawnSync } from 'node:child_process';
import { chmodSync, cpSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';
import { attempt } from '../../lib/log/errors.js';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const form = process.env.TEST_FORM === 'npm' ? 'npm' : 'executable';
const OPTIONS = { supervised: { EPITAPH_RUN_TIMEOUT: '99h' }, departed: { EPITAPH_RESTART: 'no' } }[
  process.env.TEST_FORM
];
const executable = process.env.TEST_EXECUTABLE ?? join(root, 'dist/epitaph');
export const epitaph = form === 'npm' ? [process.execPath, join(root, 'dist/npm/epitaph.cjs')] : [executable];

export const fixture = (name) => join(root, 'test/support', name);
/** The command of a steerable child: see actor.mjs. */
export const actor = (...exitOn) => [process.execPath, fixture('actor.mjs'), ...exitOn];

/** Runs a command as PID 1 of a namespace that ends with it. */
export const pidNamespace = ['unshare', '--map-root-user', '--pid', '--fork', '--mount-proc', '--kill-child'];
const hasNamespaces = spawnSync(pidNamespace[0], [...pidNamespace.slice(1), 'true']).status === 0;

// Options for t.test(). tap writes into them, so tests that run side by side each take a copy from `needs`.
export const needsInit = { skip: form === 'npm' && 'the npm package has no init' };
export const needsNamespaces = { skip: !hasNamespaces && 'this host gives no user and PID namespaces' };
export const needsRoot = { skip: process.getuid() !== 0 && 'it changes user, which takes root' };
export const needsProgram = (name) => ({
  skip: spawnSync('sh', ['-c', 'command -v "$0"', name]).status !== 0 && `${name} is not installed`,
});
export const needs = (...options) => ({ skip: options.find((option) => option.skip)?.skip ?? false });

const PATIENCE_MS = 90_000;

/** Resolves with the first truthy result of `condition`. */
export async function until(condition, describe = () => String(condition)) {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    const result = await condition();
    if (result) return result;
    if (performance.now() > deadline) throw new Error(`gave up waiting for ${describe()}`);
    await pause(10);
  }
}

export function childrenOf(pid) {
  return readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean).map(Number);
}

/** The state letter in /proc, or undefined for a process that has been reaped. */
export function stateOf(pid) {
  try {
    return /\) (\S)/.exec(readFileSync(`/proc/${pid}/stat`, 'utf8'))[1];
  } catch {
    return undefined;
  }
}

export const hasEnded = (pid) => [undefined, 'Z', 'X'].includes(stateOf(pid));

/** A wrapper may put a file back half way through, and Node's own retries do not list again. */
export const removeDirectory = (path) =>
  until(
    () => attempt(() => rmSync(path, { recursive: true, force: true }) ?? true),
    () => `${path} to be removed`,
  );

const contains = (text, pattern) => (typeof pattern === 'string' ? text.includes(pattern) : pattern.test(text));

class Running {
  stdout = '';
  stderr = '';
  ended = false;

  constructor(command, { isolated, ...options }) {
    const [file, ...args] = isolated ? [...pidNamespace, ...command] : command;
    this.isolated = isolated;
    this.process = spawn(file, args, { detached: true, ...options });
    this.process.stdin?.on('error', () => {});
    this.process.stdout?.setEncoding('utf8').on('data', (text) => (this.stdout += text));
    this.process.stderr?.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    this.process.on('exit', () => (this.ended = true));
    /** Resolves once it has ended and its output has been read. */
    this.done = new Promise((resolve, reject) => {
      this.process.on('error', reject);
      // An interrupted wrapper dies of INT, which a shell shows as 130.
      this.process.on('close', (code, signal) =>
        resolve({ code: signal === 'SIGINT' ? 130 : code, signal, stdout: this.stdout, stderr: this.stderr }),
      );
    });
    this.code = this.done.then(({ code }) => code);
  }

  get pid() {
    return this.isolated ? childrenOf(this.process.pid)[0] : this.process.pid;
  }

  prints(pattern) {
    return this.#shows('stdout', pattern);
  }

  logs(pattern) {
    return this.#shows('stderr', pattern);
  }

  #shows(stream, pattern) {
    return until(
      () => contains(this[stream], pattern),
      () => `${pattern} on ${stream}\nstdout: ${this.stdout}\nstderr: ${this.stderr}`,
    );
  }

  tell(line) {
    this.process.stdin.write(`${line}\n`);
  }

  signal(name) {
    process.kill(this.pid, name);
  }

  /** Ends it as the kernel ends a container: at once, with no chance to write anything. */
  async destroy() {
    if (this.ended || this.process.pid === undefined) return;
    const exited = new Promise((resolve) => this.process.once('exit', resolve));
    const first = this.isolated ? attempt(() => this.pid) : undefined;
    this.process.kill('SIGKILL');
    await exited;
    // A namespace outlives `unshare` by a moment, in which it may still write. Its PID 1 is the last of it to end.
    if (first) await until(() => hasEnded(first));
  }
}

export function createPod(t) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), 'epitaph-')));
  const graveyard = join(dir, 'graveyard');
  const started = [];
  mkdirSync(graveyard);
  t.teardown(async () => {
    for (const running of started) {
      await running.destroy();
      for (const stream of running.process.stdio) stream?.destroy();
    }
    // A supervisor outlives its killed init by a moment, and may write once more.
    await removeDirectory(dir);
  });

  const pod = {
    dir,
    graveyard,
    /** Any command. `isolated` makes it PID 1 of a namespace; `env` adds to a small clean environment. */
    spawn(command, { env, ...options } = {}) {
      const environment = { PATH: process.env.PATH, EPITAPH_GRAVEYARD: graveyard, ...OPTIONS, ...env };
      const running = new Running(command, { cwd: dir, env: environment, ...options });
      started.push(running);
      return running;
    },
    start: (args, options) => pod.spawn([...epitaph, ...args], options),
    run: (args, options) => pod.start(args, options).done,
    /** A wrapper of this name. */
    wrap: (name, flags, command, options) => pod.start(['--name', name, ...flags, '--', ...command], options),
    /** Opens the pod to other users, and gives the command of a copy that they can run wherever the checkout is. */
    openToAll() {
      const copy = (path) => path.replace(root, `${dir}/`);
      const built = form === 'npm' ? join(root, 'dist/npm') : executable;
      cpSync(built, copy(built), { recursive: true });
      for (const path of [dir, graveyard]) chmodSync(path, 0o777);
      return epitaph.map(copy);
    },
    tombstone(name) {
      try {
        return parse(readFileSync(join(graveyard, name), 'utf8'));
      } catch (error) {
        if (error.code === 'ENOENT') return undefined;
        throw error;
      }
    },
    /** Resolves with the tombstone once it has this field. */
    has: (name, field) =>
      until(
        () => {
          const tombstone = pod.tombstone(name);
          return tombstone?.[field] !== undefined && tombstone;
        },
        () => `${field} in ${name}'s tombstone: ${JSON.stringify(pod.tombstone(name))}`,
      ),
  };
  return pod;
}

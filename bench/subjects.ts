import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { dist, root } from '../scripts/build/paths.js';

export const epitaph = join(dist, 'epitaph');
export const pinnedNode = join(root, `toolchain/node_modules/node-linux-${process.arch}/bin/node`);
export const inits = ['tini', 'dumb-init'].filter((name) => existsSync(`/usr/bin/${name}`));

/** Children that add as little as possible of their own. Both end when their stdin does. */
export const WORKER = ['sh', '-c', 'echo up; exec cat'];
export const HELPER = ['sh', '-c', 'trap "echo signalled; exit" TERM; echo up; read line'];

export type Variables = Record<string, string>;

/** A process, and the times at which it prints. */
export class Subject {
  readonly process: ChildProcessWithoutNullStreams;
  private readonly exited: Promise<unknown>;

  constructor([file = '', ...args]: readonly string[], env: Variables) {
    this.process = spawn(file, args, { env: { PATH: process.env.PATH, ...env } });
    this.process.stdin.on('error', () => undefined);
    this.process.stderr.resume();
    this.exited = once(this.process, 'exit');
  }

  /** Call it before the line can come. */
  async nextLine(): Promise<number> {
    const ended = once(this.process.stdout, 'end').then(() => undefined);
    const time = await Promise.race([once(this.process.stdout, 'data').then(() => performance.now()), ended]);
    if (time === undefined) throw new Error(`${this.process.spawnargs.join(' ')} ended early`);
    return time;
  }

  async end(): Promise<void> {
    this.process.stdin.end();
    await this.exited;
  }
}

/** A fresh graveyard, and the processes that use it. */
export class Stage {
  readonly directory = mkdtempSync(join(tmpdir(), 'epitaph-bench-'));
  readonly env = { EPITAPH_GRAVEYARD: this.directory, KUBEXIT_GRAVEYARD: this.directory };
  private readonly subjects: Subject[] = [];

  static async with<Result>(use: (stage: Stage) => Promise<Result> | Result): Promise<Result> {
    const stage = new Stage();
    try {
      return await use(stage);
    } finally {
      await Promise.all(stage.subjects.map((subject) => subject.end()));
      rmSync(stage.directory, { recursive: true });
    }
  }

  spawn(command: readonly string[], env: Variables = {}): Subject {
    const subject = new Subject(command, { ...this.env, ...env });
    this.subjects.push(subject);
    return subject;
  }

  /** Resolves when the child has said that it is up. */
  async start(command: readonly string[], env: Variables = {}): Promise<Subject> {
    const subject = this.spawn(command, env);
    await subject.nextLine();
    return subject;
  }

  /** `main`, and a `side` that serves it. Both tools read these variables. */
  async startPair(wrapper: string, suffix = ''): Promise<[main: Subject, side: Subject]> {
    const main = await this.start([wrapper, ...WORKER], { KUBEXIT_NAME: `main${suffix}` });
    const env = { KUBEXIT_NAME: `side${suffix}`, KUBEXIT_DEATH_DEPS: `main${suffix}` };
    return [main, await this.start([wrapper, ...HELPER], env)];
  }
}

/** The milliseconds from `trigger` to the subject's next line. */
export async function timeReaction(subject: Subject, trigger: () => void): Promise<number> {
  const reaction = subject.nextLine();
  const start = performance.now();
  trigger();
  return (await reaction) - start;
}

import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { helper, WORKER } from './subjects.js';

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
  nextLine(): Promise<{ line: string; time: number }> {
    const { stdout, spawnargs } = this.process;
    return new Promise((resolve, reject) => {
      const fail = (): void => reject(new Error(`${spawnargs.join(' ')} ended early`));
      stdout.once('end', fail).once('data', (data: Buffer) => {
        resolve({ time: performance.now(), line: data.toString() });
        stdout.off('end', fail);
      });
    });
  }

  async end(): Promise<void> {
    this.process.stdin.end();
    await this.exited;
  }
}

/** A fresh graveyard, and the processes that use it. */
export class Stage {
  readonly directory = mkdtempSync(join(tmpdir(), 'epitaph-bench-'));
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

  /** Both epitaph and kubexit read these. A plain init must get none, since a name keeps a supervisor running. */
  named(name: string, serves?: string): Variables {
    return { KUBEXIT_GRAVEYARD: this.directory, KUBEXIT_NAME: name, ...(serves && { KUBEXIT_DEATH_DEPS: serves }) };
  }

  spawn(command: readonly string[], env: Variables = {}): Subject {
    const subject = new Subject(command, env);
    this.subjects.push(subject);
    return subject;
  }

  /** Resolves when the child has said that it is up. */
  async start(command: readonly string[], env: Variables = {}): Promise<Subject> {
    const subject = this.spawn(command, env);
    await subject.nextLine();
    return subject;
  }

  /** `main`, and a `side` that serves it. */
  async startPair(wrapper: string, suffix = ''): Promise<[main: Subject, side: Subject]> {
    const main = await this.start([wrapper, ...WORKER], this.named(`main${suffix}`));
    return [main, await this.start([wrapper, ...helper()], this.named(`side${suffix}`, `main${suffix}`))];
  }
}

/** Lets start-up finish, and keeps the trigger from falling in step with anyone's polling. */
export const settle = (spreadMs: number): Promise<void> => pause(100 + Math.random() * spreadMs);

/** The milliseconds from `trigger` to the subject's next line. */
export async function timeReaction(subject: Subject, trigger: () => void): Promise<number> {
  const reaction = subject.nextLine();
  const start = performance.now();
  trigger();
  return (await reaction).time - start;
}

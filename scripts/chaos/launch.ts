import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { quote } from 'shlex';
import { attempt } from '../../lib/io/attempt.js';
import type { Container } from './plan.js';

export const NAMESPACE = ['--map-root-user', '--pid', '--fork', '--mount-proc', '--kill-child'];
const TERM_BIT = 1n << 14n;
const script = (name: string): string => fileURLToPath(new URL(name, import.meta.url));

/** The others leave without a hook, as most wrappers do. Their children show whether they were cut off. */
export function isInspected({ child }: Container): boolean {
  return child.DESCENDANT !== 'none' || child.ON_TERM === 'ignore';
}

/** One life of a container: a wrapper as PID 1 of a namespace of its own. */
export class Launch {
  /** Its name and number, as they begin its lines in the journal. */
  readonly who: string;
  readonly exited: Promise<number>;
  /** What the platform sees. */
  code: number | undefined;
  readonly signals: NodeJS.Signals[] = [];
  private readonly unshare: number | undefined;

  constructor(
    readonly container: Container,
    number: number,
    wrapper: readonly string[],
    directory: string,
  ) {
    const { name, child } = container;
    this.who = `${name} ${number}`;
    const options = {
      NAME: name,
      GRAVEYARD: join(directory, 'graveyard'),
      ...(child.WARM_UP !== '0' && { READY: `file://${join(directory, `${this.who}.ready`)}` }),
      ...(isInspected(container) && { POST_STOP: `exec:sh ${quote(script('inspect.sh'))}`, ACTION_TIMEOUT: 'never' }),
      ...container.options,
    };
    const variables = Object.fromEntries(
      Object.entries(options).map(([option, value]) => [`EPITAPH_${option}`, value]),
    );
    const log = openSync(join(directory, 'log'), 'a');
    const unshare = spawn('unshare', [...NAMESPACE, ...wrapper, 'sh', script('child.sh')], {
      cwd: directory,
      env: {
        PATH: process.env.PATH,
        KUBERNETES_SERVICE_HOST: 'none',
        NAME: name,
        WHO: this.who,
        ...child,
        ...variables,
      },
      stdio: ['ignore', log, log],
    });
    closeSync(log);
    this.unshare = unshare.pid;
    this.exited = new Promise((resolve, reject) => {
      unshare.on('error', reject).on('exit', (code) => resolve((this.code = code ?? 137)));
    });
  }

  /** The kernel drops a TERM that PID 1 does not yet block or catch, so that one waits for the wrapper's first line. */
  async signal(signal: 'SIGTERM' | 'SIGKILL'): Promise<void> {
    for (; this.code === undefined; await pause(2)) {
      const pid = Number(readProc(`${this.unshare}/task/${this.unshare}/children`));
      if (!pid || (signal === 'SIGTERM' && !takesTerm(pid))) continue;
      this.signals.push(signal);
      attempt(() => process.kill(pid, signal));
      return;
    }
  }

  async killSupervisor(note: () => void): Promise<void> {
    const childrenOf = (pid: number | undefined): number[] =>
      readProc(`${pid}/task/${pid}/children`).split(' ').filter(Boolean).map(Number);
    for (; this.code === undefined; await pause(2)) {
      const supervisor = childrenOf(this.unshare)
        .flatMap(childrenOf)
        .find((pid) => readProc(`${pid}/cmdline`).startsWith('supervisor\0'));
      if (supervisor === undefined) continue;
      note();
      return void attempt(() => process.kill(supervisor, 'SIGKILL'));
    }
  }
}

function takesTerm(pid: number): boolean {
  const status = readProc(`${pid}/status`);
  const masks = [...status.matchAll(/^Sig(?:Blk|Cgt):\t(\w+)/gm)].map(([, mask]) => BigInt(`0x${mask}`));
  return !status.startsWith('Name:\tunshare') && masks.some((mask) => mask & TERM_BIT);
}

function readProc(path: string): string {
  return attempt(() => readFileSync(`/proc/${path}`, 'utf8')) ?? '';
}

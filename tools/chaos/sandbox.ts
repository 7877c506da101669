import { spawn, type SpawnOptions } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { attempt } from '../../lib/log/errors.js';

export const NAMESPACE = ['--map-root-user', '--pid', '--fork', '--mount-proc', '--kill-child'];
const TERM_BIT = 1n << 14n;

export const script = (name: string): string => fileURLToPath(new URL(name, import.meta.url));

interface SandboxOptions extends SpawnOptions {
  /** A command that ends by executing its arguments, and runs outside the namespace. */
  prefix?: string[];
  /** The init is the one child of PID 1, and not PID 1 itself. */
  isUnderShell?: boolean;
}

/** A command as PID 1 of a namespace of its own, whose end takes along all that it started. */
export class Sandbox {
  readonly exited: Promise<number>;
  /** What the platform sees. */
  code: number | undefined;
  readonly signals: NodeJS.Signals[] = [];
  private readonly unshare: number | undefined;
  private readonly isUnderShell: boolean;
  /** It may still be listed for a moment. */
  private killedSupervisor: number | undefined;

  constructor(command: readonly string[], { prefix = [], isUnderShell = false, ...options }: SandboxOptions) {
    const [program, ...args] = [...prefix, 'unshare', ...NAMESPACE, ...command] as [string, ...string[]];
    const unshare = spawn(program, args, options);
    this.unshare = unshare.pid;
    this.isUnderShell = isUnderShell;
    this.exited = new Promise((resolve, reject) => {
      unshare.on('error', reject).on('exit', (code) => resolve((this.code = code ?? 137)));
    });
  }

  /** The kernel drops a TERM that PID 1 does not yet block or catch, so that one waits for the wrapper's first line. */
  async signal(signal: 'SIGTERM' | 'SIGKILL'): Promise<void> {
    for (; this.code === undefined; await pause(2)) {
      const pid = signal === 'SIGTERM' ? this.inits().find(takesTerm) : childrenOf(this.unshare)[0];
      if (pid === undefined) continue;
      this.signals.push(signal);
      attempt(() => process.kill(pid, signal));
      return;
    }
  }

  async killSupervisor(note: () => void): Promise<void> {
    for (; this.code === undefined; await pause(2)) {
      const supervisor = this.inits()
        .flatMap(childrenOf)
        .find((pid) => pid !== this.killedSupervisor && readProc(`${pid}/cmdline`).startsWith('supervisor\0'));
      if (supervisor === undefined) continue;
      note();
      this.killedSupervisor = supervisor;
      return void attempt(() => process.kill(supervisor, 'SIGKILL'));
    }
  }

  private inits(): number[] {
    const first = childrenOf(this.unshare);
    return this.isUnderShell ? first.flatMap(childrenOf) : first;
  }
}

function childrenOf(pid: number | undefined): number[] {
  return readProc(`${pid}/task/${pid}/children`).split(' ').filter(Boolean).map(Number);
}

function takesTerm(pid: number): boolean {
  const status = readProc(`${pid}/status`);
  const masks = [...status.matchAll(/^Sig(?:Blk|Cgt):\t(\w+)/gm)].map(([, mask]) => BigInt(`0x${mask}`));
  return !/^Name:\t(unshare|sh|mount)\n/.test(status) && masks.some((mask) => mask & TERM_BIT);
}

function readProc(path: string): string {
  return attempt(() => readFileSync(`/proc/${path}`, 'utf8')) ?? '';
}

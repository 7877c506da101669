import type { ResultPromise } from 'execa';
import { spawn } from '../../io/spawn.js';
import type { MemberSpec } from '../members.js';

/** Its input is lines of SIGNAL:GROUP:SECONDS words, which hold only numbers. When they end, it acts on the last. */
const SCRIPT = `while read -r line; do last=$line; done
for word in $last; do
  (
    IFS=:; set -- $word; left=$3
    kill -$1 -$2
    while [ $left != 0 ] && kill -0 -$2; do left=$((left - 1)); sleep 1; done
    [ $left = 0 ] && kill -9 -$2
  ) &
done`;

/** With no init, nothing ends a group's processes when this Node is killed. So a shell waits for that, and stops them. */
export class Watchdog {
  readonly #words = new Map<number, string>();
  #shell: ResultPromise | undefined;
  #reaped = Promise.resolve();

  watch(group: number, { stopSignal, gracePeriod }: MemberSpec): void {
    const seconds = gracePeriod === 'never' ? -1 : Math.ceil(gracePeriod / 1000);
    this.#words.set(group, `${stopSignal === 'none' ? 0 : stopSignal}:${group}:${seconds}`);
    this.#tell();
  }

  forget(group: number): void {
    this.#words.delete(group);
    if (this.#words.size > 0) return this.#tell();
    this.#shell?.kill('SIGKILL');
    this.#reaped = Promise.all([this.#reaped, this.#shell]).then(() => undefined);
    this.#shell = undefined;
  }

  /** Wait for this before the exit, or the shell is left to PID 1, which may take its status for ours. */
  reaped(): Promise<void> {
    return this.#reaped;
  }

  #tell(): void {
    this.#shell ??= spawn('/bin/sh', ['-c', SCRIPT], { env: {}, stdio: ['pipe', 'ignore', 'ignore'], detached: true });
    const { stdin } = this.#shell;
    if (stdin?.writable) stdin.write(`${[...this.#words.values()].join(' ')}\n`);
  }
}

import type { Writable } from 'node:stream';
import { spawn } from '../../io/spawn.js';

/** Its input is lines of SIGNAL:GROUP pairs, which hold nothing that a user wrote. It acts on the last when they end. */
const SCRIPT = `while read -r line; do last=$line; done
for pair in $last; do kill -"\${pair%:*}" -"\${pair#*:}"; done`;

/** With no init, nothing ends a group's processes when this Node is killed. So a shell waits for that, and signals them. */
export class Watchdog {
  readonly #signals = new Map<number, number>();
  #input: Writable | null | undefined;

  watch(group: number, signal: number): void {
    this.#signals.set(group, signal);
    this.#tell();
  }

  forget(group: number): void {
    if (this.#signals.delete(group)) this.#tell();
  }

  #tell(): void {
    this.#input ??= spawn('/bin/sh', ['-c', SCRIPT], {
      env: {},
      stdio: ['pipe', 'ignore', 'ignore'],
      detached: true,
    }).stdin;
    const pairs = [...this.#signals].map(([group, signal]) => `${signal}:${group}`);
    if (this.#input?.writable) this.#input.write(`${pairs.join(' ')}\n`);
  }
}

import { closeSync, fstatSync, openSync } from 'node:fs';
import { attempt } from '../io/attempt.js';

const O_PATH = 0o10000000;

/** What this Node holds of what the caller gave for the child. init/inheritance.c says why it must let go. */
export class Inheritance {
  #needsDirectory = true;

  constructor(private readonly descriptors: number[]) {}

  forgoDirectory(): void {
    this.#needsDirectory = false;
  }

  /** Returns whether it has left the working directory too. */
  letGo(): boolean {
    for (const fd of this.descriptors.splice(0)) attempt(() => (fd > 2 ? closeSync(fd) : replaceStdio(fd)));
    if (!this.#needsDirectory) attempt(() => process.chdir('/'));
    return !this.#needsDirectory;
  }
}

/** Node has no dup2, but each open takes the lowest free number. A path handle still shows in /proc which pipe it was. */
function replaceStdio(fd: number): void {
  const handle = fstatSync(fd).isFIFO() ? attempt(() => openSync(`/proc/self/fd/${fd}`, O_PATH)) : undefined;
  closeSync(fd);
  if (handle === undefined) return void (attempt(() => openSync('/dev/null', 'r+')) ?? openSync('/', 'r'));
  openSync(`/proc/self/fd/${handle}`, O_PATH);
  closeSync(handle);
}

import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { attempt } from '../../io/attempt.js';
import { errorCode } from '../../log/errors.js';
import { type Layout, listDirectory, modifiedAt, removeFiles } from './layout.js';
import type { Tombstone } from './tombstone.js';

const FIRST_RUN = 1;
const DECLARED = 'declared\n';

/** A run is one use of a graveyard. The current run is the highest that has a marker file. Run 1 needs no marker. */
export class Runs {
  private known: number | undefined;

  constructor(private readonly layout: Layout) {}

  current(): number {
    const { known } = this;
    const isCurrent =
      known !== undefined &&
      !existsSync(this.marker(known + 1)) &&
      (known === FIRST_RUN || existsSync(this.marker(known)));
    if (isCurrent) return known;
    const runs = listDirectory(this.layout.register).map((file) => Number(/^run-(\d{1,15})$/.exec(file)?.[1] ?? 0));
    return (this.known = runs.reduce((highest, run) => Math.max(highest, run), FIRST_RUN));
  }

  /** Wrappers that start together all name the same marker, and so agree on one run. */
  openAfter(run: number): void {
    try {
      writeFileSync(this.marker(run + 1), '', { flag: 'wx' });
    } catch (error) {
      if (errorCode(error) !== 'EEXIST') throw error;
    }
    removeFiles(this.marker(run - 1));
  }

  /** Records that the platform is about to start the wrappers with no role too, so all of this run counts for them. */
  declare(): void {
    writeFileSync(this.marker(this.current()), DECLARED);
  }

  isDeclared(): boolean {
    return attempt(() => readFileSync(this.marker(this.current()), 'utf8')) === DECLARED;
  }

  /** Whether the tombstone belongs to this run or a later one. */
  includes(tombstone: Tombstone, run = this.current()): boolean {
    if (tombstone.Run !== undefined) return tombstone.Run >= run;
    // kubexit writes no Run, so its end is compared with the time when the run opened.
    if (tombstone.Died === undefined || run === FIRST_RUN) return true;
    return Date.parse(tombstone.Died) >= (modifiedAt(this.marker(run)) ?? 0);
  }

  private marker(run: number): string {
    return `${this.layout.register}/run-${run}`;
  }
}

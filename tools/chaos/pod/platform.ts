import { appendFileSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { readTombstone } from '../../../lib/graveyard/read/read-tombstone.js';
import type { Tombstone } from '../../../lib/graveyard/format/tombstone.js';
import { Launch } from './launch.js';
import type { Container, Fault, Plan } from './plan.js';

const BACKOFF_LIMIT = 3;
const RESTART_MS = 50;
const POLL_MS = 5;
/** The platform's own KILL is only for children that ignore TERM. Anywhere else it would hide a hang. */
const KILL_AFTER_TERM_MS = 1000;

/** What a pod leaves behind. */
export interface Evidence {
  plan: Plan;
  /** Written by the children and the platform, in the order in which things happened. */
  journal: string[];
  log: string;
  launches: Launch[];
  /** What each launch left in the graveyard, if that was its own. */
  tombstones: Map<Launch, Tombstone>;
  /** Those that were still running when patience ran out. */
  stuck: Launch[];
}

export async function runPod(plan: Plan, wrapper: readonly string[], patienceMs: number): Promise<Evidence> {
  const directory = mkdtempSync(join(tmpdir(), 'epitaph-chaos-'));
  try {
    return await new Platform(plan, wrapper, directory).run(patienceMs);
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

/** Does to one pod what a kubelet and a Job controller would, and what its plan says besides. */
class Platform {
  private readonly launches: Launch[] = [];
  private readonly tombstones = new Map<Launch, Tombstone>();
  private isDeleted = false;
  private isOver = false;

  constructor(
    private readonly plan: Plan,
    private readonly wrapper: readonly string[],
    private readonly directory: string,
  ) {
    for (const file of ['journal', 'log']) writeFileSync(join(directory, file), '');
  }

  async run(patienceMs: number): Promise<Evidence> {
    const { plan, launches, tombstones } = this;
    let stuck: Launch[] = [];
    const patience = setTimeout(() => {
      this.isDeleted = true;
      stuck = launches.filter(({ code }) => code === undefined);
      for (const launch of stuck) void launch.signal('SIGKILL');
    }, patienceMs);
    const faults = plan.faults.map((fault) => this.inflict(fault));
    try {
      await Promise.all(plan.containers.map((container) => this.keepRunning(container)));
    } finally {
      clearTimeout(patience);
      this.isOver = true;
    }
    await Promise.all(faults);
    return {
      plan,
      journal: this.read('journal').trim().split('\n'),
      log: this.read('log'),
      launches,
      tombstones,
      stuck,
    };
  }

  private async keepRunning(container: Container): Promise<void> {
    await pause(container.launchAfterMs);
    for (let number = 1, instance; !this.isDeleted; number++) {
      const launch = new Launch(container, number, this.wrapper, this.directory);
      this.launches.push(launch);
      const code = await launch.exited;
      this.note(launch, `gone ${code}`);
      const { tombstone } = await readTombstone(join(this.directory, 'graveyard', container.name));
      if (tombstone && tombstone.Instance !== instance) this.tombstones.set(launch, tombstone);
      instance = tombstone?.Instance;
      if (code === 0 || this.plan.restartPolicy === 'Never') return;
      await (number > BACKOFF_LIMIT ? this.delete() : pause(RESTART_MS));
    }
  }

  private async inflict({ kind, target, when, afterMs }: Fault): Promise<void> {
    const latest = (): Launch | undefined => this.launches.findLast(({ container }) => container.name === target);
    const isDue = (): boolean => {
      if (when === 'launches') return latest() !== undefined;
      if (!existsSync(join(this.directory, 'graveyard', target))) return false;
      const line = when === 'job starts' ? 'job 1 starts' : `${latest()?.who} ${when}`;
      return when === 'appears' || this.read('journal').includes(`${line}\n`);
    };
    while (!this.isOver && !isDue()) await pause(POLL_MS);
    await pause(afterMs);
    const launch = latest();
    if (kind === 'delete') await this.delete();
    else if (launch && kind === 'supervisor')
      await launch.killSupervisor(() => this.note(launch, 'loses its supervisor'));
    else if (launch) await this.signal(launch, kind === 'KILL' ? 'SIGKILL' : 'SIGTERM');
  }

  private async delete(): Promise<void> {
    if (this.isDeleted) return;
    this.isDeleted = true;
    await Promise.all(this.launches.map((launch) => this.signal(launch, 'SIGTERM')));
  }

  private async signal(launch: Launch, signal: 'SIGTERM' | 'SIGKILL'): Promise<void> {
    if (launch.code !== undefined) return;
    this.note(launch, signal);
    await launch.signal(signal);
    if (signal === 'SIGKILL' || launch.container.child.ON_TERM !== 'ignore') return;
    // A KILL before the first tombstone is for plans that have the timeouts to bear it.
    const hasStarted = (): boolean => this.read('journal').includes(`${launch.who} starts\n`);
    do await Promise.race([launch.exited, pause(KILL_AFTER_TERM_MS)]);
    while (launch.code === undefined && !hasStarted());
    await this.signal(launch, 'SIGKILL');
  }

  private note({ who }: Launch, event: string): void {
    appendFileSync(join(this.directory, 'journal'), `${who} ${event}\n`);
  }

  private read(file: string): string {
    return readFileSync(join(this.directory, file), 'utf8');
  }
}

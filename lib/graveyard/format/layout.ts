// The files of a graveyard: their paths, the run markers, and the link that stands in for a tombstone on a full disk.
import {
  chownSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  type Stats,
  statSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { STICKY } from '../../io/descriptors.js';
import { attempt, errorCode, WRAPPER_FAILED } from '../../log/errors.js';
import { isName } from '../../values/basic.js';
import { FORMAT, type Tombstone } from './tombstone.js';

/** The files that belong to one instance of a wrapper. Each instance of a name has the next generation. */
export interface InstanceFiles {
  socket: string;
  /**
   * The file's modification time is the heartbeat. Its blocks are kept for writing the last tombstone on a full disk.
   */
  heartbeat: string;
  temporary: string;
  /** `epitaph stop` creates this file, which proves that the caller may write to the graveyard. */
  stopRequest: string;
  /** `epitaph restart` creates this file. It names the nth child, so that a request seen twice restarts only once. */
  restartRequest(child: number): string;
  /**
   * `epitaph notify` creates this file, and sends the token, to show that it may see an action's output. The name is a
   * hash, since anyone may list it.
   */
  proof(token: string): string;
  /** A new path for the pipe that carries a notifier's output. */
  newPipe(): string;
  /** The proofs or the pipes that exist. */
  list(kind: 'proof' | 'pipe'): string[];
}

/** Where everything in a graveyard is. */
export class Layout {
  readonly directory: string;
  /** Holds heartbeats, requests and run markers, so that writing them wakes nobody who watches the tombstones. */
  readonly hiddenDirectory: string;
  private readonly root: string;

  constructor(graveyard: string, runId: string | undefined) {
    this.root = resolve(graveyard);
    this.directory = runId === undefined ? this.root : join(this.root, '.runs', runId);
    this.hiddenDirectory = join(this.directory, '.epitaph');
  }

  tombstone(name: string): string {
    return `${this.directory}/${name}`;
  }

  /** The link that stands in for a tombstone on a full disk. */
  unwritten(name: string): string {
    return `${this.directory}/.${name}.unwritten`;
  }

  instance(name: string, generation: number): InstanceFiles {
    const stem = `${name}.${generation}`;
    return {
      socket: `${this.directory}/.${stem}.sock`,
      heartbeat: `${this.hiddenDirectory}/${stem}.beat`,
      temporary: `${this.hiddenDirectory}/${stem}.tmp`,
      stopRequest: `${this.hiddenDirectory}/${stem}.stop`,
      restartRequest: (child) => `${this.hiddenDirectory}/${stem}.restart-${child}`,
      proof: (token) =>
        `${this.hiddenDirectory}/${stem}.proof-${process.getBuiltinModule('node:crypto').hash('sha256', token)}`,
      newPipe: () => `${this.hiddenDirectory}/${stem}.pipe-${Math.random().toString(36).slice(2)}`,
      list: (kind) =>
        listDirectory(this.hiddenDirectory)
          .filter((file) => file.replace(/-\w+$/, '') === `${stem}.${kind}`)
          .map((file) => `${this.hiddenDirectory}/${file}`),
    };
  }

  /** Every file name that could be a tombstone's. */
  names(): string[] {
    return [...new Set(listDirectory(this.directory).map(nameOfFile).filter(isName))];
  }

  /**
   * The wrappers that have a heartbeat file, and so are alive or were killed. Unrelated files do not slow this down.
   */
  withHeartbeats(): string[] {
    const names = listDirectory(this.hiddenDirectory).map((file) => /^(.+)\.\d+\.beat$/.exec(file)?.[1] ?? '');
    return [...new Set(names.filter(isName))];
  }

  create(): void {
    this.makeDirectory(this.hiddenDirectory);
  }

  /** A new directory gets its parent's permissions, since peers may run as other users. */
  private makeDirectory(path: string): Stats {
    const existing = statSync(path, { throwIfNoEntry: false });
    if (existing) return existing;
    const parent = this.makeDirectory(dirname(path));
    const isInside = path.length > this.root.length;
    // A graveyard made in /tmp must not let every user stop its wrappers.
    const mode = !isInside && parent.mode & STICKY ? 0o755 : (parent.mode & 0o3777) | 0o700;
    try {
      withoutUmask(() => mkdirSync(path, mode));
    } catch (error) {
      if (errorCode(error) !== 'EEXIST') throw error;
      return statSync(path);
    }
    if (isInside) attempt(() => chownSync(path, process.getuid?.() === 0 ? parent.uid : -1, parent.gid));
    return statSync(path);
  }
}

/** The name of the wrapper that a tombstone, or the link that stands in for one, belongs to. */
export function nameOfFile(file: string): string {
  return /^\.(.+)\.unwritten$/.exec(file)?.[1] ?? file;
}

export function withoutUmask<Result>(create: () => Result): Result {
  const umask = process.umask(0);
  try {
    return create();
  } finally {
    process.umask(umask);
  }
}

export function listDirectory(path: string): string[] {
  return attempt(() => readdirSync(path)) ?? [];
}

export function modifiedAt(path: string): number | undefined {
  return attempt(() => statSync(path, { throwIfNoEntry: false })?.mtimeMs);
}

export function removeFiles(...paths: string[]): void {
  for (const path of paths) if (existsSync(path)) attempt(() => unlinkSync(path));
}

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
    const runs = listDirectory(this.layout.hiddenDirectory).map((file) =>
      Number(/^run-(\d{1,15})$/.exec(file)?.[1] ?? 0),
    );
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

  /**
   * Records that the platform has opened this run and is about to start every wrapper. Even a wrapper with no role then
   * counts the ends from before its own start.
   */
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
    return `${this.layout.hiddenDirectory}/run-${run}`;
  }
}

const NO_PLATFORM_RESTART = 'unknown';

/**
 * A wrapper that finds the disk full leaves a symbolic link, which takes no block, in place of its tombstone. Otherwise
 * a keystone would look late, and its sidecars would wait for ever. The link's target is the --platform-restart value.
 */
export function markUnwritten(
  layout: Layout,
  name: string,
  { PlatformRestart = NO_PLATFORM_RESTART }: Tombstone,
): void {
  clearUnwritten(layout, name);
  attempt(() => symlinkSync(PlatformRestart, layout.unwritten(name)));
}

export function clearUnwritten(layout: Layout, name: string): void {
  if (markedAt(layout, name) !== undefined) attempt(() => unlinkSync(layout.unwritten(name)));
}

/** The tombstone that the link stands for. */
export function readUnwritten(layout: Layout, name: string): Tombstone | undefined {
  const failedAt = markedAt(layout, name);
  if (failedAt === undefined) return undefined;
  const target = attempt(() => readlinkSync(layout.unwritten(name)));
  return {
    Format: FORMAT,
    PlatformRestart: target === NO_PLATFORM_RESTART ? undefined : target,
    Message: 'the graveyard was full',
    Reason: 'NeverStarted',
    ExitCode: WRAPPER_FAILED,
    Died: new Date(failedAt).toISOString(),
  };
}

function markedAt(layout: Layout, name: string): number | undefined {
  return attempt(() => lstatSync(layout.unwritten(name), { throwIfNoEntry: false })?.mtimeMs);
}

import { chownSync, existsSync, mkdirSync, readdirSync, type Stats, statSync, unlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { isName } from '../../config/values.js';
import { attempt } from '../../io/attempt.js';
import { errorCode } from '../../log/errors.js';

const STICKY = 0o1000;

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
}

/** Where everything in a graveyard is. */
export class Layout {
  readonly directory: string;
  /** Holds heartbeats, requests and run markers, so that writing them wakes nobody who watches the tombstones. */
  readonly register: string;
  private readonly root: string;

  constructor(graveyard: string, runId: string | undefined) {
    this.root = resolve(graveyard);
    this.directory = runId === undefined ? this.root : join(this.root, '.runs', runId);
    this.register = join(this.directory, '.epitaph');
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
      heartbeat: `${this.register}/${stem}.beat`,
      temporary: `${this.register}/${stem}.tmp`,
      stopRequest: `${this.register}/${stem}.stop`,
      restartRequest: (child) => `${this.register}/${stem}.restart-${child}`,
    };
  }

  /** Every file name that could be a tombstone's. */
  names(): string[] {
    return [...new Set(listDirectory(this.directory).map(nameOfFile).filter(isName))];
  }

  /**
   * The wrappers that have a heartbeat file, and so are alive or were killed. Unrelated files do not slow this down.
   */
  members(): string[] {
    const names = listDirectory(this.register).map((file) => /^(.+)\.\d+\.beat$/.exec(file)?.[1] ?? '');
    return [...new Set(names.filter(isName))];
  }

  create(): void {
    this.makeDirectory(this.register);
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

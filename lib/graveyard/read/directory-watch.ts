// Tells readers when a file in the graveyard may have changed: by file events, or by polling while they fail.
import { statSync } from 'node:fs';
import { basename } from 'node:path';
import { watchDirectories } from '../../io/file-events.js';
import { errorCause, errorCode } from '../../log/errors.js';
import type { Log } from '../../log/logger.js';

const POLL_MS = { first: 10, last: 1000, growth: 1.1 };
/** How often a watched directory is checked for having been replaced in a way that makes no event. */
const RECHECK_MS = 5000;

interface DirectoryReader {
  /** Gets the name of a file that may have changed, or no name if any file may have. */
  changed(name?: string): void;
  log: Log;
}

/**
 * The wrappers of a group share one watch. If each had its own, chokidar would give them all one kernel watch, and that
 * would stay on a replaced directory for as long as any of them held it.
 */
const watches = new Map<string, DirectoryWatch>();
const warnedLogs = new WeakSet<Log>();

/** Reports changes from now on, and returns the function that ends the reports. */
export function watchGraveyard(directory: string, reader: DirectoryReader): () => void {
  const watch = watches.get(directory) ?? new DirectoryWatch(directory);
  watches.set(directory, watch);
  watch.readers.add(reader);
  return () => {
    if (!watch.readers.delete(reader) || watch.readers.size > 0) return;
    watches.delete(directory);
    watch.stop();
  };
}

class DirectoryWatch {
  readonly readers = new Set<DirectoryReader>();
  /** `inode` identifies the directory that was at the path when the events were asked for. */
  private events: { inode: string; close: () => void } | undefined;
  private timer: NodeJS.Timeout | undefined;
  private pollMs = POLL_MS.first;

  constructor(private readonly directory: string) {
    // Loading chokidar takes about 10 ms. The pause lets the start or the stop that is under way go first.
    this.tryLater();
  }

  stop(): void {
    clearTimeout(this.timer);
    this.events?.close();
    this.events = undefined;
  }

  /** The readers look again once the events begin or fail, so each try that fails is a poll. */
  private tryLater(): void {
    this.pollMs = Math.min(this.pollMs * POLL_MS.growth, POLL_MS.last);
    this.after(this.pollMs, () => this.openEvents());
  }

  private openEvents(): void {
    const inode = this.inode();
    if (inode === undefined) return this.tryLater();
    const close = watchDirectories([this.directory], {
      changed: (name) => {
        // inotify reports the removal or renaming of the directory itself under the directory's own name.
        if (name === basename(this.directory)) return this.startOver();
        if (name === undefined) this.recheckLater();
        this.tellReaders(name);
      },
      failed: (error) => {
        this.warn(error);
        this.startOver();
      },
    });
    this.events = { inode, close };
    this.pollUntilReady();
  }

  /** chokidar needs libuv's thread pool to begin, and a hung lookup or write may be holding that up. */
  private pollUntilReady(): void {
    this.after(POLL_MS.last, () => {
      this.pollUntilReady();
      this.tellReaders();
    });
  }

  /** The events work, so this ends the polling and leaves only the check for a replaced directory. */
  private recheckLater(): void {
    this.pollMs = POLL_MS.first;
    this.after(RECHECK_MS, () => (this.inode() === this.events?.inode ? this.recheckLater() : this.startOver()));
  }

  private startOver(): void {
    this.stop();
    this.tryLater();
    this.tellReaders();
  }

  private after(ms: number, action: () => void): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(action, ms);
  }

  private tellReaders(name?: string): void {
    for (const reader of this.readers) reader.changed(name);
  }

  private inode(): string | undefined {
    try {
      const { dev, ino } = statSync(this.directory);
      return `${dev}:${ino}`;
    } catch (error) {
      if (errorCode(error) !== 'ENOENT') this.warn(error);
      return undefined;
    }
  }

  private warn(error: unknown): void {
    const message = `cannot watch ${this.directory} (${errorCause(error)}), so it is polled: ${adviceOn(error)}`;
    for (const { log } of this.readers) {
      if (!warnedLogs.has(log)) log('warn', message);
      warnedLogs.add(log);
    }
  }
}

function adviceOn(error: unknown): string {
  const code = errorCode(error);
  if (code === 'EMFILE' || code === 'ENOSPC') return 'check the inotify limits';
  return code === 'EACCES' ? `give uid ${process.getuid?.()} permission to read it` : 'choose another --graveyard';
}

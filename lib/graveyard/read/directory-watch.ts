import { type FSWatcher, watch } from 'node:fs';
import { errorCause, errorCode } from '../../log/errors.js';
import type { Log } from '../../log/logger.js';

const POLL_MS = { first: 20, last: 1000, growth: 1.1 };

/**
 * Says when a file in a directory may have changed: with its name, or with none if any of them may have.
 * It watches the directory itself and looks at no entry, so its cost does not grow with the files of others.
 */
export class DirectoryWatch {
  private watcher: FSWatcher | undefined;
  private poll: NodeJS.Timeout | undefined;
  private pollMs = POLL_MS.first;
  private hasWarned = false;

  constructor(
    private readonly directory: string,
    private readonly hint: (name?: string) => void,
    private readonly log: Log,
  ) {}

  get isActive(): boolean {
    return this.watcher !== undefined || this.poll !== undefined;
  }

  /** Call it again now and then: a watch stays with a directory that has been deleted, and says nothing. */
  start(): void {
    this.stop();
    try {
      this.watcher = watch(this.directory, (_event, name) => this.hint(name ?? undefined));
      this.watcher.on('error', (error) => this.pollInstead(error));
    } catch (error) {
      this.pollInstead(error);
    }
  }

  stop(): void {
    this.watcher?.close();
    clearTimeout(this.poll);
    this.watcher = this.poll = undefined;
  }

  private pollInstead(error: unknown): void {
    this.stop();
    if (errorCode(error) !== 'ENOENT' && !this.hasWarned) {
      this.hasWarned = true;
      const fix =
        errorCode(error) === 'EACCES'
          ? `give uid ${process.getuid?.()} permission to read it`
          : 'check the inotify limits';
      this.log('warn', `cannot watch ${this.directory} (${errorCause(error)}), so it is polled: ${fix}`);
    }
    this.pollMs = Math.min(this.pollMs * POLL_MS.growth, POLL_MS.last);
    this.poll = setTimeout(() => {
      this.start();
      this.hint();
    }, this.pollMs);
  }
}

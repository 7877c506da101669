// The only module that watches files. It loads chokidar at the first watch, since that costs time and memory.
import type { FSWatcher } from 'chokidar';

interface FileEventHandlers {
  /** Gets the name of an entry that may have changed, or no name if any entry may have, as when the watch begins. */
  changed(name?: string): void;
  /** Events cannot be relied on, usually because inotify has run out. */
  failed(error: unknown): void;
}

/**
 * Reports the kernel's events for these directories, which are absolute paths, and returns the function that ends the
 * watch. It reads no entry, so its cost does not grow with a directory's size. An event is only a hint to look again.
 */
export function watchDirectories(directories: readonly string[], handlers: FileEventHandlers): () => void {
  const wanted = new Set(directories);
  let watcher: FSWatcher | undefined;
  let isClosed = false;

  const open = async (): Promise<void> => {
    // chokidar would take a backslash for a slash, and watch another path without an error.
    if (directories.some((path) => path.includes('\\'))) throw new Error('its path has a backslash');
    const chokidar = await import('chokidar');
    if (isClosed) return;
    // Without `cwd`, chokidar asks for the working directory, which may have been removed.
    watcher = new chokidar.FSWatcher({ cwd: '/', depth: 0, atomic: false, ignored: (path) => !wanted.has(path) });
    // chokidar lists a directory and stats every entry before it consults `ignored`, and has no option against that.
    // It skips the listing when this internal method gives it no stream.
    Object.assign(watcher, { createScanStream: () => undefined });
    // `raw` is the kernel's event, which chokidar passes on at once, for ignored entries too.
    watcher.on('raw', (_event, name: string | null) => handlers.changed(name ?? undefined));
    watcher.on('ready', () => handlers.changed());
    watcher.on('error', (error) => handlers.failed(error));
    watcher.add([...wanted]);
  };
  open().catch((error: unknown) => isClosed || handlers.failed(error));

  return () => {
    isClosed = true;
    watcher?.close().catch(() => undefined);
  };
}

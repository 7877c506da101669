import { type Dirent, readdirSync, readFileSync, rmdirSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../../log/errors.js';
import { isName } from '../../values/basic.js';
import { readTombstone } from '../read/read-tombstone.js';

// These match the file names that `Layout` and `Runs` make.
const SOCKET = /^\..+\.\d+\.sock$/;
const UNWRITTEN = /^\..+\.unwritten$/;
const IN_HIDDEN_DIRECTORY = /^run-\d+$|^.+\.\d+\.(beat|tmp|stop|restart-\d+|(proof|pipe)-\w+)$/;
// inject gives this name to the file of `wait --since`.
const WAITED = /^\..+\.waited$/;
const KUBEXIT_LINE = /^(Born|Died|ExitCode): /;

/** Removes what wrappers have made, in every run, and nothing else. It follows no link that it finds. */
export async function emptyGraveyard(directory: string): Promise<void> {
  for (const entry of entriesOf(directory)) {
    const path = join(directory, entry.name);
    if (entry.isDirectory() && entry.name === '.epitaph') emptyHiddenDirectory(path);
    else if (entry.isDirectory() && entry.name === '.runs') await emptyRuns(path);
    else if (await isOurs(entry, path)) unlinkSync(path);
  }
}

function emptyHiddenDirectory(hidden: string): void {
  for (const entry of entriesOf(hidden))
    if ((entry.isFile() || entry.isFIFO()) && IN_HIDDEN_DIRECTORY.test(entry.name))
      unlinkSync(join(hidden, entry.name));
  removeIfEmpty(hidden);
}

async function emptyRuns(runs: string): Promise<void> {
  for (const { name } of entriesOf(runs).filter((entry) => entry.isDirectory() && isName(entry.name))) {
    await emptyGraveyard(join(runs, name));
    removeIfEmpty(join(runs, name));
  }
  removeIfEmpty(runs);
}

async function isOurs(entry: Dirent, path: string): Promise<boolean> {
  if (entry.isSocket()) return SOCKET.test(entry.name);
  if (entry.isSymbolicLink()) return UNWRITTEN.test(entry.name);
  return entry.isFile() && (WAITED.test(entry.name) || (isName(entry.name) && isTombstone(path)));
}

/** This is stricter than a reader, which accepts any YAML with an Instance or a Born, as an unrelated file may have. */
async function isTombstone(path: string): Promise<boolean> {
  const { tombstone } = await readTombstone(path);
  if (!tombstone) return false;
  if (tombstone.Format !== undefined) return tombstone.Instance !== undefined && tombstone.Generation !== undefined;
  return readFileSync(path, 'utf8')
    .trimEnd()
    .split('\n')
    .every((line) => KUBEXIT_LINE.test(line));
}

function entriesOf(directory: string): Dirent[] {
  return readdirSync(directory, { withFileTypes: true });
}

function removeIfEmpty(directory: string): void {
  attempt(() => rmdirSync(directory));
}

import { randomBytes } from 'node:crypto';
import { chmodSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { type FileHandle, open, rename } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { readValue } from '../config/settings.js';
import { Layout, Runs } from '../graveyard/format/layout.js';
import { errorCause, errorCode, Failure, UsageError } from '../log/errors.js';
import type { Host } from '../process/host.js';
import { copyPart, type Part, PARTS_DIRECTORY, readParts, writePacked } from '../process/init/payload.js';
import { parseName } from '../values/basic.js';
import { createCommand, parseCommand } from './command.js';
import { onFatalSignal } from './interrupt.js';

/** Every user may run the copy, since another container usually uses it. */
const MODE = 0o755;
/**
 * The graveyard is not sticky, since a wrapper replaces the tombstone of a predecessor that may have been another user.
 */
const GRAVEYARD_MODE = 0o777;

interface Flags {
  unpacked?: true;
  graveyard?: string;
  newRun?: string | true;
  declareRun?: true;
  empty?: string;
}

/** The file that is being written, which must not be left behind. */
let unfinished: string | undefined;

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'install',
    'Copy this executable, in an image that has no cp.',
    'epitaph install /tools/',
  )
    .argument('[DEST]', 'a file, or a directory: one that exists, or a path that ends in /')
    .option('--unpacked', `write a small init and ${PARTS_DIRECTORY}/ beside it, for hosts that refuse the single file`)
    .option('--graveyard <DIR>', 'make this directory, and let every user write to it; DEST may then be left out')
    .option(
      '--new-run [ID]',
      'open a new run in that graveyard, or under this run id, so that older tombstones do not count',
    )
    .option(
      '--declare-run',
      'for compose overrides: let wrappers with --order platform count the tombstones from before their start',
    )
    .option(
      '--empty <DIR>',
      'remove what wrappers have left in this graveyard, and no other file; DEST may then be left out',
    );
  if (!(await parseCommand(command, host))) return 0;
  const [destination] = command.args;
  const { unpacked, graveyard, empty, newRun, declareRun } = command.opts<Flags>();

  if (destination === undefined && ((graveyard ?? empty) === undefined || unpacked)) {
    throw new UsageError("missing required argument 'DEST': see epitaph install --help");
  }
  if ((newRun ?? declareRun) && graveyard === undefined)
    throw new UsageError(`--${newRun ? 'new' : 'declare'}-run needs --graveyard as well, to say where`);
  const runId = typeof newRun === 'string' ? readValue('--new-run', newRun, parseName) : undefined;
  if (empty !== undefined) await clearGraveyard(empty);
  if (graveyard !== undefined) openGraveyard(graveyard, runId, { newRun, declareRun });
  if (destination === undefined) return 0;
  if (destination === '') throw new UsageError('DEST is empty: give a file or a directory');
  if (host.form === 'npm') {
    throw new UsageError('the npm package has no executable to copy: run `npm run build`, then `dist/epitaph install`');
  }
  if (unpacked && /[:;$]/.test(resolve(destination))) {
    throw new UsageError(`--unpacked cannot use ${JSON.stringify(destination)}: choose a path with no ":", ";" or "$"`);
  }

  onFatalSignal(host, () => {
    if (unfinished) rmSync(unfinished, { force: true });
  });
  const parts = await readParts(host.path);
  try {
    const isDirectory = destination.endsWith('/') || statSync(destination, { throwIfNoEntry: false })?.isDirectory();
    const target = isDirectory ? join(destination, 'epitaph') : destination;
    if (statSync(target, { throwIfNoEntry: false })?.isFile() === false) {
      throw new Failure(`cannot install to ${JSON.stringify(target)}: it is not a regular file; choose another path`);
    }
    makeDirectory(dirname(target));
    if (unpacked) await writeUnpacked(parts, target);
    else await writeAtomically(target, (file) => writePacked(parts, file));
  } catch (error) {
    if (error instanceof Failure) throw error;
    throw new Failure(`cannot install to ${JSON.stringify(destination)} (${errorCause(error)}): ${adviceOn(error)}`);
  }
  return 0;
}

async function clearGraveyard(path: string): Promise<void> {
  if (path === '') throw new UsageError('--empty has no value: give the directory of a graveyard');
  try {
    if (!statSync(path, { throwIfNoEntry: false })) return;
    await (await import('../graveyard/write/empty.js')).emptyGraveyard(path);
  } catch (error) {
    const advice = errorCode(error) === 'ENOTDIR' ? 'give a directory' : adviceOn(error);
    throw new Failure(`cannot empty the graveyard ${JSON.stringify(path)} (${errorCause(error)}): ${advice}`);
  }
}

function openGraveyard(path: string, runId: string | undefined, { newRun, declareRun }: Flags): void {
  if (path === '') throw new UsageError('--graveyard is empty: give a directory');
  try {
    makeDirectory(dirname(path));
    mkdirSync(path, { recursive: true });
    // Only its owner may change a directory, even to the mode that it has.
    if ((statSync(path).mode & 0o1777) !== GRAVEYARD_MODE) chmodSync(path, GRAVEYARD_MODE);
    if (!newRun && !declareRun) return;
    const layout = new Layout(path, runId);
    layout.create();
    const runs = new Runs(layout);
    if (newRun) runs.openAfter(runs.current());
    if (declareRun) runs.declare();
  } catch (error) {
    throw new Failure(`cannot make the graveyard ${JSON.stringify(path)} (${errorCause(error)}): ${adviceOn(error)}`);
  }
}

async function writeUnpacked(parts: readonly Part[], target: string): Promise<void> {
  const directory = join(dirname(target), PARTS_DIRECTORY);
  makeDirectory(directory);
  const write = (part: Part, path: string): Promise<void> => writeAtomically(path, (file) => copyPart(part, file, 0));
  for (const part of parts) if (part.name !== 'init') await write(part, join(directory, part.name));
  // The init is written last, so that it is never there without the other parts.
  for (const part of parts) if (part.name === 'init') await write(part, target);
}

async function writeAtomically(path: string, write: (file: FileHandle) => Promise<void>): Promise<void> {
  const temporary = join(dirname(path), `.${basename(path)}.${randomBytes(4).toString('hex')}`);
  unfinished = temporary;
  const file = await open(temporary, 'wx', 0o600);
  try {
    await write(file);
    await file.chmod(MODE);
    // A file that is open for writing cannot be run.
    await file.close();
    await rename(temporary, path);
  } finally {
    await file.close();
    rmSync(temporary, { force: true });
  }
}

function makeDirectory(path: string): void {
  if (statSync(path, { throwIfNoEntry: false })) return;
  makeDirectory(dirname(path));
  if (mkdirSync(path, { recursive: true })) chmodSync(path, MODE);
}

function adviceOn(error: unknown): string {
  switch (errorCode(error)) {
    case 'EACCES':
    case 'EPERM':
      return `uid ${process.getuid?.()} may not write there; run it as a user who may, or set the pod's fsGroup`;
    case 'EROFS':
      return 'the file system is read-only; mount a writable volume there';
    case 'ENOSPC':
    case 'EDQUOT':
    case 'EFBIG':
      return 'there is no room; it needs about 87 MB';
    default:
      return 'give a path on a writable volume';
  }
}

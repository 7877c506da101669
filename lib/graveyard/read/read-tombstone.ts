import { closeSync, constants, openSync, readSync, statSync } from 'node:fs';
import { errorCause, errorCode } from '../../log/errors.js';
import type { Layout } from '../format/layout.js';
import { checkFields, MAX_TOMBSTONE_BYTES, readPlainFields, type Tombstone } from '../format/tombstone.js';
import { readUnwritten } from '../format/unwritten.js';

/** Neither field is set for a file that does not exist. */
export interface TombstoneReading {
  tombstone?: Tombstone;
  /** Why the file that is there is no news. */
  problem?: string;
}

let yaml: typeof import('yaml') | undefined;
let buffer: Buffer | undefined;

/** Never rejects. The result is what the file holds at the moment the promise resolves. */
export async function readTombstone(path: string): Promise<TombstoneReading> {
  try {
    const text = readSmallFile(path);
    if (text === undefined) return {};
    if (yaml || text === '' || readPlainFields(text)) return parseTombstone(text);
    await loadYaml();
    return await readTombstone(path);
  } catch (error) {
    return errorCode(error) === 'ENOENT' ? {} : { problem: errorCause(error) };
  }
}

/** The same for a name, whose last wrapper may have found the disk full and left only a marker. */
export async function readPeerTombstone(layout: Layout, name: string): Promise<TombstoneReading> {
  const reading = await readTombstone(layout.tombstone(name));
  const tombstone = readUnwritten(layout, name);
  return tombstone ? { tombstone } : reading;
}

export async function loadYaml(): Promise<void> {
  yaml ??= await import('yaml');
}

/** Before `loadYaml`, this knows only the lines that wrappers write. */
export function parseTombstone(text: string): TombstoneReading {
  if (text === '') return { problem: 'empty' };
  const checked = checkFields(readPlainFields(text) ?? readYaml(text));
  return typeof checked === 'string' ? { problem: checked } : { tombstone: checked };
}

function readYaml(text: string): unknown {
  try {
    return yaml?.parse(text, { logLevel: 'error', prettyErrors: false });
  } catch {
    return undefined;
  }
}

function readSmallFile(path: string): string | undefined {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return undefined;
  if (!stats.isFile()) throw new Error('not a regular file');
  // Non-blocking, in case a FIFO has taken its place since.
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    buffer ??= Buffer.allocUnsafeSlow(MAX_TOMBSTONE_BYTES + 1);
    const length = readSync(fd, buffer, 0, buffer.length, 0);
    if (length > MAX_TOMBSTONE_BYTES) throw new Error('larger than 64 KiB');
    return buffer.toString('utf8', 0, length);
  } finally {
    closeSync(fd);
  }
}

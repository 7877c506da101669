import { closeSync, constants, openSync, readSync, statSync } from 'node:fs';
import { attempt, errorCause, errorCode } from '../../log/errors.js';
import { type Layout, readUnwritten } from '../format/layout.js';
import { checkFields, MAX_TOMBSTONE_BYTES, readPlainFields, type Tombstone } from '../format/tombstone.js';

/** Neither field is set for a file that does not exist. */
interface TombstoneReading {
  tombstone?: Tombstone;
  /** Why the file is not a valid tombstone. */
  problem?: string;
}

const PEER_LABEL = /^([\w.-]+):(?:started|ready|exited|exited with 0|succeeded|failed)$/;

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

/** Reads a peer's tombstone, or the marker that its wrapper left instead because the disk was full. */
export async function readPeerTombstone(layout: Layout, name: string): Promise<TombstoneReading> {
  const reading = await readTombstone(layout.tombstone(name));
  const tombstone = readUnwritten(layout, name);
  return tombstone ? { tombstone } : reading;
}

export async function loadYaml(): Promise<void> {
  yaml ??= await import('yaml');
}

/** Until `loadYaml` has been called, this reads only the plain lines that wrappers write. */
export function parseTombstone(text: string): TombstoneReading {
  if (text === '') return { problem: 'empty' };
  const checked = checkFields(readPlainFields(text) ?? readYaml(text));
  return typeof checked === 'string' ? { problem: checked } : { tombstone: migrate(checked) };
}

/**
 * Earlier releases name each dependency only by its label, such as `db:ready` or `tcp://db:5432`. This works out the
 * keys that their tombstones lack. A key that the tombstone has wins. No other code takes a label apart.
 */
function migrate(tombstone: Tombstone): Tombstone {
  const { WaitingFor, LastErrors = [], Waits, Serves, ServesPeers, Needs, NeedsPeers } = tombstone;
  const peerOf = (label: string): string | undefined => PEER_LABEL.exec(label)?.[1];
  const peersOf = (labels: readonly string[]): string[] => [...new Set(labels.flatMap((label) => peerOf(label) ?? []))];
  const errorOf = (label: string): string | undefined =>
    LastErrors.find((line) => line.startsWith(`${label}: `))?.slice(`${label}: `.length);
  return {
    ...(WaitingFor &&
      !Waits && { Waits: WaitingFor.map((label) => ({ label, peer: peerOf(label), error: errorOf(label) })) }),
    ...(Serves && !ServesPeers && { ServesPeers: peersOf(Serves) }),
    ...(Needs && !NeedsPeers && { NeedsPeers: peersOf(Needs) }),
    ...tombstone,
  };
}

function readYaml(text: string): unknown {
  return attempt((): unknown => yaml?.parse(text, { logLevel: 'error', prettyErrors: false }));
}

function readSmallFile(path: string): string | undefined {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return undefined;
  if (!stats.isFile()) throw new Error('not a regular file');
  // The open must not block, in case a FIFO has replaced the file since the stat.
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

import { readFileSync, statSync, writeFileSync } from 'node:fs';
import type { Settings } from '../config/options.js';
import { Layout } from '../graveyard/format/layout.js';
import { blamedBy, Diagnosis, endOf, faultOf, type WrapperRecord } from '../graveyard/read/diagnosis.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { readPeerTombstone } from '../graveyard/read/read-tombstone.js';
import { withDeadline } from '../io/time.js';
import { attempt } from '../log/errors.js';
import { printable } from '../log/text.js';
import { isName } from '../values/basic.js';

const DEFAULT_PATH = '/dev/termination-log';
const PREFIX = 'epitaph: ';
/** The kubelet keeps at most 4 KiB of one container's message, and 12 KiB for all the containers of a pod. */
const MAX_CONTAINER_BYTES = 4096;
const MAX_POD_BYTES = 12 * 1024;
const MIN_BYTES = 512;
/** How many peers are read, apart from the peers that are blamed. The message has no room for more. */
const MAX_PEERS = 64;
const READ_TIMEOUT_MS = 1000;

/**
 * Writes why this wrapper failed to the file that `kubectl describe` shows, since the graveyard is deleted with the
 * pod. It does nothing outside a pod, or if the app has left a message. It never rejects.
 */
export async function leaveExplanation({ name, graveyard, 'run-id': runId }: Settings, message: string): Promise<void> {
  const path = findTerminationLog();
  if (!isOursToWrite(path)) return;
  const diagnosis = name === undefined ? new Diagnosis([]) : await diagnose(new Layout(graveyard, runId), name);
  const { wrappers } = diagnosis;
  const cause = name === undefined ? undefined : rootCause(name, diagnosis);
  const states = [...wrappers].filter(([other]) => other !== name).map(([other, record]) => stateOf(other, record));
  // The kubelet cuts from the end, so the root cause goes first.
  const lines = [...(cause ? [cause] : []), message, ...states];
  // The init container that copies the executable takes a share too.
  const share = Math.max(Math.floor(MAX_POD_BYTES / (wrappers.size + 1)), MIN_BYTES);
  const text = cutTo(Math.min(share, MAX_CONTAINER_BYTES) - 1, PREFIX + lines.map(printable).join('\n'));
  if (isOursToWrite(path)) attempt(() => writeFileSync(path, `${text}\n`));
}

/** The kubelet mounts the file .../POD_UID/containers/NAME/ID at the container's terminationMessagePath. */
function findTerminationLog(): string {
  const mounts = attempt(() => readFileSync('/proc/self/mountinfo', 'utf8')) ?? '';
  const path = /^\S+ \S+ \S+ \S*\/[\da-f-]{32,36}\/containers\/[^/ ]+\/[\da-f]+ (\S+)/m.exec(mounts)?.[1];
  return path?.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8))) ?? DEFAULT_PATH;
}

/** The file must be empty. Even appending to the app's message would break a controller that reads it as JSON. */
function isOursToWrite(path: string): boolean {
  const stats = attempt(() => statSync(path));
  return stats !== undefined && stats.isFile() && stats.size === 0;
}

async function diagnose(layout: Layout, own: string): Promise<Diagnosis> {
  const watch = new PeerWatch({ layout, log: () => undefined });
  await withDeadline(READ_TIMEOUT_MS, undefined, async () => {
    const blamed = new Set([own]);
    // The loop also visits the names that it adds.
    for (const name of blamed) {
      const { tombstone } = await readPeerTombstone(layout, name);
      for (const next of blamedBy(tombstone).filter(isName)) blamed.add(next);
    }
    await watch.discover([...layout.names().sort().slice(0, MAX_PEERS), ...blamed]);
    await watch.resync();
  });
  const diagnosis = new Diagnosis(watch.trackers.values());
  watch.close();
  return diagnosis;
}

function rootCause(name: string, diagnosis: Diagnosis): string | undefined {
  const chain = diagnosis.chainOfCauses(name);
  const root = chain.at(-1) ?? name;
  if (root === name) return undefined;
  return `${faultOf(root, diagnosis.wrappers.get(root))}${chain.length > 2 ? ` (${chain.join(' -> ')})` : ''}`;
}

function stateOf(name: string, record: WrapperRecord): string {
  const { peer, tombstone } = record;
  const state = peer.end ? endOf(record) : `is ${peer.state === 'started' ? 'not ready' : peer.state}`;
  return `- ${name} ${state}${tombstone.Restarts ? ` (restarts: ${tombstone.Restarts})` : ''}`;
}

/** Cuts the text to a number of UTF-8 bytes, but never in the middle of a character. */
function cutTo(bytes: number, text: string): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(bytes)).read);
}

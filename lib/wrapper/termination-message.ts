import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { peersIn } from '../config/labels.js';
import { isName } from '../config/values.js';
import type { Layout } from '../graveyard/format/layout.js';
import { hasAppeared, hasSucceeded, type Peer } from '../graveyard/format/peer.js';
import type { Tombstone } from '../graveyard/format/tombstone.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { readPeerTombstone } from '../graveyard/read/read-tombstone.js';
import { attempt } from '../io/attempt.js';
import { withDeadline } from '../io/deadline.js';
import { printable } from '../log/text.js';

const DEFAULT_PATH = '/dev/termination-log';
const PREFIX = 'epitaph: ';
/** The kubelet keeps so much of one container's message, and shares the second figure among all of a pod's. */
const MAX_CONTAINER_BYTES = 4096;
const MAX_POD_BYTES = 12 * 1024;
const MIN_BYTES = 512;
/** Beside those that are blamed. The message has no room for more. */
const MAX_PEERS = 64;
const READ_TIMEOUT_MS = 1000;

interface Member {
  peer: Peer;
  tombstone: Tombstone;
}
type Members = ReadonlyMap<string, Member>;

/**
 * Writes why this wrapper failed where `kubectl describe` shows it, since the graveyard goes with the pod.
 * Does nothing outside a pod, or if the app has left a message. Never rejects.
 */
export async function leaveExplanation(options: {
  layout: Layout | undefined;
  name: string | undefined;
  message: string;
}): Promise<void> {
  const { layout, name, message } = options;
  const path = findTerminationLog();
  if (!isOursToWrite(path)) return;
  const members = layout ? await readMembers(layout, name) : new Map<string, Member>();
  const cause = name === undefined ? undefined : rootCause(name, members);
  const states = [...members].filter(([other]) => other !== name).map(([other, member]) => stateOf(other, member));
  // The kubelet cuts from the end, so the root cause goes first.
  const lines = [...(cause ? [cause] : []), message, ...states];
  // One more for the init container that copies the executable.
  const share = Math.max(Math.floor(MAX_POD_BYTES / (members.size + 1)), MIN_BYTES);
  const text = cutTo(Math.min(share, MAX_CONTAINER_BYTES) - 1, PREFIX + lines.map(printable).join('\n'));
  if (isOursToWrite(path)) attempt(() => writeFileSync(path, `${text}\n`));
}

/** The kubelet mounts the file .../POD_UID/containers/NAME/ID at the container's terminationMessagePath. */
function findTerminationLog(): string {
  const mounts = attempt(() => readFileSync('/proc/self/mountinfo', 'utf8')) ?? '';
  const path = /^\S+ \S+ \S+ \S*\/[\da-f-]{32,36}\/containers\/[^/ ]+\/[\da-f]+ (\S+)/m.exec(mounts)?.[1];
  return path?.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8))) ?? DEFAULT_PATH;
}

/** Even adding to the app's message would spoil it for a controller that reads it as JSON. */
function isOursToWrite(path: string): boolean {
  const stats = attempt(() => statSync(path));
  return stats !== undefined && stats.isFile() && stats.size === 0;
}

async function readMembers(layout: Layout, own: string | undefined): Promise<Members> {
  const watch = new PeerWatch({ layout, log: () => undefined });
  await withDeadline(READ_TIMEOUT_MS, undefined, async () => {
    const blamed = new Set(own === undefined ? [] : [own]);
    // A set's loop goes on over what is added to it.
    for (const name of blamed) {
      const { tombstone } = await readPeerTombstone(layout, name);
      for (const next of blamedBy(tombstone).filter(isName)) blamed.add(next);
    }
    await watch.discover([...layout.names().sort().slice(0, MAX_PEERS), ...blamed]);
    await watch.resync();
  });
  const members = new Map<string, Member>();
  for (const { name, peer, tombstone } of watch.trackers.values()) {
    if (peer && tombstone && hasAppeared(peer)) members.set(name, { peer, tombstone });
  }
  watch.close();
  return members;
}

/** If job waits for proxy, and proxy for vault, which is not ready, then the cause is vault. */
function rootCause(name: string, members: Members): string | undefined {
  const chain = [name];
  for (;;) {
    const next = blamedBy(members.get(chain.at(-1) ?? '')?.tombstone).find((other) => !chain.includes(other));
    if (next === undefined) break;
    chain.push(next);
  }
  const root = chain.at(-1) ?? name;
  if (root === name) return undefined;
  return `${faultOf(root, members.get(root))}${chain.length > 2 ? ` (${chain.join(' -> ')})` : ''}`;
}

function blamedBy({ WaitingFor = [], Because = [], Born }: Tombstone = {}): string[] {
  return [...(Born ? [] : peersIn(WaitingFor)), ...Because];
}

function faultOf(name: string, member: Member | undefined): string {
  if (!member) return `${name} never appeared: check its name, and that its container was started`;
  const { peer, tombstone } = member;
  if (peer.end) return `${name} ${endOf(member)}`;
  if (tombstone.Restarting) return `${name} keeps exiting, and is being restarted`;
  if (peer.state === 'waiting') return `${name} never started${waitsOf(tombstone)}`;
  if (!tombstone.Ready) return `${name} never became ready${waitsOf(tombstone)}`;
  return `${name} is still ${peer.state === 'stopping' ? 'stopping' : 'running'}`;
}

function stateOf(name: string, member: Member): string {
  const { peer, tombstone } = member;
  const state = peer.end ? endOf(member) : `is ${peer.state === 'started' ? 'not ready' : peer.state}`;
  return `- ${name} ${state}${tombstone.Restarts ? ` (restarts: ${tombstone.Restarts})` : ''}`;
}

function endOf({ peer, tombstone }: Member): string {
  if (peer.state === 'lost') return 'was killed, perhaps for lack of memory';
  if (peer.end && hasSucceeded(peer.end)) return 'succeeded';
  return `exited with ${peer.exitCode ?? 'no code'}${tombstone.Message ? `: ${tombstone.Message}` : ''}`;
}

function waitsOf({ WaitingFor = [], LastErrors = [] }: Tombstone): string {
  const waits = WaitingFor.map(
    (label) => LastErrors.find((error) => error.startsWith(`${label}: `)) ?? `waiting for ${label}`,
  );
  return waits.length > 0 ? `: ${waits.join(', ')}` : '';
}

/** Never in the middle of a character. */
function cutTo(bytes: number, text: string): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(bytes)).read);
}

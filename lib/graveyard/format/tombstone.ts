import { printable } from '../../log/text.js';

export const FORMAT = 1;
export const MAX_TOMBSTONE_BYTES = 64 * 1024;
/** The longest message on a lifeline, which holds a tombstone as a JSON string. */
export const MAX_MESSAGE_LENGTH = 4 * MAX_TOMBSTONE_BYTES;

export type Reason = 'Exited' | 'Released' | 'Interrupted' | 'Terminated' | 'NeverStarted';

// The keys, in the order of writing. Died comes last, so that a torn file cannot show an end without its exit code.
const FIELDS = {
  // kubexit writes none. Its Born then counts as ready, its code 0 as success, and a kill goes unnoticed.
  Format: 'integer',
  // This tells one wrapper of a name from the next.
  Instance: 'text',
  // This counts the wrappers that have had the name, and numbers their other files.
  Generation: 'integer',
  // This rises with each write, and jumps when the supervisor is replaced.
  Revision: 'integer',
  // This names the kernel that the wrapper runs on.
  BootId: 'text',
  Run: 'integer',
  Role: 'text',
  // These are the keystones and sidecars, by which a later wrapper sees that the roles have changed.
  Members: 'list',
  // With --replicas, these are the shared name, and the host name that tells one container from another.
  CopyOf: 'text',
  Host: 'text',
  // This is a word, or codes such as `42,100-110`. Readers take a value that they do not know as `no`.
  PlatformRestart: 'text',
  // These are the death and vital dependencies, as labels for people, and the names of the wrappers among them.
  Serves: 'list',
  ServesPeers: 'list',
  Needs: 'list',
  NeedsPeers: 'list',
  Notifiers: 'list',
  // These say how the last wrapper of the name ended, so a reader that missed that end still sees it.
  PreviousInstance: 'text',
  PreviousReason: 'text',
  PreviousExitCode: 'integer',
  PreviousChildExitCode: 'integer',
  PreviousReached: 'text',
  PreviousBecause: 'list',
  // This is when the wrapper started. Born is when its child last did.
  Appeared: 'time',
  // These two repeat Waits as text. Tombstones of earlier releases have only these.
  WaitingFor: 'list',
  LastErrors: 'list',
  Waits: 'waits',
  // These wrappers keep it from starting, directly or through others.
  Awaits: 'list',
  Born: 'time',
  // This is left out while the child is unhealthy.
  Ready: 'time',
  Unhealthy: 'time',
  HealthError: 'text',
  // The wrapper has yet to run this notifier, because of `notify --undo`.
  OwedUndo: 'text',
  Restarts: 'integer',
  Restarting: 'time',
  // A stop began, a TERM came, or the child ended and left processes behind.
  Stopping: 'time',
  // This says why the wrapper stopped its child or gave up, and Because names the wrappers that led to it.
  Message: 'text',
  Because: 'list',
  // It was stopped for these ends, and the next wrapper of its name ignores them.
  ActedOn: 'list',
  // The outcome is written once the child's descendants have gone. ExitCode is the wrapper's own.
  Reason: 'text',
  ChildExitCode: 'integer',
  ExitCode: 'integer',
  // Everything is over, --post-stop too.
  Died: 'time',
} as const;

/** One thing that a wrapper is waiting for. */
export interface Wait {
  /** For people to read, such as `db:ready` or `tcp://db:5432`. */
  label: string;
  /** The peer that is waited for. A probe has none. */
  peer?: string | undefined;
  /** Why the probe's last attempt failed. */
  error?: string | undefined;
}

interface Values {
  integer: number;
  text: string;
  time: string;
  list: readonly string[];
  waits: readonly Wait[];
}

/** A key with nothing to say is left out. Readers ignore keys that they do not know, and later formats only add keys. */
export type Tombstone = { [Key in keyof typeof FIELDS]?: Values[(typeof FIELDS)[Key]] | undefined };

const KEYS = Object.keys(FIELDS) as (keyof Tombstone)[];
/** A wrong value under one of these keys makes the whole file invalid. Under any other key, the value is ignored. */
const ESSENTIAL: readonly string[] = ['Format', 'Born', 'Ready', 'Died', 'ExitCode', 'ChildExitCode', 'Reason'];
/** A margin below what readers accept. If all the lists together would pass it, each is cut shorter. */
const MAX_WRITTEN_BYTES = MAX_TOMBSTONE_BYTES - 4096;
const MAX_TEXT_LENGTH = 300;
const MAX_LIST_BYTES = 6 * 1024;
/** `Waits` gets this much more room, since each of its items also holds a peer or an error. */
const WAITS_FACTOR = 3;

const IS_VALID: Record<keyof Values, (value: unknown) => boolean> = {
  integer: Number.isSafeInteger,
  text: (value) => typeof value === 'string',
  time: (value) => typeof value === 'string' && /^\d{4}-\d\d-\d\dT/.test(value) && !Number.isNaN(Date.parse(value)),
  list: (value) => Array.isArray(value) && value.every((item) => typeof item === 'string'),
  waits: (value) => Array.isArray(value) && value.every(isWait),
};

function isWait(value: unknown): boolean {
  const { label, peer = '', error = '' } = (value ?? {}) as Record<string, unknown>;
  return [label, peer, error].every(IS_VALID.text);
}

/** Writes each value as JSON, which is valid YAML too. Long texts and lists are cut, so that readers accept the file. */
export function formatTombstone(tombstone: Tombstone, listBytes = MAX_LIST_BYTES): string {
  let text = '';
  for (const key of KEYS) {
    const value = tombstone[key];
    if (value === undefined || (typeof value === 'object' && value.length === 0)) continue;
    const room = key === 'Waits' ? WAITS_FACTOR * listBytes : listBytes;
    text += `${key}: ${key === 'Reason' ? tombstone.Reason : formatValue(value, room)}\n`;
  }
  return Buffer.byteLength(text) <= MAX_WRITTEN_BYTES ? text : formatTombstone(tombstone, listBytes / 2);
}

/** Returns the tombstone that these fields make, or a string that says what is wrong with them. */
export function checkFields(fields: unknown): Tombstone | string {
  if (typeof fields !== 'object' || fields === null) return 'not a YAML mapping';
  const tombstone: Record<string, unknown> = {};
  for (const key of KEYS) {
    const value = (fields as Record<string, unknown>)[key];
    if (value === undefined || value === null) continue;
    if (IS_VALID[FIELDS[key]](value)) tombstone[key] = value;
    else if (ESSENTIAL.includes(key)) return `${key} is not a valid ${FIELDS[key]}`;
  }
  return (tombstone.Born ?? tombstone.Died ?? tombstone.Instance) ? tombstone : 'it has neither Born nor Died';
}

/**
 * Reads the lines that epitaph and kubexit write, which spares a wrapper the time and memory of a YAML library. For any
 * other text it returns undefined, and the library has to read it.
 */
export function readPlainFields(text: string): Record<string, unknown> | undefined {
  const fields: Record<string, unknown> = {};
  for (const line of text.trimEnd().split('\n')) {
    const [, key, value] = /^([A-Z]\w*): (.+)$/.exec(line) ?? [];
    if (key === undefined || value === undefined || key in fields) return undefined;
    try {
      fields[key] = key === 'Reason' && /^[A-Z][a-z]+ed$|^NeverStarted$/.test(value) ? value : JSON.parse(value);
    } catch {
      return undefined;
    }
  }
  return fields;
}

function formatValue(value: Values[keyof Values], listBytes: number): string {
  if (typeof value !== 'object') return toJson(value);
  let bytes = 0;
  const items = value.map(toJson).filter((item) => (bytes += Buffer.byteLength(item) + 2) <= listBytes);
  return `[${items.join(', ')}]`;
}

function toJson(value: number | string | Wait): string {
  // The trip through a buffer replaces half a surrogate pair, which the cut may leave.
  const cut = (_key: string, part: unknown): unknown =>
    typeof part === 'string' ? Buffer.from(part.slice(0, MAX_TEXT_LENGTH)).toString() : part;
  return printable(JSON.stringify(value, cut));
}

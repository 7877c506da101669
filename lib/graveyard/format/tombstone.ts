import { printable } from '../../log/text.js';

export const FORMAT = 1;
export const MAX_TOMBSTONE_BYTES = 64 * 1024;
/** A tombstone as a JSON string on a lifeline. */
export const MAX_MESSAGE_LENGTH = 4 * MAX_TOMBSTONE_BYTES;

export type Reason = 'Exited' | 'Released' | 'Interrupted' | 'Terminated' | 'NeverStarted';

// In the order of writing. Died comes last, so that no part of a file can claim an end without its code.
const FIELDS = {
  Format: 'integer',
  Instance: 'text',
  Generation: 'integer',
  Revision: 'integer',
  BootId: 'text',
  Run: 'integer',
  Role: 'text',
  Members: 'list',
  CopyOf: 'text',
  Host: 'text',
  PlatformRestart: 'text',
  Serves: 'list',
  Needs: 'list',
  Notifiers: 'list',
  PreviousInstance: 'text',
  PreviousReason: 'text',
  PreviousExitCode: 'integer',
  PreviousChildExitCode: 'integer',
  PreviousReached: 'text',
  PreviousBecause: 'list',
  Appeared: 'time',
  WaitingFor: 'list',
  LastErrors: 'list',
  Awaits: 'list',
  Born: 'time',
  Ready: 'time',
  Unhealthy: 'time',
  HealthError: 'text',
  Restarts: 'integer',
  Restarting: 'time',
  Stopping: 'time',
  Message: 'text',
  Because: 'list',
  ActedOn: 'list',
  Reason: 'text',
  ChildExitCode: 'integer',
  ExitCode: 'integer',
  Died: 'time',
} as const;

interface Values {
  integer: number;
  text: string;
  time: string;
  list: readonly string[];
}

/** docs/tombstones.md describes each field. */
export type Tombstone = { [Key in keyof typeof FIELDS]?: Values[(typeof FIELDS)[Key]] | undefined };

const KEYS = Object.keys(FIELDS) as (keyof Tombstone)[];
/** A wrong value in one of these spoils the file. In any other it is only left out. */
const ESSENTIAL: readonly string[] = ['Format', 'Born', 'Ready', 'Died', 'ExitCode', 'ChildExitCode', 'Reason'];
const MAX_TEXT_LENGTH = 300;
const MAX_LIST_BYTES = 6 * 1024;

const IS_VALID: Record<keyof Values, (value: unknown) => boolean> = {
  integer: Number.isSafeInteger,
  text: (value) => typeof value === 'string',
  time: (value) => typeof value === 'string' && /^\d{4}-\d\d-\d\dT/.test(value) && !Number.isNaN(Date.parse(value)),
  list: (value) => Array.isArray(value) && value.every((item) => typeof item === 'string'),
};

/** Every value is written as JSON, which is YAML too. Long texts and lists are cut to keep the file readable. */
export function formatTombstone(tombstone: Tombstone): string {
  let text = '';
  for (const key of KEYS) {
    const value = tombstone[key];
    if (value === undefined || (typeof value === 'object' && value.length === 0)) continue;
    text += `${key}: ${key === 'Reason' ? String(value) : formatValue(value)}\n`;
  }
  return text;
}

/** The tombstone that these fields make, or what is wrong with them. */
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
 * Reads the lines that epitaph and kubexit write, which spares a wrapper the time and memory of a YAML library.
 * Anything else gives undefined, and is for the library to read.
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

function formatValue(value: Values[keyof Values]): string {
  if (typeof value === 'number') return String(value);
  // The trip through a buffer mends a surrogate pair that the cut has split.
  if (typeof value === 'string')
    return printable(JSON.stringify(Buffer.from(value.slice(0, MAX_TEXT_LENGTH)).toString()));
  let bytes = 0;
  const items = value.map(formatValue).filter((item) => (bytes += Buffer.byteLength(item) + 2) <= MAX_LIST_BYTES);
  return `[${items.join(', ')}]`;
}

/** The parser of one value throws this. The message completes "expected ...", and the caller adds the value's source. */
export class BadValue extends Error {}

/** Milliseconds. */
export type Duration = number | 'never';

const UNIT_MS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: 1e3,
  m: 60e3,
  h: 3600e3,
};
const NUMBER = String.raw`\d+(?:\.\d*)?|\.\d+`;
const SECONDS = new RegExp(`^(?:${NUMBER})$`);
const DURATION_PART = new RegExp(`(${NUMBER})(${Object.keys(UNIT_MS).join('|')})`, 'gy');

export function parseDuration(text: string): Duration {
  if (text.toLowerCase() === 'never') return 'never';
  const withUnit = SECONDS.test(text) ? `${text}s` : text;
  let total = 0;
  let length = 0;
  for (const [part, count, unit = ''] of withUnit.matchAll(DURATION_PART)) {
    total += Number(count) * (UNIT_MS[unit] ?? NaN);
    length += part.length;
  }
  if (length === 0 || length < withUnit.length || !(total <= Number.MAX_SAFE_INTEGER)) {
    throw new BadValue('a duration such as 250ms, 30s or 1m30s, a number of seconds, or never');
  }
  return total;
}

export function isName(text: string): boolean {
  return /^[A-Za-z0-9][\w.-]{0,62}$/.test(text);
}

export function parseName(text: string): string {
  if (!isName(text)) throw new BadValue('1 to 63 of A-Z a-z 0-9 . _ - that start with a letter or digit');
  return text;
}

export const PEER_CONDITIONS = ['started', 'ready', 'exited', 'succeeded', 'failed'] as const;
export type PeerCondition = (typeof PEER_CONDITIONS)[number];

/** Reads NAME or NAME:CONDITION. The result is undefined for any other text. */
export function splitCondition(text: string, defaultCondition: PeerCondition): [string, PeerCondition] | undefined {
  const [name = '', word = defaultCondition, ...more] = text.split(':');
  const condition = PEER_CONDITIONS.find((candidate) => candidate === word.toLowerCase());
  return isName(name) && condition && more.length === 0 ? [name, condition] : undefined;
}

export function parsePath(text: string): string {
  if (text === '' || text.includes('\0')) throw new BadValue('a path');
  return text;
}

export function parseLimit(text: string): number | 'unlimited' {
  if (text.toLowerCase() === 'unlimited') return 'unlimited';
  if (!/^\d{1,15}$/.test(text)) throw new BadValue('a whole number, or unlimited');
  return Number(text);
}

export function parseCount(text: string): number {
  if (!/^0*[1-9]\d{0,8}$/.test(text)) throw new BadValue('a whole number from 1');
  return Number(text);
}

export function parseInterval(text: string): number {
  const duration = parseDuration(text);
  if (duration === 'never' || duration < 1) throw new BadValue('a duration of 1ms or more, such as 10s');
  return duration;
}

export function parsePause(text: string): number {
  const duration = parseDuration(text);
  if (duration === 'never') throw new BadValue('a duration that ends, such as 5s');
  return duration;
}

/** To `timeout`, 0 means no limit, and to `--birth-timeout` no wait. So neither meaning is guessed. */
export function parseTimeout(text: string): Duration {
  const duration = parseDuration(text);
  if (duration === 0) throw new BadValue('a duration above 0, such as 30s, or never for no limit');
  return duration;
}

export function parseUser(text: string): string {
  if (!/^[^:\s\0]+(:[^:\s\0]+)?$/.test(text)) throw new BadValue('NAME or UID, with or without :GROUP');
  return text;
}

export function keyword<const Word extends string>(...words: readonly Word[]): (text: string) => Word {
  return (text) => {
    const word = words.find((candidate) => candidate === text.toLowerCase());
    if (word === undefined) throw new BadValue(`one of ${words.join(', ')}`);
    return word;
  };
}

export function splitList(text: string): string[] {
  return splitOn(/[,\n]/, text);
}

export function splitLines(text: string): string[] {
  return splitOn(/\n/, text);
}

function splitOn(separator: RegExp, text: string): string[] {
  return text
    .split(separator)
    .map((item) => item.trim())
    .filter((item) => item !== '');
}

export type OneOff = 'no' | 'yes' | 'stdin' | `ask:${string}`;

export function parseOneOff(text: string): OneOff {
  if (!/^(no|yes|stdin|ask:\S+)$/.test(text)) throw new BadValue('no, yes, ask:CONTAINER or stdin');
  return text as OneOff;
}

export type Environment = Readonly<Record<string, string | undefined>>;

/** A variable may be named "constructor". */
export function variableIn(env: Environment, name: string): string | undefined {
  return Object.hasOwn(env, name) ? env[name] : undefined;
}

/** Returns `env` with these changes made. A value of undefined removes a variable. */
export function withVariables(env: Environment, variables: Environment): Environment {
  return Object.fromEntries(Object.entries({ ...env, ...variables }).filter(([, value]) => value !== undefined));
}

export function inKubernetes(env: Environment): boolean {
  return Boolean(env.KUBERNETES_SERVICE_HOST);
}

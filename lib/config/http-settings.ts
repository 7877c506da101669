import { unescape } from 'node:querystring';
import { didYouMean } from '../log/suggest.js';
import { BadValue } from './values.js';

export type Header = [name: string, value: string];

/** What the fragment of an HTTP URL asks for, as in `#header=Host:app&status=200`. */
export interface HttpSettings {
  headers?: Header[];
  /** The value of each is the path of a file. */
  headerFiles?: Header[];
  statuses?: [lowest: number, highest: number][];
  body?: string;
  follow?: true;
  h2c?: true;
  method?: string;
}

const WITH_VALUE = ['header', 'header-file', 'status', 'body', 'method'];
const SWITCHES = ['follow', 'h2c'];
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;

type Part = [key: string, value: string | undefined];

/** No message repeats a value, since it may be a secret. */
export function parseHttpSettings(fragment: string): HttpSettings {
  const parts = fragment.split('&').filter(Boolean).map(splitPart);
  const settings: HttpSettings = {};
  if (holdsSettings(parts)) for (const part of parts) addSetting(settings, part);
  return settings;
}

/** A line break in a value would let it add headers of its own. */
export function isHeaderValue(text: string): boolean {
  return !/\p{Cc}/u.test(text.replaceAll('\t', ' '));
}

function splitPart(part: string): Part {
  const [key = '', ...value] = part.split('=');
  return [key.trim().toLowerCase(), value.length > 0 ? unescape(value.join('=')) : undefined];
}

/** `#top`, `#status` and `#/jobs?page=2&status=open` are places in a page. `#stauts=200` is a setting with a slip. */
function holdsSettings(parts: readonly Part[]): boolean {
  if (!/^[\w-]+$/.test(parts[0]?.[0] ?? '')) return false;
  return parts.some(
    ([key, value]) =>
      SWITCHES.includes(key) || (value !== undefined && (WITH_VALUE.includes(key) || didYouMean(key, WITH_VALUE))),
  );
}

function addSetting(settings: HttpSettings, [key, value]: Part): void {
  switch (key) {
    case 'header':
      (settings.headers ??= []).push(parseHeader(value, 'header=NAME:VALUE, on one line'));
      return;
    case 'header-file': {
      const header = parseHeader(value, 'header-file=NAME:PATH');
      if (header[1] === '') throw new BadValue('header-file=NAME:PATH');
      (settings.headerFiles ??= []).push(header);
      return;
    }
    case 'status':
      (settings.statuses ??= []).push(...(value ?? '').split(',').map(parseStatuses));
      return;
    case 'body':
      if (!value || settings.body) throw new BadValue('one body=TEXT, with the text that the reply must contain');
      settings.body = value;
      return;
    case 'method':
      if (!/^[a-z]+$/i.test(value ?? '') || settings.method) throw new BadValue('one method=NAME, such as method=PUT');
      settings.method = value?.toUpperCase() ?? '';
      return;
    case 'follow':
    case 'h2c':
      if (value !== undefined) throw new BadValue(`${key} by itself, with no value`);
      settings[key] = true;
      return;
    default: {
      const advice = didYouMean(key, [...WITH_VALUE, ...SWITCHES]) || '. Write an & in a value as %26';
      throw new BadValue(`only header=, header-file=, status=, body=, method=, follow and h2c after the #${advice}`);
    }
  }
}

function parseHeader(text: string | undefined, expected: string): Header {
  const [name = '', ...rest] = (text ?? '').split(':');
  const value = rest.join(':').trim();
  if (!TOKEN.test(name) || rest.length === 0 || !isHeaderValue(value)) throw new BadValue(expected);
  return [name, value];
}

function parseStatuses(text: string): [number, number] {
  const range = text.trim().replace(/^(\d)xx$/i, (_all, digit: string) => `${digit}00-${digit}99`);
  const [, lowest, highest = lowest] = /^([1-5]\d\d)(?:-([1-5]\d\d))?$/.exec(range) ?? [];
  if (!(Number(lowest) <= Number(highest))) throw new BadValue('status=200, status=200-299 or status=2xx');
  return [Number(lowest), Number(highest)];
}

// Reads the commands and URLs that both probes and actions take. A `label` holds no secret, so it may be published.
import { unescape } from 'node:querystring';
import { didYouMean, redactUrls } from '../log/text.js';
import { BadValue } from './basic.js';
import { parseUrl } from './hosts.js';
import { splitWords } from './words.js';

export interface ExecTarget {
  kind: 'exec';
  label: string;
  argv: [string, ...string[]];
}

export interface HttpTarget {
  kind: 'http';
  label: string;
  /** The URL without its fragment. Read its host with `endpointOf`, since the host may be encoded. */
  url: string;
  /** The headers that a preset adds. */
  headers?: Record<string, string>;
  settings: HttpSettings;
}

/** The scheme in lower case, and what follows its colon. */
export function splitScheme(text: string): [scheme: string, rest: string] {
  const colon = text.indexOf(':');
  return colon < 0 ? ['', text] : [text.slice(0, colon).toLowerCase(), text.slice(colon + 1)];
}

export function parseExec(command: string): ExecTarget {
  const [file, ...args] = splitWords(command);
  if (!file || command.includes('\0')) throw new BadValue('a command after exec:');
  return { kind: 'exec', label: commandLabel(file), argv: [file, ...args] };
}

export function parseHttp(text: string): HttpTarget {
  const [url = '', ...fragment] = text.split('#');
  const parsed = /^https?:\/\/[^/\s]\S*$/i.test(url) && parseUrl(url);
  if (!parsed) {
    throw new BadValue('a URL such as http://localhost:8080/ready');
  }
  const settings = parseHttpSettings(fragment.join('#'));
  if (settings.h2c && /^https/i.test(url)) throw new BadValue('no h2c with https://, which finds HTTP/2 by itself');
  if (settings.caFile && /^http:/i.test(url) && !settings.follow) throw new BadValue('https:// with ca-file');
  return { kind: 'http', label: redactUrls(url), url: URL.parse(url) ? url : parsed.href, settings };
}

/** The files that the wrapper itself reads for a probe or an action, as they were written. */
export function filesReadBy({ settings = {} }: { label: string; settings?: HttpSettings }): string[] {
  return [...(settings.headerFiles ?? []).map(([, path]) => path), ...(settings.caFile ? [settings.caFile] : [])];
}

/** Hides the login, the query and the fragment of a URL in a value, which need not be well formed. */
export function hideSecrets(text: string): string {
  const start = text.indexOf(':/');
  // The scheme may have been forgotten, as in app:secret@db:5432 or localhost/ready#header=Token:secret.
  if (start < 0) return text.replace(/([?#])[\w-]+=.*/s, '$1***').replace(/^([^:]*):.*@/s, '$1:***@');
  const [url = '', ...fragment] = text.slice(start).split('#');
  // In redis://me:pass#word@cache, or with a ? or a space there, nothing tells where the password ends.
  const hasLogin = /^:\/\/[^/?#\s]*@[^@]*$/.test(text.slice(start));
  const isUnclear = text.includes('@', start) && !hasLogin && !/^:\/\/[\w.-]+(:\d+)?\/[^@]*$/.test(url);
  return text.slice(0, start) + (isUnclear ? '://***' : redactUrls(url) + (fragment.length > 0 ? '#***' : ''));
}

const PEER_CONDITION = /^(started|ready|exited|exited with 0|succeeded|failed)$/;

/** The label `exec:ready` means a peer named exec, so a program named ready is quoted. */
export function commandLabel(program: string): string {
  return PEER_CONDITION.test(program) ? `exec:"${program}"` : `exec:${program}`;
}

export type Header = [name: string, value: string];

/** What the fragment of any URL that may speak TLS asks for. */
export interface TlsSettings {
  insecure?: true;
  caFile?: string;
}

/** What the fragment of an HTTP URL asks for, as in `#header=Host:app&status=200`. */
interface HttpSettings extends TlsSettings {
  headers?: Header[];
  /** The value of each is the path of a file. */
  headerFiles?: Header[];
  statuses?: [lowest: number, highest: number][];
  body?: string;
  follow?: true;
  h2c?: true;
  method?: string;
}

const TLS_KEYS = ['ca-file', 'insecure'];
const HTTP_KEYS = ['header', 'header-file', 'status', 'body', 'method', 'follow', 'h2c', ...TLS_KEYS];
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;

type Part = [key: string, value: string | undefined];

function parseHttpSettings(fragment: string): HttpSettings {
  return parseSettings(fragment, HTTP_KEYS);
}

export function parseTlsSettings(fragment: string): TlsSettings {
  return parseSettings(fragment, TLS_KEYS);
}

/** No message repeats a value, since it may be a secret. */
function parseSettings(fragment: string, keys: readonly string[]): HttpSettings {
  const settings: HttpSettings = {};
  for (const [place, part] of fragment.split('&').filter(Boolean).map(splitPart).entries()) {
    if (!keys.includes(part[0])) {
      const advice = didYouMean(part[0], keys) || (place > 0 ? '. Write an & in a value as %26' : '');
      throw new BadValue(`only ${keys.slice(0, -1).join(', ')} and ${keys.at(-1)} after the #${advice}`);
    }
    addSetting(settings, part);
  }
  if (settings.insecure && settings.caFile) throw new BadValue('ca-file or insecure, not both');
  return settings;
}

/** Whether the text has no control character but tabs. A line break in a header's value would add another header. */
export function isOneLine(text: string): boolean {
  return !/\p{Cc}/u.test(text.replaceAll('\t', ' '));
}

function splitPart(part: string): Part {
  const [key = '', ...value] = part.split('=');
  return [key.trim().toLowerCase(), value.length > 0 ? unescape(value.join('=')) : undefined];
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
    case 'ca-file':
      if (!value || value.includes('\0') || settings.caFile) throw new BadValue('one ca-file=PATH');
      settings.caFile = value;
      return;
    case 'follow':
    case 'h2c':
    case 'insecure':
      if (value !== undefined) throw new BadValue(`${key} by itself, with no value`);
      settings[key] = true;
  }
}

function parseHeader(text: string | undefined, expected: string): Header {
  const [name = '', ...rest] = (text ?? '').split(':');
  const value = rest.join(':').trim();
  if (!TOKEN.test(name) || rest.length === 0 || !isOneLine(value)) throw new BadValue(expected);
  return [name, value];
}

function parseStatuses(text: string): [number, number] {
  const range = text.trim().replace(/^(\d)xx$/i, (_all, digit: string) => `${digit}00-${digit}99`);
  const [, lowest, highest = lowest] = /^([1-5]\d\d)(?:-([1-5]\d\d))?$/.exec(range) ?? [];
  if (!(Number(lowest) <= Number(highest))) throw new BadValue('status=200, status=200-299 or status=2xx');
  return [Number(lowest), Number(highest)];
}

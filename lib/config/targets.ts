import { redactUrls } from '../log/text.js';
import { parseUrl } from './hosts.js';
import { type HttpSettings, parseHttpSettings } from './http-settings.js';
import { commandLabel } from './labels.js';
import { BadValue } from './values.js';
import { splitWords } from './words.js';

// What probes and actions have in common. A `label` is safe to log and to publish: it holds no secret.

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

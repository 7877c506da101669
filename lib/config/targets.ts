import { redactUrls } from '../log/text.js';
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
  url: string;
  headers?: Record<string, string>;
}

/** The scheme in lower case, and what follows its colon. */
export function splitScheme(text: string): [scheme: string, rest: string] {
  const colon = text.indexOf(':');
  return colon < 0 ? ['', text] : [text.slice(0, colon).toLowerCase(), text.slice(colon + 1)];
}

export function parseExec(command: string): ExecTarget {
  const [file, ...args] = splitWords(command);
  if (!file || command.includes('\0')) throw new BadValue('a command after exec:');
  return { kind: 'exec', label: `exec:${file}`, argv: [file, ...args] };
}

export function parseHttp(text: string): HttpTarget {
  if (!/^https?:\/\/[^/\s]\S*$/i.test(text) || !URL.canParse(text)) {
    throw new BadValue('a URL such as http://localhost:8080/ready');
  }
  return { kind: 'http', label: redactUrls(text), url: text };
}

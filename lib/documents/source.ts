import { isUtf8 } from 'node:buffer';
import { closeSync, openSync, read } from 'node:fs';
import { promisify } from 'node:util';
import { getBOMEncoding, legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { pause } from '../io/time.js';
import { errorCause, errorCode, UsageError } from '../log/errors.js';
import { callersPath } from '../process/tree/procfs.js';

export const MAX_BYTES = 16 * 1024 * 1024;
const BOM = '\ufeff';

const READ_FAILURES: Record<string, string> = {
  ENOENT: 'there is no such file: check the path, or give - to read stdin',
  EISDIR: 'it is a directory: give one file',
  EACCES: 'permission denied: let this user read it',
};

export interface Source {
  /** What messages call the file. */
  name: string;
  text: string;
  /** The UTF-8 byte order mark that came before the text, if any. */
  bom: string;
}

/** Reads a file, or stdin for `-`. */
export async function readSource(path: string): Promise<Source> {
  const name = path === '-' ? 'stdin' : path;
  const bytes = await readBounded(path).catch((error: unknown) => {
    const cause = errorCause(error);
    throw new UsageError(`cannot read ${name}: ${READ_FAILURES[cause] ?? cause}`);
  });
  if (bytes.length > MAX_BYTES) throw new UsageError(`${name} is larger than 16 MiB: split it into smaller files`);
  return decodeSource(name, bytes);
}

export function decodeSource(name: string, bytes: Buffer): Source {
  // The decoder obeys a byte order mark. Windows PowerShell writes UTF-16 when it redirects output.
  const decoded = legacyHookDecode(bytes, 'utf-8');
  // Files that were joined with cat keep their marks beside the --- between them.
  let text = decoded.replace(/^\ufeff(?=---)|(?<=^---[^\n]{0,200}\n)\ufeff/gm, '');
  if (!text.includes('\n')) text = text.replaceAll('\r', '\n');

  const source = { name, text, bom: getBOMEncoding(bytes) === 'utf-8' ? BOM : '' };
  const bad = text.search(isUtf8(bytes) ? /\0/ : /[\0\ufffd]/);
  if (bad >= 0) throw new UsageError(`${placeOf(source, bad)}: this is not UTF-8 text: save the file as UTF-8`);
  return source;
}

/**
 * The line ends are found once for each source, since a large source may get a warning for each of thousands of pods.
 */
const lineEnds = new WeakMap<Source, number[]>();

/** Returns FILE:LINE. */
export function placeOf(source: Source, offset: number): string {
  const ends = lineEnds.get(source) ?? findLineEnds(source.text);
  lineEnds.set(source, ends);
  let [before, after] = [0, ends.length];
  while (before < after) {
    const middle = (before + after) >> 1;
    if ((ends[middle] ?? 0) < offset) before = middle + 1;
    else after = middle;
  }
  return `${source.name}:${before + 1}`;
}

function findLineEnds(text: string): number[] {
  const ends: number[] = [];
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) ends.push(at);
  return ends;
}

/** The line in which an offset lies, cut off after 1000 characters. */
export function lineAt({ text }: Source, offset: number): string {
  const start = offset > 0 ? text.lastIndexOf('\n', offset - 1) + 1 : 0;
  return text.slice(start, start + 1000).split('\n')[0] ?? '';
}

/** Text that was copied from a web page may hold characters that only look like a space. */
export function oddSpaceAdvice(text: string): string | undefined {
  const code = /(?! )\p{Zs}/u.exec(text)?.[0].charCodeAt(0).toString(16).toUpperCase().padStart(4, '0');
  return code && `replace the special space U+${code} with a plain one`;
}

/** Stops one byte past the limit, so that an endless input ends too. */
async function readBounded(path: string): Promise<Buffer> {
  const fd = path === '-' ? 0 : openSync(callersPath(path), 'r');
  const buffer = Buffer.allocUnsafe(MAX_BYTES + 1);
  let length = 0;
  try {
    while (length < buffer.length) {
      try {
        const { bytesRead } = await promisify(read)(fd, buffer, length, buffer.length - length, null);
        if (bytesRead === 0) break;
        length += bytesRead;
      } catch (error) {
        if (errorCode(error) !== 'EAGAIN') throw error;
        await pause(10);
      }
    }
    return buffer.subarray(0, length);
  } finally {
    if (fd !== 0) closeSync(fd);
  }
}

import { StringDecoder } from 'node:string_decoder';
import { printable } from '../../log/text.js';

/**
 * Turns what one stream of one process wrote into what is shown. Both are bytes, held one to a character (latin1), since
 * Node splits and joins a string many times faster than a buffer. `continues`: its last line is still open on the screen.
 */
export type Format = (bytes: string, continues: boolean) => string;

export function bytesOf(text: string | Uint8Array): string {
  return Buffer.from(text).toString('latin1');
}

export function prefixed(label: string): Format {
  const prefix = bytesOf(label);
  return (bytes, continues) => {
    const end = bytes.endsWith('\n') ? '\n' : '';
    const lines = bytes.slice(0, bytes.length - end.length).split('\n');
    return (continues ? '' : prefix) + lines.join(`\n${prefix}`) + end;
  };
}

/** One object for each line. A line that has to be shown before its end is `partial`, and goes on in the next object. */
export function asJson(name: string, stream: 'stdout' | 'stderr'): Format {
  const decoder = new StringDecoder();
  return (bytes) => {
    const head = JSON.stringify({ time: new Date().toISOString(), name, stream }).slice(0, -1);
    const object = (line: string, tail = ''): string =>
      `${head},"message":${printable(JSON.stringify(line))}${tail}}\n`;
    const lines = decoder.write(Buffer.from(bytes, 'latin1')).split('\n');
    const rest = lines.pop();
    return bytesOf(lines.map((line) => object(line)).join('') + (rest ? object(rest, ',"partial":true') : ''));
  };
}

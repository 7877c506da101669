import { StringDecoder } from 'node:string_decoder';
import { printable } from '../../log/text.js';

/**
 * Turns what one stream of one process wrote into what is shown. Both are bytes, held one to a character (latin1), since
 * Node splits and joins a string many times faster than a buffer. `continues`: its last line is still open on the screen.
 */
export type Format = (bytes: string, continues: boolean) => string;

export function bytesOf(text: string): string {
  return Buffer.from(text).toString('latin1');
}

/** A line that GitHub, Azure, TeamCity or GitLab obeys only if nothing stands before it. */
export const CI_COMMAND = new RegExp(
  String.raw`^(?:::(?:error|warning|notice|debug|group|endgroup|echo|(?:add|remove|set|save|stop)-[a-z]+)(?:::| )` +
    String.raw`|##(?:vso|teamcity)?\[|(?:\x1b\[0K)?section_(?:start|end):\d)`,
);
const MAY_HAVE_COMMAND = /::|##|section_/;
/** Codes that clear the screen, move the cursor or ask a question. Colours, and the erasing of one line, are not among them. */
const SCREEN_CONTROL = new RegExp(String.raw`\x1b(?:[c78]|\[[0-?]*[ -/]*[@-FHIJL-ln-~])`, 'g');
const LINE_START = new RegExp(String.raw`\r(?![\r\n])|\x1b\[[01]?G`, 'g');

interface PrefixOptions {
  timestamps: boolean;
  /** The process takes the whole screen for its own, as a dev server that clears it does. */
  hasTerminal: boolean;
}

export function prefixed(label: string, { timestamps, hasTerminal }: PrefixOptions): Format {
  const name = bytesOf(label);
  return (raw, continues) => {
    const prefix = timestamps ? `${new Date().toISOString().slice(-13)} ${name}` : name;
    const bytes = hasTerminal ? raw.replace(SCREEN_CONTROL, '') : raw;
    const end = bytes.endsWith('\n') ? '\n' : '';
    const lines = bytes.slice(0, bytes.length - end.length).split('\n');
    if (!hasTerminal && !MAY_HAVE_COMMAND.test(bytes))
      return (continues ? '' : prefix) + lines.join(`\n${prefix}`) + end;
    const shown = lines.map((line, place) => {
      const isContinued = continues && place === 0;
      if (!isContinued && CI_COMMAND.test(line)) return line;
      return (isContinued ? '' : prefix) + (hasTerminal ? line.replace(LINE_START, () => `\r${prefix}`) : line);
    });
    return shown.join('\n') + end;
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

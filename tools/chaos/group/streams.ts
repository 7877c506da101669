// Each stream writes in eight bytes of its own, all above ASCII. So every byte that comes out of `up` tells whose it is,
// with a prefix or none, and however lines have cut into each other. Texts here hold one byte to a character (latin1).
import type { Member, Piece, Plan, Writer } from './plan.js';

const FIRST_BYTE = 0x80;
const ALPHABET = 8;
/** Six of the eight are digits. The other two end a line, with a line feed after it and without. */
const BASE = 6;
const [FINISHED, UNFINISHED] = [6, 7];

/** The stdout or stderr of a process, or all that its hook writes. */
export interface Stream {
  label: string;
  member: Member;
  writer: Writer;
  /** Where `up` has to show it. */
  fd: 1 | 2;
  /** The text of each piece, by the name of its file. */
  pieces: Map<string, string>;
  /** The first byte of its alphabet. */
  zero: number;
}

export const fileOf = ({ name, steps }: Writer, piece: Piece): string =>
  `${name}.${piece.fd}.${steps.includes(piece) ? steps.indexOf(piece) : 'last'}`;

export function streamsOf({ members }: Plan): Stream[] {
  const piecesOf = ({ steps, lastWords }: Writer): Piece[] =>
    [...steps, lastWords].filter((step) => typeof step === 'object');
  return members
    .flatMap((member) => [
      ...([1, 2] as const).map((fd) => ({
        label: `the ${fd === 1 ? 'stdout' : 'stderr'} of ${member.name}`,
        member,
        writer: member,
        fd,
        own: piecesOf(member).filter((piece) => piece.fd === fd),
      })),
      ...(member.hook
        ? [{ label: member.hook.name, member, writer: member.hook, fd: 2 as const, own: piecesOf(member.hook) }]
        : []),
    ])
    .map(({ own, ...stream }, index) => {
      const zero = FIRST_BYTE + index * ALPHABET;
      if (zero > 0xff) throw new Error('a group has too many streams to tell apart');
      const textFor = (piece: Piece, place: number): string => textOf(piece, place * 100_000, zero);
      return { ...stream, zero, pieces: new Map(own.map((p, place) => [fileOf(stream.writer, p), textFor(p, place)])) };
    });
}

/** A line has its number over and over. */
function textOf({ lines, width, isUnfinished }: Piece, first: number, zero: number): string {
  const symbol = (value: number | string): string => String.fromCharCode(zero + Number(value));
  const numbered = Array.from({ length: lines }, (_, line) =>
    ''.padEnd(width - 1, (first + line).toString(BASE).padStart(8, '0').replace(/./g, symbol)),
  );
  const end = `${symbol(FINISHED)}\n`;
  return numbered.join(end) + (isUnfinished ? symbol(UNFINISHED) : end);
}

const rangeOf = ({ zero }: Stream): string =>
  `${String.fromCharCode(zero)}-${String.fromCharCode(zero + ALPHABET - 1)}`;

export function bytesOf(stream: Stream, text: string): string {
  return text.replace(new RegExp(`[^${rangeOf(stream)}]+`, 'g'), '');
}

/** Matches a line of that stream as `up` shows it: with its prefix, and not cut short or joined to the next. */
export function wholeLineOf(stream: Stream): RegExp {
  const [finished, unfinished] = [FINISHED, UNFINISHED].map((end) => String.fromCharCode(stream.zero + end));
  const body = `[${String.fromCharCode(stream.zero)}-${String.fromCharCode(stream.zero + BASE - 1)}${unfinished}]*`;
  return new RegExp(`^${stream.member.name} +\\| ${body}[${finished}${unfinished}]$`);
}

export const hasStreamBytes = (line: string): boolean => /[\x80-\xff]/.test(line);

/** What is left is what epitaph said. */
export function withoutStreams(text: string): string {
  return text
    .split('\n')
    .map((line) => (hasStreamBytes(line) ? line.replace(/^\w+ +\| |[\x80-\xff]+/g, '') : line))
    .filter(Boolean)
    .join('\n');
}

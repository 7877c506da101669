// As much of ELF as it takes to read the segments and symbols of a 64-bit little-endian program.

export const LOAD = 1;
export const PROGRAM_HEADERS = 6;
export const WRITABLE = 2;
export const SEGMENT_SIZE = 56;
/** The offsets of the fields of the file's header. */
export const HEADER = { segmentsAt: 32, sectionsAt: 40, segmentCount: 56, sectionCount: 60, sectionNames: 62 };

const IDENTITY = Buffer.from('\x7fELF\x02\x01', 'latin1');
const SECTION_SIZE = 64;
const SYMBOL_SIZE = 24;
const DYNAMIC_SYMBOLS = 11;

/** The build was given a file that it was not written for, and would damage it by going on. */
export class UnknownLayout extends Error {
  constructor(finding: string) {
    super(`the layout of this Node is not known: ${finding}; see "Moving to another Node" in docs/building.md`);
  }
}

/** Bytes of a file. */
export interface Range {
  offset: number;
  size: number;
}

/** An entry of the program header table. */
export interface Segment extends Range {
  type: number;
  flags: number;
  address: number;
  memorySize: number;
  alignment: number;
}

export const endOf = ({ offset, size }: Range): number => offset + size;
export const contains = (outer: Range, inner: Range): boolean =>
  outer.offset <= inner.offset && endOf(inner) <= endOf(outer);

const word = (file: Buffer, at: number): number => Number(file.readBigUInt64LE(at));

export function readSegments(file: Buffer): Segment[] {
  if (!file.subarray(0, IDENTITY.length).equals(IDENTITY)) throw new UnknownLayout('not 64-bit little-endian ELF');
  return Array.from({ length: file.readUInt16LE(HEADER.segmentCount) }, (_, index) => {
    const at = word(file, HEADER.segmentsAt) + index * SEGMENT_SIZE;
    return {
      type: file.readUInt32LE(at),
      flags: file.readUInt32LE(at + 4),
      offset: word(file, at + 8),
      address: word(file, at + 16),
      size: word(file, at + 32),
      memorySize: word(file, at + 40),
      alignment: word(file, at + 48),
    };
  });
}

export function encodeSegment({ type, flags, offset, address, size, memorySize, alignment }: Segment): Buffer {
  const entry = Buffer.alloc(SEGMENT_SIZE);
  entry.writeUInt32LE(type, 0);
  entry.writeUInt32LE(flags, 4);
  for (const [index, value] of [offset, address, address, size, memorySize, alignment].entries()) {
    entry.writeBigUInt64LE(BigInt(value), 8 + index * 8);
  }
  return entry;
}

/** Where the file holds the one exported symbol whose name matches. */
export function findSymbol(file: Buffer, name: RegExp): Range {
  const segments = readSegments(file);
  const sections = Array.from({ length: file.readUInt16LE(HEADER.sectionCount) }, (_, index) => {
    const at = word(file, HEADER.sectionsAt) + index * SECTION_SIZE;
    const [type, link] = [file.readUInt32LE(at + 4), file.readUInt32LE(at + 40)];
    return { type, link, offset: word(file, at + 24), size: word(file, at + 32) };
  });
  const symbols = sections.find(({ type }) => type === DYNAMIC_SYMBOLS);
  const names = symbols && sections[symbols.link];
  if (!symbols || !names) throw new UnknownLayout('it has no table of exported symbols');

  const found: Range[] = [];
  for (let at = symbols.offset; at < endOf(symbols); at += SYMBOL_SIZE) {
    const start = names.offset + file.readUInt32LE(at);
    if (!name.test(file.toString('latin1', start, file.indexOf(0, start)))) continue;
    const [address, size] = [word(file, at + 8), word(file, at + 16)];
    for (const segment of segments.filter(({ type }) => type === LOAD)) {
      const range = { offset: segment.offset + address - segment.address, size };
      if (size > 0 && contains(segment, range)) found.push(range);
    }
  }
  if (!found[0] || found.length > 1) throw new UnknownLayout(`it exports ${found.length} symbols like ${name}`);
  return found[0];
}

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
const RELOCATION_SIZE = 24;
const DYNAMIC_ENTRY_SIZE = 16;
const SECTION_TYPES = { relocations: 4, dynamic: 6, symbols: 11 };
const NEEDED = 1;

/** The build was given a file that it was not written for, and would damage it by going on. */
export class UnknownLayout extends Error {
  constructor(finding: string) {
    super(`the layout of this Node is not known: ${finding}; see "Moving to another Node" in docs/contributing.md`);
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
const stringAt = (file: Buffer, at: number): string => file.toString('latin1', at, file.indexOf(0, at));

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

/** An entry of the table of symbols that the program imports or exports. */
export interface ElfSymbol {
  name: string;
  isDefined: boolean;
  address: number;
  size: number;
  /** Where the file holds the entry, and the name. */
  entry: Range;
  nameOffset: number;
}

export function readSymbols(file: Buffer): ElfSymbol[] {
  const { entries, namesOffset } = readTable(file, 'symbols', SYMBOL_SIZE);
  return entries.map((at) => {
    const nameOffset = namesOffset + file.readUInt32LE(at);
    return {
      name: stringAt(file, nameOffset),
      isDefined: file.readUInt16LE(at + 6) !== 0,
      address: word(file, at + 8),
      size: word(file, at + 16),
      entry: { offset: at, size: SYMBOL_SIZE },
      nameOffset,
    };
  });
}

/** Where the file holds the one exported symbol whose name matches. */
export function findSymbol(file: Buffer, name: RegExp): Range {
  const loaded = readSegments(file).filter(({ type }) => type === LOAD);
  const found = readSymbols(file)
    .filter((symbol) => symbol.isDefined && name.test(symbol.name))
    .flatMap(({ address, size }) =>
      loaded.flatMap((segment) => {
        const range = { offset: segment.offset + address - segment.address, size };
        return size > 0 && contains(segment, range) ? [range] : [];
      }),
    );
  if (!found[0] || found.length > 1) throw new UnknownLayout(`it exports ${found.length} symbols like ${name}`);
  return found[0];
}

/** The shared libraries that the program links against. */
export function neededLibraries(file: Buffer): string[] {
  const { entries, namesOffset } = readTable(file, 'dynamic', DYNAMIC_ENTRY_SIZE);
  return entries
    .filter((at) => word(file, at) === NEEDED)
    .map((at) => stringAt(file, namesOffset + word(file, at + 8)));
}

/** The positions in the table of symbols that relocations refer to. */
export function relocatedSymbols(file: Buffer): Set<number> {
  const tables = readSections(file).filter(({ type }) => type === SECTION_TYPES.relocations);
  return new Set(tables.flatMap((table) => entriesOf(table, RELOCATION_SIZE)).map((at) => file.readUInt32LE(at + 12)));
}

interface Section extends Range {
  type: number;
  /** The position of the section of strings that goes with it. */
  link: number;
}

function readSections(file: Buffer): Section[] {
  return Array.from({ length: file.readUInt16LE(HEADER.sectionCount) }, (_, index) => {
    const at = word(file, HEADER.sectionsAt) + index * SECTION_SIZE;
    const [type, link] = [file.readUInt32LE(at + 4), file.readUInt32LE(at + 40)];
    return { type, link, offset: word(file, at + 24), size: word(file, at + 32) };
  });
}

/** The offset of each entry in the file. */
function entriesOf({ offset, size }: Range, entrySize: number): number[] {
  return Array.from({ length: size / entrySize }, (_, index) => offset + index * entrySize);
}

function readTable(
  file: Buffer,
  kind: 'symbols' | 'dynamic',
  entrySize: number,
): { entries: number[]; namesOffset: number } {
  const sections = readSections(file);
  const table = sections.find(({ type }) => type === SECTION_TYPES[kind]);
  const names = table && sections[table.link];
  if (!table || !names) throw new UnknownLayout(`it has no ${kind} section`);
  return { entries: entriesOf(table, entrySize), namesOffset: names.offset };
}

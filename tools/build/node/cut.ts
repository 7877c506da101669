// Takes unused bytes out of a program. No address changes: the segment that held them becomes two, with a gap between.
// Three parts of Node stay. Without the unwind tables, a C++ exception cannot be caught. The TypeScript stripper has no
// symbol, so its bounds would be a guess. And closing the space of the blanked symbols would renumber every relocation.
import {
  contains,
  encodeSegment,
  endOf,
  HEADER,
  LOAD,
  PROGRAM_HEADERS,
  type Range,
  readSegments,
  type Segment,
  SEGMENT_SIZE,
  UnknownLayout,
  WRITABLE,
} from './elf.js';

/** The largest page of any kernel. A segment that moves by a multiple of it can still be mapped. */
const PAGE = 65_536;
/** As many as the init's loader reads. */
const MAX_SEGMENTS = 24;

const roundUp = (value: number, unit: number): number => Math.ceil(value / unit) * unit;

/**
 * Returns the pieces of the program without `unused`, which nothing may read. They share memory with `file`, which is
 * changed. The table of segments grows, so it moves to the start of `unused`. The table of sections goes: only tools
 * read it, and it would be wrong.
 */
export function cutOut(file: Buffer, unused: Range): Buffer[] {
  const segments = readSegments(file);
  const host = segments.find((segment) => segment.type === LOAD && contains(segment, unused));
  if (!host || host.flags & WRITABLE) throw new UnknownLayout('the bytes to cut are not in one read-only segment');
  if (!segments.some(({ type }) => type === PROGRAM_HEADERS)) throw new UnknownLayout('it has no PT_PHDR');
  if (segments.length >= MAX_SEGMENTS) throw new UnknownLayout(`it has ${segments.length} segments`);

  const table = { offset: roundUp(unused.offset, 8), size: (segments.length + 1) * SEGMENT_SIZE };
  const addressOf = (offset: number): number => host.address + offset - host.offset;
  const part = (offset: number, end: number): Segment => ({
    ...host,
    offset,
    address: addressOf(offset),
    size: end - offset,
    memorySize: end - offset,
  });
  const hole = { offset: endOf(table), size: Math.floor((endOf(unused) - endOf(table)) / PAGE) * PAGE };
  if (hole.size <= 0) throw new UnknownLayout('there is less than a page to cut');
  if (host.memorySize !== host.size) throw new UnknownLayout('a read-only segment is longer in memory than on disk');

  const moved = (segment: Segment): Segment => {
    if (endOf(segment) <= hole.offset) return segment;
    if (segment.offset < endOf(hole)) throw new UnknownLayout(`a segment of type ${segment.type} lies in the cut`);
    return { ...segment, offset: segment.offset - hole.size, alignment: Math.min(segment.alignment, PAGE) };
  };
  const rewritten = segments.flatMap((segment) => {
    if (segment === host) {
      return [part(host.offset, hole.offset), moved(part(endOf(hole), endOf(host)))].filter(({ size }) => size > 0);
    }
    if (segment.type !== PROGRAM_HEADERS) return moved(segment);
    return { ...segment, ...table, address: addressOf(table.offset), memorySize: table.size };
  });

  file.fill(0, unused.offset, endOf(unused));
  Buffer.concat(rewritten.map(encodeSegment)).copy(file, table.offset);
  file.writeBigUInt64LE(BigInt(table.offset), HEADER.segmentsAt);
  file.writeUInt16LE(rewritten.length, HEADER.segmentCount);
  file.writeBigUInt64LE(0n, HEADER.sectionsAt);
  file.writeUInt16LE(0, HEADER.sectionCount);
  file.writeUInt16LE(0, HEADER.sectionNames);
  return [file.subarray(0, hole.offset), file.subarray(endOf(hole), Math.max(...segments.map(endOf)))];
}

/**
 * pkg moves the table of segments into the largest gap between them, and maps the whole gap, which on x86-64 is over
 * 1 MiB of zeros. Returns that range, if it is worth cutting.
 */
export function findPadding(file: Buffer): Range | undefined {
  const segments = readSegments(file);
  const table = segments.find(({ type }) => type === PROGRAM_HEADERS);
  if (!table || table.size < 2 * PAGE) return undefined;
  const padding = file.subarray(table.offset + segments.length * SEGMENT_SIZE, endOf(table));
  if (!padding.equals(Buffer.alloc(padding.length))) throw new UnknownLayout('there is data behind its segments');
  return { offset: table.offset, size: table.size };
}

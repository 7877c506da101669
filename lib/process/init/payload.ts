// The layout of the executable, which init/payload.c reads: the parts, each aligned for any page size, then an index.
import { open, readdir, stat, type FileHandle } from 'node:fs/promises';
import { dirname, join } from 'node:path';

/** The directory beside the init in which the unpacked form keeps the other parts. */
export const PARTS_DIRECTORY = 'epitaph.parts';
/** The parts that come first, in this order. The rest are libraries. */
const LEADING_PARTS = ['init', 'supervisor', 'loader'];
const ALIGNMENT = 65_536;
const MAGIC = 'epitaph1';
const NAME_SIZE = 48;
const ENTRY_SIZE = NAME_SIZE + 16;
const TRAILER_SIZE = 16 + MAGIC.length;

/** A range of a file. */
export interface Part {
  name: string;
  path: string;
  offset: number;
  size: number;
}

/** Lists the parts of an executable, whether it is one file or unpacked. */
export async function readParts(executable: string): Promise<Part[]> {
  const packed = await readIndex(executable);
  if (packed) return packed;
  const directory = join(dirname(executable), PARTS_DIRECTORY);
  const names = (await readdir(directory)).filter((name) => !name.startsWith('.'));
  return Promise.all([wholeFile('init', executable), ...names.map((name) => wholeFile(name, join(directory, name)))]);
}

export async function wholeFile(name: string, path: string): Promise<Part> {
  return { name, path, offset: 0, size: (await stat(path)).size };
}

/** Writes the one-file form. The same parts always give the same bytes. */
export async function writePacked(parts: readonly Part[], output: FileHandle): Promise<void> {
  const rank = ({ name }: Part): number => (LEADING_PARTS.includes(name) ? LEADING_PARTS.indexOf(name) : Infinity);
  const ordered = parts.toSorted((a, b) => rank(a) - rank(b) || (a.name < b.name ? -1 : 1));
  const index = Buffer.alloc(parts.length * ENTRY_SIZE + TRAILER_SIZE);
  let position = 0;
  for (const [number, part] of ordered.entries()) {
    index.write(part.name, number * ENTRY_SIZE, NAME_SIZE - 1);
    index.writeBigUInt64LE(BigInt(position), number * ENTRY_SIZE + NAME_SIZE);
    index.writeBigUInt64LE(BigInt(part.size), number * ENTRY_SIZE + NAME_SIZE + 8);
    await copyPart(part, output, position);
    position = Math.ceil((position + part.size) / ALIGNMENT) * ALIGNMENT;
  }
  const trailer = index.subarray(-TRAILER_SIZE);
  trailer.writeBigUInt64LE(BigInt(parts.length), 0);
  trailer.writeBigUInt64LE(BigInt(position + index.length), 8);
  trailer.write(MAGIC, 16);
  await writeAll(output, index, position);
}

export async function copyPart(part: Part, output: FileHandle, position: number): Promise<void> {
  const buffer = Buffer.allocUnsafe(Math.min(part.size, 1 << 20));
  const input = await open(part.path);
  try {
    for (let copied = 0; copied < part.size;) {
      const wanted = Math.min(buffer.length, part.size - copied);
      const { bytesRead } = await input.read(buffer, 0, wanted, part.offset + copied);
      if (bytesRead === 0) throw new Error(`${part.path} shrank while it was being copied`);
      await writeAll(output, buffer.subarray(0, bytesRead), position + copied);
      copied += bytesRead;
    }
  } finally {
    await input.close();
  }
}

async function writeAll(output: FileHandle, bytes: Buffer, position: number): Promise<void> {
  for (let written = 0; written < bytes.length;) {
    written += (await output.write(bytes, written, bytes.length - written, position + written)).bytesWritten;
  }
}

async function readIndex(path: string): Promise<Part[] | undefined> {
  const file = await open(path);
  try {
    const end = (await file.stat()).size - TRAILER_SIZE;
    const { buffer: trailer } = await file.read(Buffer.alloc(TRAILER_SIZE), 0, TRAILER_SIZE, end);
    if (trailer.toString('latin1', 16) !== MAGIC) return undefined;
    const count = Number(trailer.readBigUInt64LE(0));
    const size = count * ENTRY_SIZE;
    const { buffer: index } = await file.read(Buffer.alloc(size), 0, size, end - size);
    return Array.from({ length: count }, (_, number) => {
      const entry = index.subarray(number * ENTRY_SIZE);
      return {
        name: entry.toString('latin1', 0, entry.indexOf(0)),
        path,
        offset: Number(entry.readBigUInt64LE(NAME_SIZE)),
        size: Number(entry.readBigUInt64LE(NAME_SIZE + 8)),
      };
    });
  } finally {
    await file.close();
  }
}

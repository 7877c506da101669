// ICU's data is an archive inside Node: a header, a count, a sorted table of names and offsets, then the items.
import { cutOut } from './cut.js';
import { findSymbol, UnknownLayout } from './elf.js';

/** Little-endian, ASCII, 2-byte characters, then "common data", version 1. */
const FORMAT = { at: 8, bytes: Buffer.from('\0\0\x02\0CmnD\x01', 'latin1') };
const ENTRY_SIZE = 8;
const ITEM_ALIGNMENT = 16;

/** Whatever no rule names is kept, so an item that a later ICU adds costs space and breaks nothing. */
const DROPPED = [
  // Locales but for English. "root", which all fall back to, has too long a name to match.
  /(^|\/)(?!(en|en_US|res_index)\.res)[a-z]{2,3}(_\w*)?\.res$/,
  // Tables of legacy encodings. UTF-8 and UTF-16 need none.
  /\.cnv$/,
  // Dictionaries of scripts that have no spaces between words.
  /\.dict$/,
  // What JavaScript has no way to call: line breaking, transliteration, StringPrep, names of characters.
  /^brkitr\/line|^translit\/|\.spp$|^unames\.icu$/,
];

/** If one of these is missing, the names have changed, and the rules above may no longer mean what they say. */
const NEEDED = ['root.res', 'en.res', 'pool.res', 'cnvalias.icu', 'nfkc.nrm', 'uemoji.icu', 'brkitr/char.brk'];

export interface Archive {
  header: Buffer;
  /** By full name, such as `icudt78l/coll/root.res`, in the order of the table. */
  items: Map<string, Buffer>;
}

/** Returns the pieces of this Node with less ICU data. It changes `node`. */
export function cutIcu(node: Buffer): Buffer[] {
  const { offset, size } = findSymbol(node, /^icudt\d+_dat$/);
  const smaller = writeArchive(selectItems(readArchive(node.subarray(offset, offset + size))));
  smaller.copy(node, offset);
  return cutOut(node, { offset: offset + smaller.length, size: size - smaller.length });
}

export function selectItems({ header, items }: Archive): Archive {
  const shortName = (name: string): string => name.slice(name.indexOf('/') + 1);
  const kept = [...items].filter(([name]) => !DROPPED.some((rule) => rule.test(shortName(name))));
  const missing = NEEDED.find((needed) => !kept.some(([name]) => shortName(name) === needed));
  if (missing) throw new UnknownLayout(`ICU's data has no ${missing}`);
  return { header, items: new Map(kept) };
}

export function readArchive(data: Buffer): Archive {
  if (!data.subarray(FORMAT.at, FORMAT.at + FORMAT.bytes.length).equals(FORMAT.bytes)) {
    throw new UnknownLayout("ICU's data is in another format");
  }
  const header = data.subarray(0, data.readUInt16LE(0));
  const body = data.subarray(header.length);
  const count = body.readUInt32LE(0);
  const items = new Map<string, Buffer>();
  for (let index = 0; index < count; index++) {
    const at = 4 + index * ENTRY_SIZE;
    const [name, start] = [body.readUInt32LE(at), body.readUInt32LE(at + 4)];
    const end = index + 1 < count ? body.readUInt32LE(at + ENTRY_SIZE + 4) : body.length;
    if (end <= start || end > body.length) throw new UnknownLayout("ICU's items do not follow one another");
    items.set(body.toString('latin1', name, body.indexOf(0, name)), body.subarray(start, end));
  }
  return { header, items };
}

export function writeArchive({ header, items }: Archive): Buffer {
  const table = Buffer.alloc(4 + items.size * ENTRY_SIZE);
  const pieces: Buffer[] = [header, table];
  let position = table.length;
  const append = (bytes: Buffer, alignment: number): number => {
    const padding = Buffer.alloc((alignment - ((header.length + position) % alignment)) % alignment);
    pieces.push(padding, bytes);
    position += padding.length + bytes.length;
    return position - bytes.length;
  };
  table.writeUInt32LE(items.size, 0);
  for (const [index, name] of [...items.keys()].entries()) {
    table.writeUInt32LE(append(Buffer.from(`${name}\0`, 'latin1'), 1), 4 + index * ENTRY_SIZE);
  }
  for (const [index, item] of [...items.values()].entries()) {
    table.writeUInt32LE(append(item, ITEM_ALIGNMENT), 8 + index * ENTRY_SIZE);
  }
  return Buffer.concat(pieces);
}

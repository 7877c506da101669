import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { cutOut, findPadding } from '../../../tools/build/node/cut.js';
import {
  encodeSegment,
  findSymbol,
  HEADER,
  LOAD,
  PROGRAM_HEADERS,
  readSegments,
  readSymbols,
  relocatedSymbols,
  WRITABLE,
} from '../../../tools/build/node/elf.js';
import { blankExports } from '../../../tools/build/node/exports.js';
import { cutIcu, readArchive, selectItems, writeArchive } from '../../../tools/build/node/icu.js';
import { checkLibraries, shrink } from '../../../tools/build/supervisor.js';
import { findToolchain, MissingTool, nodePackage } from '../../../tools/build/toolchain.js';

let node, runtime;
try {
  ({ runtime } = findToolchain(process.arch));
  node = join(nodePackage(process.arch), 'bin/node');
} catch (error) {
  if (!(error instanceof MissingTool)) throw error;
  t.plan(0, `the executable is not built here: ${error.message}`);
  process.exit(0);
}

const ICU = /^icudt\d+_dat$/;
const UNKNOWN = /the layout of this Node is not known/;
const original = readFileSync(node);
const { offset, size } = findSymbol(original, ICU);
const archive = readArchive(original.subarray(offset, offset + size));

const USES_OF_ICU = String.raw`
  const decode = (label, ...bytes) => {
    try { return new TextDecoder(label, { fatal: true }).decode(Uint8Array.from(bytes)); } catch ({ code }) { return code; }
  };
  const segments = (granularity, text) => [...new Intl.Segmenter(undefined, { granularity }).segment(text)].map((s) => s.segment);
  const date = new Date(1e12);
  console.log(JSON.stringify([
    [decode('utf-8', 0xc3, 0xa9), decode('utf-16le', 0xff, 0xfe, 0xe9, 0), decode('utf-16be', 0xd8, 0x3d, 0xde, 0)],
    [decode('utf-8', 0xc3), decode('utf-16le', 0, 0xd8), decode('utf-16be', 0xdc, 0), decode('latin1', 0x80, 0xe9)],
    ['http://Bücher.example/', 'http://例え.テスト/', 'http://faß.example/'].map((url) => new URL(url).host),
    ['NFC', 'NFD', 'NFKC', 'NFKD'].map((form) => 'Ｊob ﬁ é e\u0301 한'.normalize(form)),
    [/\p{L}+/gu, /\p{Script=Han}/gu, /\p{Cf}/gu, /\p{RGI_Emoji}/gv, /\p{Emoji}/gu, /ǆ/giu].map((r) => 'Ǆé日\u200b👩‍💻'.match(r)),
    ['İßΣ'.toLowerCase(), 'ßǆ'.toUpperCase(), ['z', 'É', 'a', '日'].sort((a, b) => a.localeCompare(b))],
    [segments('grapheme', 'e\u0301👩‍💻日'), segments('word', 'two wörds'), segments('sentence', 'One. Two.')],
    [String(date), date.toLocaleString(), date.toLocaleString('en', { timeZone: 'Asia/Tokyo', timeZoneName: 'long' })],
    [(1234.5).toLocaleString(), new Intl.ListFormat().format(['a', 'b', 'c']), new Intl.RelativeTimeFormat().format(-2, 'day')],
    require('node:util').inspect(new Map([['日本', 'é']])),
  ]));`;

t.test('Node with less ICU data', async (t) => {
  const cut = join(t.testdir(), 'node');
  const pieces = shrink(Buffer.from(original));
  await writeFile(cut, pieces);
  const options = { encoding: 'utf8', env: { TZ: 'UTC' } };
  const whole = (script) => execFileSync(node, ['-e', script], options);
  const small = (script) => execFileSync(runtime.get('loader'), [cut, '-e', script], options);

  t.strictSame(JSON.parse(small(USES_OF_ICU)), JSON.parse(whole(USES_OF_ICU)), 'handles text as the whole Node does');
  t.equal(small(`console.log(/^[\\d,.]+$/.test((1234.5).toLocaleString('de')))`), 'true\n', 'survives a lost locale');
  const words = `console.log([...new Intl.Segmenter('ja', { granularity: 'word' }).segment('日本語 ไทย')].length > 0)`;
  t.equal(small(words), 'true\n', 'and a lost dictionary');

  const loaded = (file) => readSegments(file).reduce((sum, { type, size }) => sum + (type === LOAD ? size : 0), 0);
  t.ok(loaded(original) - loaded(Buffer.concat(pieces)) > 27 * 2 ** 20, 'is at least 27 MiB smaller');
  const unmappable = readSegments(Buffer.concat(pieces)).filter(
    (segment) => segment.type === LOAD && (segment.address - segment.offset) % segment.alignment !== 0,
  );
  t.strictSame(unmappable, []);
});

t.test('blanking the exports leaves every symbol that a library or the loader uses', async (t) => {
  const copy = Buffer.from(original);
  blankExports(copy);
  const namesIn = (file) => new Set(readSymbols(file).map(({ name }) => name));
  const [before, after] = [namesIn(original), namesIn(copy)];
  t.ok(after.size < before.size / 2, 'most are gone');
  const relocations = execFileSync('readelf', ['--relocs', '--wide', node], { encoding: 'utf8' });
  const relocated = [...relocations.matchAll(/ R_\w+ +[\da-f]{16} (\w+)/g)].map(([, name]) => name);
  const symbols = readSymbols(original);
  const found = [...relocatedSymbols(original)].map((index) => symbols[index].name).filter(Boolean);
  t.strictSame(found.sort(), [...new Set(relocated)].sort(), 'relocations are read as readelf reads them');
  const used = [...relocated, ...[...runtime.values()].flatMap((path) => [...namesIn(readFileSync(path))])];
  t.strictSame(
    used.filter((name) => before.has(name) && !after.has(name)),
    [],
  );
});

t.test('padding behind the table of segments is cut only if it is empty', async (t) => {
  const range = { offset: 64, size: 200_000 };
  const file = Buffer.alloc(300_000);
  original.copy(file, 0, 0, 64);
  file.writeUInt16LE(1, HEADER.segmentCount);
  const table = readSegments(original).find(({ type }) => type === PROGRAM_HEADERS);
  encodeSegment({ ...table, ...range }).copy(file, 64);
  t.strictSame(findPadding(file), range);
  file[100_000] = 1;
  t.throws(() => findPadding(file), UNKNOWN);
  t.equal(findPadding(original), undefined);
});

t.test('an archive is read back as it was written', async (t) => {
  const kept = selectItems(archive);
  const again = readArchive(writeArchive(kept));
  t.strictSame([...again.items.keys()], [...kept.items.keys()]);
  t.ok([...kept.items].every(([name, bytes]) => again.items.get(name).equals(bytes)));
});

t.test('a Node of another layout is refused', async (t) => {
  const changed = (change) => () => {
    const copy = Buffer.from(original);
    change(copy);
    cutIcu(copy);
  };
  const refuses = (action, finding) => t.throws(action, new RegExp(`${UNKNOWN.source}.*${finding}`), finding);
  refuses(() => cutIcu(Buffer.from('#!/bin/sh\n')), 'not 64-bit');
  refuses(() => findSymbol(original, /^icusmdt/), 'exports 0 symbols');
  refuses(() => findSymbol(original, /^uv_/), String.raw`exports \d\d+ symbols`);
  refuses(
    changed((copy) => copy.writeUInt16LE(0, HEADER.sectionCount)),
    'no symbols section',
  );
  refuses(
    changed((copy) => copy.write('ToCP', offset + 12)),
    'another format',
  );
  refuses(
    changed((copy) => copy.writeUInt32LE(size, offset + archive.header.length + 8)),
    'do not follow',
  );

  checkLibraries(original, process.arch);
  const other = Buffer.from(original);
  other.write('libxy.so.2', original.indexOf('libdl.so.2'));
  refuses(() => checkLibraries(other, process.arch), 'it needs libxy.so.2');

  const items = new Map([...archive.items].filter(([name]) => !name.endsWith('/nfkc.nrm')));
  refuses(() => selectItems({ ...archive, items }), 'has no nfkc.nrm');
  const data = readSegments(original).find(({ type, flags }) => type === LOAD && flags & WRITABLE);
  refuses(() => cutOut(original, data), 'not in one read-only segment');
  refuses(() => cutOut(original, { offset, size: 4096 }), 'less than a page');
});

// A long list is parsed a few items at a time. Here every list is, to show that nothing comes out differently.
import fc from 'fast-check';
import t from 'tap';
import { isAlias, isMap, isScalar, stringify } from 'yaml';
import { Bare, toData } from '../../lib/documents/data.js';
import { parseDocuments } from '../../lib/documents/parse.js';
import { quickRead } from '../../lib/documents/quick-read.js';
import { placeOf } from '../../lib/documents/source.js';
import { readsAs } from '../../lib/documents/verify.js';

const sourceOf = (text) => ({ name: 'in', text, bom: '' });

/** What edits rely on: each node's kind, text, anchor and place. */
function outline(node) {
  if (!node) return null;
  const head = [node.range[0], node.anchor, node.tag, node.flow];
  if (isAlias(node) || isScalar(node)) return [...head, node.range[1], node.source];
  const items = isMap(node) ? node.items.flatMap(({ key, value }) => [key, value]) : node.items;
  return [...head, node.flow && node.range[1], isMap(node), items.map(outline)];
}

function read(text, tokensPerStep) {
  try {
    const documents = [...parseDocuments(sourceOf(text), { tokensPerStep })];
    return documents.map(({ root, start, end }) => [start, end, outline(root.written)]);
  } catch (error) {
    if (!/^in:\d+: /.test(error.message)) throw error;
    return 'refused';
  }
}

const SAMPLES = [
  'a:\n- 1\n# one\n- &x\n  b: [1, 2,\n    3, # three\n    4,]\n\n  # in\n-\n- |\n  text\n- - 1\n  - 2\n- *x # last\nz: 1\n',
  '{"items":[{"a":[1,2,3]},[[],[1,[2,3]],{}],"x",null]}\n{"items":[1,2]}\n',
  '- [a: 1, ? b, &c c, !!str 4, *c, "d": e]\n- <<: [{a: 1}, {b: 2}]\n---\n- 1\n- 2\n...\n---\n[1, 2]\n',
  '%TAG !e! tag:example.com,2000:\n---\n- !e!one 1\n- !e!two 2\n',
];

t.test('sound and damaged text reads the same in pieces as whole', async (t) => {
  const styles = [JSON.stringify, stringify, (value) => stringify(value, { collectionStyle: 'flow', lineWidth: 20 })];
  const generated = fc.tuple(fc.array(fc.jsonValue({ maxDepth: 3 })), fc.constantFrom(...styles));
  const texts = fc.oneof(
    fc.constantFrom(...SAMPLES),
    generated.map(([items, style]) => style(items)),
  );
  const damage = fc.tuple(
    fc.nat(),
    fc.nat(1),
    fc.constantFrom('', ',', '-', '- ', ' ', '\n', '#', ']', '[', ':', '\t'),
  );
  const counts = { sound: 0, refused: 0 };
  const property = fc.property(texts, fc.array(damage, { maxLength: 2 }), fc.nat(6), (clean, slips, step) => {
    const text = slips.reduce((text, [at, cut, put]) => {
      const offset = at % text.length;
      return text.slice(0, offset) + put + text.slice(offset + cut);
    }, clean);
    const whole = read(text, Infinity);
    counts[whole === 'refused' ? 'refused' : 'sound']++;
    return JSON.stringify(read(text, step + 1)) === JSON.stringify(whole);
  });
  fc.assert(property, { seed: 1, numRuns: 800 });
  t.ok(counts.sound > 100 && counts.refused > 100, JSON.stringify(counts));
});

t.test('JSON reads the same by its own reader as by the YAML parser', async (t) => {
  const value = fc.jsonValue({ maxDepth: 3, stringUnit: 'binary' });
  const property = fc.property(value, fc.json(), fc.constantFrom('', ' ', '\t'), (data, text, indent) => {
    const json = JSON.stringify({ data, text }, null, indent);
    // A comment makes it YAML.
    const [[[, , quick]], [[, , slow]]] = [read(`${json}\n`), read(`${json}\n# end\n`)];
    return JSON.stringify(quick) === JSON.stringify(slow);
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 300 }));
});

t.test('the first error of a long list is the one that is shown', async (t) => {
  const items = '- [a, b]\n'.repeat(2000);
  const parse = (text) => () => [...parseDocuments(sourceOf(text))];
  t.throws(parse(`${items}- [a,, b]\n${items}- "\\q"\n`), /in:2001: not valid YAML/);
  t.throws(parse(`a: "\\q"\nb:\n${items}- [a,, b]\n${items}`), /in:1: not valid YAML/);
  t.throws(parse(`a: 1\n---\n${items}- *none\n${items}`), /in:2003: \*none has no &none/);
});

t.test('the check of an edit sees one wrong value in a long list', async (t) => {
  const textWith = (item) =>
    `items:\n- &first {a: x}\n${'- {a: x}\n'.repeat(1000)}- ${item}\n${'- *first\n'.repeat(1000)}`;
  const expected = toData([...parseDocuments(sourceOf(textWith('{a: [1, x]}')))][0].root);
  t.strictSame(expected.items[1001], { a: [new Bare('1'), 'x'] });
  t.equal(await readsAs(textWith('{"a": [1, "x"]}'), expected), true);
  for (const item of ['{a: ["1", x]}', '{a: [1]}', '{a: [1, x], b: x}', '{b: [1, x]}', '{a: [1, x}', 'x\n---']) {
    t.equal(await readsAs(textWith(item), expected), false, item);
  }
});

t.test('a List is checked in pieces, each where it belongs', async (t) => {
  const items = Array.from({ length: 4000 }, (_, index) => `  - { name: item-${index}, on: true, none: }\n`);
  const textOf = (items) => `apiVersion: v1\nitems:\n${items.join('')}kind: List\n`;
  const expected = toData([...parseDocuments(sourceOf(textOf(items)))][0].root);
  t.equal(JSON.stringify(await quickRead(textOf(items))), JSON.stringify(expected));
  t.equal(await readsAs(textOf(items.with(3500, items[0])), expected), false);
  t.equal(await readsAs('{"a": 1}', { a: new Bare('1') }), true);
  t.equal(await readsAs('{"a": "1"}', { a: new Bare('1') }), false);
});

t.test('a line end belongs to the line that it ends', async (t) => {
  const source = sourceOf('a\n\nb\n');
  t.strictSame(
    [0, 1, 2, 3, 4, 5].map((offset) => placeOf(source, offset)),
    ['in:1', 'in:1', 'in:2', 'in:3', 'in:3', 'in:4'],
  );
});
